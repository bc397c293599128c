"""The gateway in a process. It needs the extra `gateway`."""

import resource
import socket
from contextlib import suppress
from functools import partial
from importlib.util import find_spec

from prometheus_client import CollectorRegistry
from starlette.applications import Starlette
from starlette.routing import WebSocketRoute

from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.errors import SettingError
from interrupt_bridge.serve import health, http_server
from interrupt_bridge.serve.notifier import Senders
from interrupt_bridge.serve.process import Process
from interrupt_bridge.settings.services import GatewayOptions, GatewaySettings
from interrupt_contracts import link

MACOS_OPEN_MAX = 10_240


def is_installed() -> bool:
    return find_spec("a2a") is not None


async def run_alone(process: Process, settings: GatewaySettings) -> None:
    if not is_installed():
        raise SettingError("the gateway is not installed: install this package's extra `gateway`")
    url = settings.redis()
    client = await process.stack.enter_async_context(Client(url, streams=settings.stream))
    token = settings.gateway_token.get_secret_value() if settings.gateway_token else None
    if not token and not await client.scope.keyring().listed():
        raise SettingError(
            "set BRIDGE_GATEWAY_TOKEN, or run `tokens add`: whoever can answer a prompt can run"
            " commands"
        )
    senders = Senders(process, await process.connect(url), settings.stream)
    add(process, client, senders, settings, settings.runtime, token, process.listen(settings))


def add(
    process: Process,
    client: Client,
    senders: Senders,
    settings: GatewayOptions,
    runtime: str | None,
    token: str | None,
    listener: socket.socket,
) -> None:
    from interrupt_bridge.gateway import app
    from interrupt_bridge.gateway.fanout import Fanout
    from interrupt_bridge.gateway.guard import Guard
    from interrupt_bridge.link.endpoint import Links

    _allow_more_files()
    # The gateway's own metrics need a token, so they stay off the health port of `up`.
    registry = CollectorRegistry()
    registry.register(process.registry)
    fanout = Fanout(client, registry)
    process.components.append(fanout)
    checks = health.health_routes(process.components, registry, discreet=True)
    keyring = client.scope.keyring(token)
    senders.add_push(settings)
    web_push = senders.add_web_push(settings, keyring)
    routes = app.routes(fanout, keyring, web_push, settings, runtime, checks)
    machines = WebSocketRoute(link.PATH, Links(registry).serve)
    guard = Guard(
        Starlette(routes=[machines, *routes]), client, keyring, registry, settings.public_url
    )
    process.jobs += guard.run, partial(http_server.serve_http, guard, listener, links=True)


def _allow_more_files() -> None:
    """Each open stream is a socket, and the usual soft limit is 1,024, or on macOS 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # The hard limit of macOS is infinite, and its setrlimit(2) refuses that as the soft one.
    most = max(soft, MACOS_OPEN_MAX) if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
