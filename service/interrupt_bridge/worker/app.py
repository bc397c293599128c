"""The worker: a FastStream app with one supervised subscriber for each stream."""

import asyncio
import logging
from contextlib import suppress

from faststream import FastStream
from prometheus_client import CollectorRegistry

from interrupt_bridge.errors import BridgeError, RedisUnavailable
from interrupt_bridge.jobs import run_together
from interrupt_bridge.machine import replica_name
from interrupt_bridge.settings.services import WorkerSettings
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.reader import Reader
from interrupt_bridge.worker.broker import Broker
from interrupt_bridge.worker.metrics import Metrics
from interrupt_bridge.worker.supervisor import Supervisor

log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self, connection: Connection, settings: WorkerSettings, registry: CollectorRegistry
    ) -> None:
        self._connection = connection
        self._streams = settings.stream
        broker, metrics = Broker(connection), Metrics(registry)
        self._app = FastStream(broker, logger=None)
        name = replica_name()
        self._supervisors = [
            Supervisor(broker, connection, stream, settings, metrics, name)
            for stream in settings.stream
        ]

    async def run(self) -> None:
        for stream in self._streams:
            await Reader(self._connection, stream).check_format()
            await self._warn_of_risks(stream)
        await self._app.start()
        try:
            await run_together(*(supervisor.run() for supervisor in self._supervisors))
        finally:
            await self._app.stop()

    def problems(self) -> list[str]:
        by_stream = ((supervisor.stream, supervisor.problem()) for supervisor in self._supervisors)
        return [f"{stream}: {problem}" for stream, problem in by_stream if problem]

    async def observe(self) -> None:
        with suppress(BridgeError):
            await asyncio.gather(*(supervisor.observe() for supervisor in self._supervisors))

    async def _warn_of_risks(self, stream: str) -> None:
        about = {"stream": stream}
        try:
            risks = await self._connection.risks(stream)
        except RedisUnavailable:
            log.info("INFO is refused, so eviction and persistence go unchecked", extra=about)
            return
        for risk, remedy in risks:
            log.warning(f"{risk}: {remedy}", extra=about)
