"""The long-running commands. Their heavy imports wait until one of them runs."""

import gc
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from typing import Any

import click

from interrupt_bridge import Client, logs
from interrupt_bridge.cli import welcome
from interrupt_bridge.cli.options import connected, with_settings
from interrupt_bridge.jobs import run_together, until_signalled
from interrupt_bridge.local_redis import private_redis
from interrupt_bridge.settings import UpSettings, WorkerSettings


@click.command()
@with_settings(WorkerSettings)
async def worker(given: WorkerSettings) -> None:
    """Turn the streams' events into A2A status updates.

    Any number of workers may serve a stream. Give them all the same settings.
    """
    await _until_stopped(given, _worker(given))


@click.command()
@with_settings(UpSettings)
@click.option("--sample", is_flag=True, help="Play a short sample of events first.")
async def up(given: UpSettings, sample: bool) -> None:
    """Run everything in one process, and show the updates.

    Without --redis-url it starts a private, persistent Redis on loopback, which the other
    commands find by themselves, and stops it on exit.
    """
    await _until_stopped(given, _up(given, sample))


async def _until_stopped(given: WorkerSettings, job: Coroutine[Any, Any, None]) -> None:
    logs.configure(given.log_level)
    await run_together(until_signalled(), job)


async def _worker(given: WorkerSettings) -> None:
    from starlette.applications import Starlette

    from interrupt_bridge import health
    from interrupt_bridge.worker.app import Worker

    async with connected(given.url()) as connection:
        registry = health.new_registry()
        worker = Worker(connection, given, registry)
        app = Starlette(routes=health.health_routes([worker], registry))
        listener = health.listen(given.http_host, given.http_port)
        # A batch makes thousands of short-lived objects and no cycles.
        gc.freeze()
        gc.set_threshold(50_000)
        await run_together(worker.run(), health.serve_http(app, listener))


async def _up(given: UpSettings, sample: bool) -> None:
    from starlette.applications import Starlette

    from interrupt_bridge import health
    from interrupt_bridge.worker.app import Worker

    async with AsyncExitStack() as stack:
        listener = stack.enter_context(health.listen(given.http_host, given.http_port))
        private = given.redis_url is None
        url = (
            await stack.enter_async_context(private_redis(given.state_dir))
            if private
            else given.url()
        )
        connection = await stack.enter_async_context(connected(url))
        bridge = await stack.enter_async_context(Client(url, streams=given.stream))
        registry = health.new_registry()
        worker = Worker(connection, given, registry)
        app = Starlette(routes=health.health_routes([worker], registry))
        welcome.explain(given, connection.address, listener.getsockname()[1])
        await run_together(
            worker.run(),
            health.serve_http(app, listener),
            welcome.show(bridge, connection, given.stream[0] if sample else None),
        )
