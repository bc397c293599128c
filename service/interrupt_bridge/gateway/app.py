"""Puts the gateway's routes together, behind the check of the token."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry
from starlette.applications import Starlette
from starlette.routing import Route

from interrupt_bridge.client.grants import Keyring
from interrupt_bridge.client.tasks import TaskClient
from interrupt_bridge.gateway.a2a.routes import Endpoints
from interrupt_bridge.gateway.fanout import Fanout
from interrupt_bridge.gateway.guard import Guard
from interrupt_bridge.gateway.inbox import routes as inbox
from interrupt_bridge.settings import GatewayOptions


def routes(
    fanout: Fanout,
    keyring: Keyring,
    options: GatewayOptions,
    runtime: str | None,
    health: Sequence[Route],
) -> list[Route]:
    return [*health, *inbox.routes(fanout, keyring), *Endpoints(fanout, options, runtime).routes()]


def guarded(
    served: list[Route],
    client: TaskClient,
    keyring: Keyring,
    options: GatewayOptions,
    registry: CollectorRegistry,
) -> Guard:
    return Guard(Starlette(routes=served), client, keyring, registry, options.public_url)
