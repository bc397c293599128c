"""What a route's handler is given."""

from dataclasses import dataclass

from starlette.requests import HTTPConnection

from interrupt_bridge.client.devices import Devices
from interrupt_bridge.client.history.names import Names
from interrupt_bridge.client.keyring import Keyring
from interrupt_bridge.client.operations.on_redis import OnRedis
from interrupt_bridge.gateway.api.health import HealthChecks
from interrupt_bridge.gateway.fanout import Fanout
from interrupt_bridge.notify.web_push import WebPush


@dataclass(frozen=True)
class Call:
    request: HTTPConnection
    bridge: OnRedis
    """It is narrowed to the caller's token."""
    keyring: Keyring
    fanout: Fanout
    health_checks: HealthChecks
    names: Names
    directories: list[str]
    """The gateway's `--directory`."""
    web_push: WebPush
    public_url: str | None
    private_alerts: bool

    @property
    def devices(self) -> Devices:
        return Devices(self.keyring)
