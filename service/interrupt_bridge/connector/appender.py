"""Events on their way to Redis: in order, under the lease, and buffered while Redis is away."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from interrupt_bridge.errors import BridgeError, RedisUnavailable
from interrupt_bridge.event_builders import NewEvent
from interrupt_bridge.jobs import Backoff, polls
from interrupt_bridge.runtimes.joiner import Joiner
from interrupt_bridge.runtimes.troubles import Troubles
from interrupt_bridge.store.leases import Lease, LeaseTaken
from interrupt_bridge.timing import LEASE_SECONDS

log = logging.getLogger(__name__)

RENEW_SECONDS = LEASE_SECONDS / 5
MAX_BYTES = 32 * 1024 * 1024
BYTES_AN_ENTRY = 500
BATCH = 100
BATCH_BYTES = 1024 * 1024
"""So that a slow link carries a batch well within the lease. A larger entry goes alone."""


class Overflow(BridgeError):
    """Redis has been away for longer than the buffer lasts."""


class Appender:
    """Serves one tenure of the lease."""

    def __init__(self, lease: Lease, troubles: Troubles) -> None:
        self.lease = lease
        self.troubles = troubles
        self.mailbox = lease.mailbox
        self.runtime = lease.runtime
        self.problem: str | None = None
        self.outages = 0
        """Counts the times after which Redis may have lost something."""
        self.closings = 0
        """Counts the events that may end a turn or expire a prompt."""
        self._joiner = Joiner(self._enqueue)
        self._queue: deque[NewEvent] = deque()
        self._ahead: deque[NewEvent] = deque()
        """Resolutions of answers that were delivered. They go before the queue."""
        self._deliveries = 0
        self._bytes = 0
        self._sent = 0
        self._closings_sent = 0
        self._appending = asyncio.Lock()
        self._wake = asyncio.Event()

    def __len__(self) -> int:
        return len(self._joiner) + len(self._queue) + len(self._ahead)

    @property
    def idle(self) -> bool:
        return not len(self) and not self._deliveries

    def put(self, event: NewEvent) -> None:
        if self._bytes > MAX_BYTES:
            raise Overflow("more events arrived than the buffer holds")
        self._joiner.put(event)

    def _enqueue(self, event: NewEvent) -> None:
        self._bytes += len(event.json) + BYTES_AN_ENTRY
        self._queue.append(event)
        self.closings += event.closes
        self._wake.set()

    @contextmanager
    def delivering(self) -> Iterator[Callable[[NewEvent], None]]:
        """Hold back whatever could close a prompt, while an answer goes to the runtime.

        The function given puts the answer's resolution first: the runtime's own event does not
        know who answered. The lease is still renewed, however long the runtime takes.
        """
        self._deliveries += 1
        try:
            yield self._ahead.append
        finally:
            self._deliveries -= 1
            self._wake.set()

    async def run(self) -> None:
        """Append and renew the lease until cancelled, or until the lease is taken."""
        while True:
            self._wake.clear()
            await self.flush()
            with suppress(TimeoutError):
                async with asyncio.timeout(RENEW_SECONDS):
                    await self._wake.wait()

    async def flush(self) -> None:
        """Return once all that may go is in Redis, however long that takes."""
        backoff = Backoff()
        while True:
            try:
                async with self._appending:
                    await self._append_some()
            except RedisUnavailable as error:
                if not self.problem:
                    log.error("buffering events", extra={"cause": str(error)})
                self.problem = str(error)
                await backoff.wait()
                continue
            self.outages += self.problem is not None
            self.problem = None
            if not self._ahead and (not self._queue or self._held_back(self._queue[0])):
                return

    async def finish(self) -> None:
        """The tenure is ending, so held deltas go too."""
        self._joiner.release()
        await self.flush()

    async def sent(self) -> None:
        """Wait until every event put so far is in Redis."""
        self._joiner.release()
        wanted = self._sent + len(self._queue)
        async for _ in polls():
            if self._sent >= wanted:
                return

    async def applied(self) -> None:
        """Wait until the worker has applied every closing event put so far."""
        closings = self.closings
        async for _ in polls():
            if self._closings_sent >= closings:
                break
        entry = self.lease.last_entry
        async for _ in polls():
            if await self.mailbox.has_applied(entry):
                return

    async def release(self, *, forget: bool = False) -> None:
        with suppress(RedisUnavailable, LeaseTaken, TimeoutError):
            async with asyncio.timeout(0.5):
                await (self.lease.forget() if forget else self.lease.release())

    def _held_back(self, event: NewEvent) -> bool:
        return bool(self._deliveries and (event.closes or event.resolves))

    def _ready(self) -> list[NewEvent]:
        ready: list[NewEvent] = []
        size = 0
        for event in islice(self._queue, BATCH):
            size += len(event.json.encode(errors="replace"))
            if self._held_back(event) or (ready and size > BATCH_BYTES):
                break
            ready.append(event)
        return ready

    async def _append_some(self) -> None:
        ahead, ready = list(self._ahead), self._ready()
        self.lease.holder.problems = self.troubles.lines()
        unbroken = await self.lease.append([*ahead, *ready])
        self.outages += not unbroken
        for _ in ahead:
            self._ahead.popleft()
        self._sent += len(ready)
        for event in ready:
            self._queue.popleft()
            self._bytes -= len(event.json) + BYTES_AN_ENTRY
            self._closings_sent += event.closes
