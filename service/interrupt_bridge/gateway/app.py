"""Puts the gateway's routes together. `guard.Guard` goes in front of them."""

from collections.abc import Sequence

from starlette.routing import BaseRoute, Route

from interrupt_bridge.client.keyring import Keyring
from interrupt_bridge.gateway.a2a.routes import Endpoints
from interrupt_bridge.gateway.api import routes as api
from interrupt_bridge.gateway.fanout import Fanout
from interrupt_bridge.gateway.inbox import routes as inbox
from interrupt_bridge.notify.web_push import WebPush
from interrupt_bridge.settings.services import GatewayOptions


def routes(
    fanout: Fanout,
    keyring: Keyring,
    web_push: WebPush,
    options: GatewayOptions,
    runtime: str | None,
    health: Sequence[Route],
) -> list[BaseRoute]:
    return [
        *health,
        *inbox.routes(),
        *api.routes(fanout, keyring, web_push, options, runtime),
        *Endpoints(fanout, options, runtime).routes(),
    ]
