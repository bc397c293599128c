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
from interrupt_bridge.store.connection import RedisFull
from interrupt_bridge.store.keys import position
from interrupt_bridge.store.mailbox import Mailbox
from interrupt_bridge.store.writer import Conflict, NotPrepared, Writer
from interrupt_bridge.worker.cache import Cache
from interrupt_bridge.worker.deadline_rejections import DeadlineRejections
from interrupt_bridge.worker.lost_runtimes import LostRuntimes
from interrupt_bridge.worker.metrics import StreamMetrics
from interrupt_bridge.worker.overdraft import Overdraft
from interrupt_bridge.worker.processor import AHEAD_MS, SLICE_SECONDS, Processor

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
        history_ms = int(settings.history_retention * 1000)
        self._overdraft = Overdraft(writer, history_ms)
        self._ids_ahead = False
        self._window_ms = int(settings.dedup_window * 1000)
        self._history = history_ms, settings.history_bytes
        kept = settings.input_retention, settings.log_retention, settings.dead_retention
        self._retention_ms = [int(seconds * 1000) for seconds in (*kept, settings.dedup_window)]

    async def run(self) -> None:
        # Cleaning comes first: it also works when Redis is out of memory, and may be the cure.
        with suppress(NotPrepared, Conflict):
            await self._clean()
        try:
            await self._prepare()
        except RedisFull:
            await self._work_off_backlog()
            await self._prepare()
        if not await self._processor.standing_by():
            await self._processor.catch_up()
            now = await self._mailbox.now()
            await self._expire(now, SLICE_SECONDS)
            await self._mailbox.fail_undelivered(now)
            connectors = await self._mailbox.connectors(quietly=True)
            await self._rejections.send(connectors)
            await self._lost.look(connectors, now)

    async def _work_off_backlog(self) -> None:
        """Redis is full. Unread events and pending prompts leave it only by being applied."""
        writer, deadline = self._writer, monotonic() + SLICE_SECONDS
        while monotonic() < deadline and await self._overdraft.make_room():
            writer.overdraft = True
            try:
                await self._prepare()
                await self._processor.catch_up()
                await self._expire(now := await self._mailbox.now(), 0)
            finally:
                writer.overdraft = False
            await writer.trim(0, *self._retention_ms[1:])
            if await self._mailbox.has_applied(f"{now + 1}-0"):
                return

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
        self._watch_ids(position(read.head.cursor)[0] - read.now)
        deadline = monotonic() + SLICE_SECONDS
        writer, more = self._writer, True
        while more and monotonic() < deadline:
            more = await writer.trim(*self._retention_ms) | await writer.trim_history(
                *self._history
            )
        if await self._processor.standing_by():
            return
        # An unread event is judged by what was known when it was written.
        now = min(position(read.entries[0][0])[0], read.now) if read.entries else read.now
        deadline = monotonic() + SLICE_SECONDS
        while await self._forget(now - self._window_ms) and monotonic() < deadline:
            pass

    def _watch_ids(self, ahead_ms: int) -> None:
        if ahead_ms > AHEAD_MS and not self._ids_ahead:
            about = {"stream": self._writer.stream, "seconds": ahead_ms // 1000}
            log.error("the stream's ids are ahead of Redis's clock: let XADD choose", extra=about)
        self._ids_ahead = ahead_ms > AHEAD_MS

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

    async def _expire(self, now: int, seconds: float) -> None:
        """Expire what is overdue: one page of each index, and more while there is time."""
        # `expires_at` is published in whole seconds, rounded up.
        now -= now % 1000
        for index in (self._writer.keys.deadlines, self._writer.keys.pending):
            deadline, claimed = monotonic() + seconds, 0
            while keys := await self._writer.overdue(index, now, claimed, EXPIRIES_AT_ONCE):
                claimed += await self._writer.expire([(key, _past_deadline(key)) for key in keys])
                await self._processor.catch_up()
                if monotonic() > deadline:
                    break


def _abandon(task: Task) -> Fields:
    message = "The runtime sent nothing more for this task"
    ended = build.task_ended(task.root, task.id, TaskState.FAILED, Reason.ABANDONED, message)
    return ended.fields(task.runtime)


def _past_deadline(request_key: str) -> Fields:
    runtime, _, request_id = ids_in(request_key).partition(SEPARATOR)
    return build.request_expired(request_id, Reason.DEADLINE).fields(runtime)
