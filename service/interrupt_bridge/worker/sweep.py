"""What a worker does for a stream besides applying its events. pacing.py says when."""

import logging
from contextlib import suppress
from functools import partial
from time import monotonic

from interrupt_bridge.events import builders as build
from interrupt_bridge.events.builders import Fields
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
from interrupt_bridge.settings.services import WorkerSettings
from interrupt_bridge.store.connection import RedisFull
from interrupt_bridge.store.keys import position
from interrupt_bridge.store.pipelining import together
from interrupt_bridge.store.stream import Store
from interrupt_bridge.store.writer import Conflict, NotPrepared, Writer
from interrupt_bridge.timing import REST_SECONDS
from interrupt_bridge.worker.cache import Cache
from interrupt_bridge.worker.deadline_rejections import DeadlineRejections
from interrupt_bridge.worker.lost_runtimes import LostRuntimes
from interrupt_bridge.worker.metrics import StreamMetrics
from interrupt_bridge.worker.overdraft import Overdraft
from interrupt_bridge.worker.processor import AHEAD_MS, SLICE_SECONDS, Processor
from interrupt_bridge.worker.retired_runtimes import RetiredRuntimes
from interrupt_contracts.commands import Connector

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
        self._store = Store(writer.connection, writer.stream)
        self._claims = self._store.claims
        self._lost = LostRuntimes(self._store)
        self._rejections = DeadlineRejections(self._store, settings.on_deadline)
        self._cache = cache
        self._processor = processor
        self._metrics = metrics
        self._worker = worker
        history_ms = int(settings.history_retention * 1000)
        self._overdraft = Overdraft(writer, history_ms)
        self._ids_ahead = False
        self._declared: set[str] = set()
        self._window_ms = int(settings.dedup_window * 1000)
        self._history = history_ms, settings.history_bytes
        kept = settings.input_retention, settings.log_retention, settings.dead_retention
        self._retention_ms = [int(seconds * 1000) for seconds in (*kept, settings.dedup_window)]
        self.longest_rest = min(REST_SECONDS, min(*self._retention_ms, history_ms) / 10_000)
        """In seconds. So nothing outstays its retention by more than a tenth."""
        self._retired = RetiredRuntimes(self._store, self._window_ms)
        self._retired_at = monotonic()

    @property
    def watches_a_lease(self) -> bool:
        return self._lost.is_counting

    async def run(self) -> bool:
        """False if it has left work for the next one."""
        is_clean = False
        # Cleaning comes first: it also works when Redis is out of memory, and may be the cure.
        with suppress(NotPrepared, Conflict):
            is_clean = await self._clean()
        # Just below the limit a small write succeeds, while a commit's own arguments fill Redis.
        try:
            is_active = await self._catch_up()
        except RedisFull:
            await self._work_off_backlog()
            is_active = await self._catch_up()
        self._overdraft.recovered()
        if not is_active:
            return False
        now = await self._store.now()
        await self._expire(now, SLICE_SECONDS)
        await self._store.submissions.fail_undelivered(now)
        connectors = await self.look_at_connectors(now)
        if monotonic() - self._retired_at >= self.longest_rest:
            self._retired_at = monotonic()
            await self._retired.forget(connectors, now)
        return is_clean

    async def look_at_connectors(self, now: int, unseen: float = 0) -> dict[str, Connector]:
        """`unseen` is the seconds since the last look, if Redis was in reach throughout."""
        connectors = await self._store.leases.all(quietly=True)
        await together(map(self._store.away.register, connectors.keys() - self._declared))
        self._declared = set(connectors)
        await self._rejections.send(connectors)
        await self._lost.look(connectors, now, unseen)
        return connectors

    async def drop_cache(self) -> None:
        async with self._processor.exclusive():
            self._cache.clear()

    async def _catch_up(self) -> bool:
        """False if this worker stands by for another."""
        await self._prepare()
        if await self._processor.standing_by():
            return False
        await self._processor.catch_up()
        return True

    async def _work_off_backlog(self) -> None:
        """Redis is full. Unread events and pending prompts leave it only by being applied."""
        writer, deadline = self._writer, monotonic() + SLICE_SECONDS
        trim_input = partial(writer.trim, 0, *self._retention_ms[1:])
        while monotonic() < deadline and await self._overdraft.make_room(trim_input, deadline):
            writer.overdraft = True
            try:
                await self._prepare()
                await self._processor.catch_up()
                now = await self._store.now()
                await self._expire(now, 0)
            finally:
                writer.overdraft = False
            await trim_input()
            if await self._store.has_applied(f"{now + 1}-0"):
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

    async def _clean(self) -> bool:
        """False if more may be left."""
        read = await self._writer.read(count=1)
        self._watch_ids(position(read.head.cursor)[0] - read.now)
        deadline = monotonic() + SLICE_SECONDS
        writer, more = self._writer, True
        while more and monotonic() < deadline:
            more = await writer.trim(*self._retention_ms) | await writer.trim_history(
                *self._history
            )
        if await self._processor.standing_by():
            return False
        # An unread event is judged by what was known when it was written.
        now = min(position(read.entries[0][0])[0], read.now) if read.entries else read.now
        deadline = monotonic() + SLICE_SECONDS
        while await self._forget(now - self._window_ms):
            if monotonic() >= deadline:
                return False
        return not more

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
            listings = retention.listings(state, gone)
            self._cache.head = await self._writer.forget(
                head, journal_from, gone, kept, events, listings
            )
            self._cache.forgot(gone)
        return True

    async def _expire(self, now: int, seconds: float) -> None:
        """Expire what is overdue: one page of each index, and more while there is time."""
        # `expires_at` is published in whole seconds, rounded up.
        now -= now % 1000
        for index in (self._writer.keys.deadlines, self._writer.keys.pending):
            deadline, claimed = monotonic() + seconds, 0
            while keys := await self._writer.overdue(index, now, claimed, EXPIRIES_AT_ONCE):
                events = [(key, _past_deadline(key)) for key in keys]
                claimed += await self._claims.expire(events, overdraft=self._writer.overdraft)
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
