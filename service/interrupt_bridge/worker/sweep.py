"""What a worker does for a stream every second, whether or not events arrive."""

import logging
from contextlib import suppress
from time import monotonic

from interrupt_bridge import event_builders as build
from interrupt_bridge.event_builders import Fields
from interrupt_bridge.lifecycle import retention
from interrupt_bridge.lifecycle.records import (
    SEPARATOR,
    Latest,
    Submission,
    Task,
    ids_in,
    keys_of,
)
from interrupt_bridge.lifecycle.states import Reason, TaskState
from interrupt_bridge.settings import WorkerSettings
from interrupt_bridge.store.keys import position
from interrupt_bridge.store.mailbox import Mailbox
from interrupt_bridge.store.writer import Conflict, NotPrepared, Writer
from interrupt_bridge.worker.cache import Cache
from interrupt_bridge.worker.deadline_rejections import DeadlineRejections
from interrupt_bridge.worker.lost_runtimes import LostRuntimes
from interrupt_bridge.worker.metrics import StreamMetrics
from interrupt_bridge.worker.processor import SLICE_SECONDS, Processor

log = logging.getLogger(__name__)

EXPIRIES_AT_ONCE = 500


class Sweep:
    def __init__(
        self,
        writer: Writer,
        cache: Cache,
        processor: Processor,
        settings: WorkerSettings,
        metrics: StreamMetrics,
        worker: str,
    ) -> None:
        self._writer = writer
        self._mailbox = Mailbox(writer.connection, writer.stream)
        self._lost = LostRuntimes(self._mailbox)
        self._rejections = DeadlineRejections(self._mailbox, settings.on_deadline)
        self._cache = cache
        self._processor = processor
        self._metrics = metrics
        self._worker = worker
        self._window_ms = int(settings.dedup_window * 1000)
        self._history = int(settings.history_retention * 1000), settings.history_bytes
        kept = settings.input_retention, settings.log_retention, settings.dead_retention
        self._retention_ms = [int(seconds * 1000) for seconds in (*kept, settings.dedup_window)]

    async def run(self) -> None:
        # Cleaning comes first: it also works when Redis is out of memory, and may be the cure.
        with suppress(NotPrepared, Conflict):
            await self._clean()
        await self._prepare()
        if not await self._processor.standing_by():
            await self._processor.catch_up()
            now = await self._mailbox.now()
            for index in (self._writer.keys.deadlines, self._writer.keys.pending):
                await self._expire(index, now)
            await self._mailbox.fail_undelivered(now)
            connectors = await self._mailbox.connectors(quietly=True)
            await self._rejections.send(connectors)
            await self._lost.look(connectors, now)

    async def _prepare(self) -> None:
        lost, recreated = await self._writer.prepare(self._worker)
        where = {"stream": self._writer.stream}
        if lost:
            self._metrics.lost.inc(lost)
            log.error("events were trimmed before they were read", extra=where | {"lost": lost})
        if recreated:
            self._metrics.recreated.inc()
            log.error("the stream was deleted and re-created; unread events are lost", extra=where)

    async def _clean(self) -> None:
        read = await self._writer.read(count=1)
        deadline = monotonic() + SLICE_SECONDS
        writer, more = self._writer, True
        while more and monotonic() < deadline:
            more = await writer.trim(*self._retention_ms) | await writer.trim_history(
                *self._history
            )
        if await self._processor.standing_by():
            return
        # An unread event is judged by what was known when it was written.
        now = position(read.entries[0][0])[0] if read.entries else read.now
        deadline = monotonic() + SLICE_SECONDS
        while await self._forget(now - self._window_ms) and monotonic() < deadline:
            pass

    async def _forget(self, horizon: int) -> bool:
        """Forget some of the records last changed before `horizon`. False if none is left."""
        async with self._processor.exclusive():
            head, keys, journal_from = await self._writer.journal(horizon)
            if not keys:
                return False
            self._cache.follow(head)
            state = self._cache.state
            # Clients write some records, unfenced, so those are never taken from the cache.
            state.unload(keys_of(keys, Submission, Latest))
            await self._cache.load(retention.to_load(keys))
            gone, kept = retention.judge(state, keys, horizon)
            events = list(map(_abandon, retention.abandoned(state, kept)))
            self._cache.head = await self._writer.forget(head, journal_from, gone, kept, events)
            self._cache.forgot(gone)
        return True

    async def _expire(self, index: str, now: int) -> None:
        # `expires_at` is published in whole seconds, rounded up.
        now -= now % 1000
        deadline, claimed = monotonic() + SLICE_SECONDS, 0
        while monotonic() < deadline:
            keys = await self._writer.overdue(index, now, claimed, EXPIRIES_AT_ONCE)
            if not keys:
                return
            events = [(key, _past_deadline(key)) for key in keys]
            claimed += await self._writer.expire(events)
            await self._processor.catch_up()


def _abandon(task: Task) -> Fields:
    message = "The runtime sent nothing more for this task"
    ended = build.task_ended(task.root, task.id, TaskState.FAILED, Reason.ABANDONED, message)
    return ended.fields(task.runtime)


def _past_deadline(request_key: str) -> Fields:
    runtime, _, request_id = ids_in(request_key).partition(SEPARATOR)
    return build.request_expired(request_id, Reason.DEADLINE).fields(runtime)
