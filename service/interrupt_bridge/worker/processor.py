"""Applies one stream's entries in order and exactly once, whatever other workers do.

A commit is accepted only if the state's revision is still the one that it was computed from, and
its entries come right after the cursor. When workers race, the loser's commit writes nothing and
it reads again from the cursor. So there is no lease to expire and nothing to reclaim.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from time import monotonic
from typing import Any

from interrupt_bridge.jobs import let_requests_leave
from interrupt_bridge.lifecycle.event import RuleSettings
from interrupt_bridge.store.commit import Draft, Head, Publishing, new_revision
from interrupt_bridge.store.keys import position
from interrupt_bridge.store.writer import Conflict, Entry, Read, Writer
from interrupt_bridge.worker.batch import Batch, Outcome, RuleFailed, internal_error
from interrupt_bridge.worker.cache import Cache

DELIVERY = 8
"""The most entries that the consumer group hands over at once. Few, as it cannot limit their size.

A full delivery suggests a backlog, which is read from the cursor in larger batches instead.
"""
SLICE_SECONDS = 1.0
"""How long one job may go on before the stream's other jobs get their turn."""
STAND_BY_SECONDS = 0.25
AHEAD_MS = 1000
"""An id this far past Redis's clock does not tell the time."""

Report = Callable[[Outcome, int], None]
"""Told of each commit: its outcome, and the publishes refused."""


class Processor:
    def __init__(
        self,
        writer: Writer,
        cache: Cache,
        settings: RuleSettings,
        publishing: Publishing,
        report: Report,
    ) -> None:
        self._writer = writer
        self._cache = cache
        self._settings = settings
        self._publishing = publishing
        self._report = report
        self._lock = asyncio.Lock()
        self._failed: dict[str, str] = {}
        """Entries that made a rule raise, each with the reason for its dead letter."""
        self._rival_cursor: str | None = None
        """While standing by for another worker: where the cursor was at the last look."""
        self._rival_seen = 0.0
        self._redis_epoch_ms = 0.0
        """Redis's clock less this machine's monotonic one, as of the last read."""

    @asynccontextmanager
    async def exclusive(self) -> AsyncIterator[None]:
        """Lock the cache. A failure drops it, as it may hold changes that were not committed."""
        async with self._lock:
            try:
                yield
            except BaseException:
                self._cache.clear()
                raise

    async def deliver(self, entries: list[Entry]) -> None:
        """Apply what the consumer group delivered, and whatever must come before it."""
        while await self.standing_by():
            await asyncio.sleep(STAND_BY_SECONDS)
        if len(entries) < DELIVERY:
            try:
                async with self.exclusive():
                    if await self._apply_delivered(entries):
                        return
            except (Conflict, RuleFailed):
                pass
        await self.catch_up()

    async def catch_up(self) -> None:
        """Apply entries from the cursor on, until none is left or a time slice is over."""
        while True:
            backlog = False
            try:
                async with self.exclusive():
                    read = await self._writer.read()
                    backlog, self._redis_epoch_ms = read.more, read.now - monotonic() * 1000
                    self._cache.follow(read.head)
                    try:
                        await self._apply_from(read)
                    except RuleFailed as failure:
                        await self._note_failure(failure)
                        raise
                    self._failed.clear()
                    return
            except RuleFailed:
                pass
            except Conflict:
                # Racing over a backlog only wastes Redis's time. The last few entries are tried
                # again at once, because the winner may not know of them.
                if backlog:
                    self._rival_cursor, self._rival_seen = "", 0.0
                    return

    async def standing_by(self) -> bool:
        """Whether another worker has won a race over a backlog, and is still making progress."""
        if self._rival_cursor is not None and monotonic() - self._rival_seen >= STAND_BY_SECONDS:
            self._rival_seen = monotonic()
            cursor = (await self._writer.read(count=0)).head.cursor
            self._rival_cursor = cursor if cursor != self._rival_cursor else None
        return self._rival_cursor is not None

    async def _note_failure(self, failure: RuleFailed) -> None:
        """Make the entry a dead letter on the next try, unless another worker has committed.

        In that case the rules may have seen records from both before and after that commit, so
        the error need not be a bug.
        """
        if (await self._writer.read(count=0)).head == self._cache.head:
            self._failed[failure.entry] = internal_error(failure.entry, failure.error)

    async def _apply_delivered(self, entries: list[Entry]) -> bool:
        """Apply the entries without reading them again. False if the cache cannot be used."""
        head = self._cache.head
        if head is None or self._cache.full or position(entries[0][0]) <= position(head.cursor):
            return False
        # An id is Redis's clock when the entry was added, unless a producer made up a later one.
        now = position(entries[-1][0])[0]
        if now > self._redis_epoch_ms + monotonic() * 1000 + AHEAD_MS:
            return False
        batch = Batch(entries, now, self._failed)
        await self._cache.load(batch.keys, batch.events)
        for outcome in batch.apply(self._cache.state, self._settings, self._draft):
            await self._commit(outcome, delivered=True)()
        return True

    async def _apply_from(self, read: Read) -> None:
        """While the rules run over one batch, Redis commits the last and serves the next two."""
        deadline = monotonic() + (0 if self._writer.overdraft else SLICE_SECONDS)
        committing: asyncio.Task[None] | None = None
        reading: asyncio.Task[Read] | None = None
        loading: asyncio.Task[None] | None = None
        loaded: Batch | None = None
        upcoming: Read | None = read
        try:
            while upcoming or loaded:
                batch = reading = None
                if upcoming and upcoming.entries:
                    if upcoming.more and monotonic() < deadline and not self._cache.full:
                        reading = await _start(self._writer.read(upcoming.entries[-1][0]))
                    batch, upcoming = Batch(upcoming.entries, upcoming.now, self._failed), None
                if loading:
                    await loading
                if batch:
                    loading = await _start(self._cache.load(batch.keys, batch.events))
                if loaded:
                    for outcome in loaded.apply(self._cache.state, self._settings, self._draft):
                        commit = self._commit(outcome, delivered=False)
                        if committing:
                            await committing
                        committing = await _start(commit())
                loaded, upcoming = batch, await reading if reading else None
            if committing:
                await committing
        finally:
            # A commit that is under way is left to finish, so that it is counted.
            started = [task for task in (committing, reading, loading) if task]
            await asyncio.gather(*started, return_exceptions=True)

    def _draft(self, now: int) -> Draft:
        assert self._cache.head is not None
        return Draft(self._cache.head, now, self._publishing)

    def _commit(
        self, outcome: Outcome, *, delivered: bool
    ) -> Callable[[], Coroutine[Any, Any, None]]:
        """Encode the commit now, before the rules change more, and return the call to write it."""
        old = self._cache.head
        assert old is not None
        commit = outcome.to_commit(self._cache.state, delivered=delivered)
        self._cache.head = new = Head(commit.plan.cursor, commit.plan.offset, new_revision())

        async def write() -> None:
            refused = await self._writer.commit(old, new, commit, outcome.dead)
            self._report(outcome, refused)

        return write


async def _start(call: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
    """Start a call to Redis, and let its request leave before the caller computes."""
    task = asyncio.create_task(call)
    await let_requests_leave()
    return task
