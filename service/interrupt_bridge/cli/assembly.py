"""Puts the parts of a long-running command together in one process."""

import gc
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, TypeVar

from starlette.applications import Starlette

from interrupt_bridge import Client, health, logs
from interrupt_bridge.cli import welcome
from interrupt_bridge.cli.options import connected
from interrupt_bridge.jobs import run_together, until_signalled
from interrupt_bridge.local_redis import private_redis
from interrupt_bridge.runtimes.connector import RuntimeConnector
from interrupt_bridge.runtimes.opencode.api import Api
from interrupt_bridge.runtimes.opencode.runtime import OpenCode
from interrupt_bridge.settings import (
    ConnectorSettings,
    OpenCodeSettings,
    ServiceSettings,
    UpSettings,
    WorkerSettings,
)
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.mailbox import Mailbox
from interrupt_bridge.worker.app import Worker

Given = TypeVar("Given", bound=ServiceSettings)


class Process:
    def __init__(self) -> None:
        self.stack = AsyncExitStack()
        self.registry = health.new_registry()
        self.components: list[health.Component] = []
        self.jobs: list[Callable[[], Coroutine[Any, Any, None]]] = []

    async def connect(self, url: str) -> Connection:
        return await self.stack.enter_async_context(connected(url))

    def serve_health(self, given: ServiceSettings) -> int:
        """Returns the port."""
        listener = self.stack.enter_context(health.listen(given.http_host, given.http_port))
        app = Starlette(routes=health.health_routes(self.components, self.registry))
        self.jobs.append(partial(health.serve_http, app, listener))
        return int(listener.getsockname()[1])

    def add_opencode(self, connection: Connection, given: ConnectorSettings, url: str) -> None:
        api = Api(url, given.heartbeat_timeout)
        self.stack.push_async_callback(api.close)
        mailbox = Mailbox(connection, given.stream[0])
        self.components.append(
            RuntimeConnector(OpenCode(api), given.runtime, mailbox, self.registry)
        )


async def serve(given: Given, assemble: Callable[[Process, Given], Awaitable[None]]) -> None:
    """Run the process that `assemble` describes, until a signal or a fatal error."""
    logs.configure(given.log_level)

    async def run() -> None:
        await assemble(process, given)
        # A batch of events makes thousands of short-lived objects, and no cycles.
        gc.freeze()
        gc.set_threshold(50_000)
        jobs = [*process.jobs, *(component.run for component in process.components)]
        await run_together(*(job() for job in jobs))

    process = Process()
    async with process.stack:
        await run_together(until_signalled(), run())


async def worker(process: Process, given: WorkerSettings) -> None:
    process.components.append(Worker(await process.connect(given.redis()), given, process.registry))
    process.serve_health(given)


async def opencode(process: Process, given: OpenCodeSettings) -> None:
    given.only_stream("a connector")
    process.add_opencode(await process.connect(given.redis()), given, given.url)
    process.serve_health(given)


async def up(process: Process, given: UpSettings, sample: bool) -> None:
    port = process.serve_health(given)
    if given.redis_url:
        url = given.redis()
    else:
        url = await process.stack.enter_async_context(private_redis(given.state_dir))
    connection = await process.connect(url)
    bridge = await process.stack.enter_async_context(Client(url, streams=given.stream))
    process.components.append(Worker(connection, given, process.registry))
    if given.opencode:
        process.add_opencode(connection, given, given.opencode)
    welcome.explain(given, connection.address, port)
    after = await bridge.offsets()
    if sample:
        await welcome.play_sample(connection, given.stream[0])
    process.jobs.append(partial(welcome.show, bridge, after))
