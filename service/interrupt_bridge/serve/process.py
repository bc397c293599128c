"""A long-running process, to which each role adds its parts."""

import asyncio
import gc
import socket
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from starlette.applications import Starlette

from interrupt_bridge.errors import SettingError
from interrupt_bridge.jobs import run_together, until_signalled
from interrupt_bridge.serve import health, http_server, logs, traces
from interrupt_bridge.settings import flag
from interrupt_bridge.settings.services import LogSettings, ServiceSettings
from interrupt_bridge.store.connection import Connection

COLLECT_SECONDS = 30


class Process:
    def __init__(self) -> None:
        self.stack = AsyncExitStack()
        self.registry = health.new_registry()
        self.components: list[health.Component] = []
        self.jobs: list[Callable[[], Coroutine[Any, Any, None]]] = []

    async def connect(self, url: str) -> Connection:
        return await self.stack.enter_async_context(Connection(url))

    def listen(
        self, settings: ServiceSettings, setting: str = "http_port", *, or_any: bool = False
    ) -> socket.socket:
        """With `or_any`, a free port stands in for a default one that is taken."""
        try:
            listener = http_server.listen(
                settings.http_host, getattr(settings, setting), flag(setting)
            )
        except SettingError:
            if not or_any or setting in settings.model_fields_set:
                raise
            listener = http_server.listen(settings.http_host, 0, flag(setting))
        return self.stack.enter_context(listener)

    def serve_health(self, listener: socket.socket) -> None:
        app = Starlette(routes=health.health_routes(self.components, self.registry))
        self.jobs.append(partial(http_server.serve_http, app, listener))


async def serve(settings: LogSettings, role: Callable[..., Awaitable[None]], *more: Any) -> None:
    """Run what `role(process, settings, *more)` puts together, until a signal or a fatal error."""

    async def run() -> None:
        await role(process, settings, *more)
        # A batch of events makes thousands of short-lived objects, and no cycles.
        gc.freeze()
        gc.set_threshold(50_000)
        jobs = [
            _collect_cycles,
            *process.jobs,
            *(component.run for component in process.components),
        ]
        await run_together(*(job() for job in jobs))

    process = Process()
    with logs.written(settings.log_level), traces.exported():
        async with process.stack:
            await run_together(until_signalled(), run())


async def _collect_cycles() -> None:
    """A closed connection leaves some, and the threshold above would let them pile up for days."""
    while True:
        await asyncio.sleep(COLLECT_SECONDS)
        gc.collect()
