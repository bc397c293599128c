"""Keeps one stream's FastStream subscriber and sweep running through any failure.

Left alone, a subscriber stops for good when its group is gone, and retries other errors
thousands of times a second.
"""

import asyncio
import logging
from contextlib import suppress
from time import monotonic
from typing import Any

from faststream import AckPolicy
from faststream.message import StreamMessage
from faststream.redis import RedisBroker, StreamSub

from interrupt_bridge.errors import BridgeError, NewerFormat
from interrupt_bridge.jobs import Backoff
from interrupt_bridge.lifecycle.event import RuleSettings
from interrupt_bridge.settings.services import WorkerSettings
from interrupt_bridge.store.commit import Publishing
from interrupt_bridge.store.connection import BLOCK_MS, Connection
from interrupt_bridge.store.keys import GROUP
from interrupt_bridge.store.migrations import migrate
from interrupt_bridge.store.reader import Reader
from interrupt_bridge.store.upkeep import Upkeep
from interrupt_bridge.store.writer import Entry, Writer
from interrupt_bridge.timing import SWEEP_SECONDS
from interrupt_bridge.worker import spans
from interrupt_bridge.worker.batch import Outcome
from interrupt_bridge.worker.cache import Cache
from interrupt_bridge.worker.metrics import Metrics, StreamMetrics
from interrupt_bridge.worker.pacing import Pacing
from interrupt_bridge.worker.processor import DELIVERY, Processor
from interrupt_bridge.worker.sweep import Sweep

log = logging.getLogger(__name__)

STALLED_SECONDS = 8.0


class Supervisor:
    def __init__(
        self,
        broker: RedisBroker,
        connection: Connection,
        stream: str,
        settings: WorkerSettings,
        metrics: Metrics,
        worker: str,
    ) -> None:
        self.stream = stream
        self._broker = broker
        self._connection = connection
        self._worker = worker
        self._metrics = StreamMetrics(metrics, stream)
        self._reader = Reader(connection, stream)
        writer = Writer(connection, stream)
        cache = Cache(writer.load)
        ttl_ms = int(settings.interrupt_ttl * 1000)
        self._processor = Processor(
            writer,
            cache,
            RuleSettings(stream, ttl_ms, int(settings.dedup_window * 1000)),
            Publishing(stream, settings.channel, settings.a2a_version == "0.3", ttl_ms),
            self._committed,
        )
        sweep = Sweep(writer, cache, self._processor, settings, self._metrics, worker)
        self._pacing = Pacing(sweep, Upkeep(connection, stream), worker)
        self._problem: str | None = "starting"
        self._swept = monotonic()
        self._backoff = Backoff()

    def problem(self) -> str | None:
        """Why this stream cannot make progress, if it cannot."""
        stalled = monotonic() - self._swept > STALLED_SECONDS
        return self._problem or ("Redis does not answer" if stalled else None)

    def _committed(self, outcome: Outcome, refused: int) -> None:
        self._metrics.committed(outcome, refused)
        spans.record(self.stream, outcome)

    async def observe(self) -> None:
        self._metrics.observed(await self._reader.status())

    async def run(self) -> None:
        while True:
            try:
                with self._connection.failures():
                    await self._serve()
            except NewerFormat:
                raise
            except Exception as error:
                known = isinstance(error, BridgeError)
                problem = str(error) if known else type(error).__name__
                self._metrics.failures.inc()
                if problem != self._problem:
                    about = {"stream": self.stream, "cause": problem}
                    log.error("cannot make progress", extra=about, exc_info=not known)
                self._problem = problem
            await self._backoff.wait()

    async def _serve(self) -> None:
        await migrate(self._reader)
        # The sweep creates the group, since FastStream would start it at the end of the stream.
        await self._pacing.begin()
        await self._check_reading()
        failed: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        subscriber = self._subscriber(failed)
        try:
            await subscriber.start()
            watched = [failed, *subscriber.tasks]
            while True:
                if self._problem:
                    log.info("ready", extra={"stream": self.stream})
                self._problem, self._swept = None, monotonic()
                done, _ = await asyncio.wait(
                    watched,
                    timeout=self._pacing.seconds_to_next(),
                    return_when=asyncio.FIRST_COMPLETED,
                )
                if failed.done():
                    raise failed.result()
                if done:
                    task = done.pop()
                    error = None if task.cancelled() else task.exception()
                    raise error or BridgeError("the consumer group is gone")
                await self._pacing.tick()
                self._backoff.reset()
        finally:
            with suppress(Exception):
                await subscriber.stop()

    async def _check_reading(self) -> None:
        """Read nothing. The subscriber would be refused only after the stream was called ready."""
        after_all = f"{2**63}-0"
        group = "GROUP", GROUP, self._worker
        await self._connection.call("XREADGROUP", *group, "STREAMS", self.stream, after_all)

    def _subscriber(self, failed: asyncio.Future[Exception]) -> Any:
        subscriber = self._broker.subscriber(
            stream=StreamSub(
                self.stream,
                group=GROUP,
                consumer=self._worker,
                batch=True,
                max_records=DELIVERY,
                polling_interval=BLOCK_MS,
                declare=False,
            ),
            parser=_unparsed,
            decoder=_entries,
            ack_policy=AckPolicy.MANUAL,  # The commit acknowledges.
            no_reply=True,
            persistent=False,
        )

        @subscriber
        async def handle(entries: list[Entry]) -> None:
            try:
                await self._processor.deliver(entries)
            except Exception as error:
                if not failed.done():
                    failed.set_result(error)
                # Gives the supervisor time to stop this subscriber before it reads again.
                await asyncio.sleep(SWEEP_SECONDS)

        return subscriber


async def _unparsed(message: Any) -> StreamMessage[Any]:
    """FastStream's own parser would decode and re-encode every body."""
    return StreamMessage(message, b"", message_id="batch", correlation_id="batch")


async def _entries(message: StreamMessage[Any]) -> Any:
    raw = message.raw_message
    return list(zip(map(bytes.decode, raw["message_ids"]), raw["data"], strict=True))
