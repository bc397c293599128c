"""Puts the gateway's routes together, behind the check of the token."""

from collections.abc import Sequence

from starlette.applications import Starlette
from starlette.routing import Route
from starlette.types import ASGIApp

from interrupt_bridge.client.tasks import TaskClient
from interrupt_bridge.gateway.a2a.routes import CARD_PATHS, Endpoints
from interrupt_bridge.gateway.access import Guard
from interrupt_bridge.gateway.fanout import Fanout
from interrupt_bridge.settings import GatewayOptions

PUBLIC = (*CARD_PATHS, "/healthz", "/readyz")
"""The paths that need no token."""


def build(
    client: TaskClient,
    fanout: Fanout,
    options: GatewayOptions,
    runtime: str | None,
    token: str,
    health: Sequence[Route],
) -> ASGIApp:
    routes = [*health, *Endpoints(client, fanout, options, runtime).routes()]
    return Guard(Starlette(routes=routes), token, PUBLIC)
