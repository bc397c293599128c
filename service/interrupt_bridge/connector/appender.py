"""Events on their way to Redis: in order, under the lease, and buffered while Redis is away."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

from interrupt_bridge import tracing
from interrupt_bridge.connector.joiner import Joiner
from interrupt_bridge.connector.problems import Problems
from interrupt_bridge.errors import BridgeError, RedisUnavailable
from interrupt_bridge.events.builders import NewEvent
from interrupt_bridge.jobs import Backoff, at_most, until
from interrupt_bridge.store.leases import Lease, LeaseTaken
from interrupt_bridge.store.stream import Store
from interrupt_bridge.timing import LEASE_SECONDS
from interrupt_contracts.commands import Connector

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

    def __init__(self, store: Store, lease: Lease, problems: Problems) -> None:
        self.lease = lease
        self.problems = problems
        self.store = store
        self.runtime = lease.runtime
        self.outage: str | None = None
        """Why Redis cannot be reached, while it cannot."""
        self.outages = 0
        """Counts the times after which Redis may have lost something."""
        self._closings = 0
        """Counts the events that may end a turn or expire a prompt."""
        self._watchers: dict[int, set[str | None]] = {}
        self._joiner = Joiner(self._enqueue)
        self._queue: deque[NewEvent] = deque()
        self._deliveries = 0
        self._bytes = 0
        self._sent = 0
        self._closings_sent = 0
        self._appending = asyncio.Lock()
        self._wake = asyncio.Event()

    def __len__(self) -> int:
        return len(self._joiner) + len(self._queue)

    @property
    def idle(self) -> bool:
        return not len(self) and not self._deliveries

    def put(self, event: NewEvent) -> None:
        if self._bytes > MAX_BYTES:
            raise Overflow("more events arrived than the buffer holds")
        if event.asks:
            parent = tracing.publish(self.store.stream, self.runtime, event.asks, event.traceparent)
            event = replace(event, traceparent=parent)
        self._joiner.put(event)

    def _enqueue(self, event: NewEvent) -> None:
        self._bytes += len(event.json) + BYTES_AN_ENTRY
        self._queue.append(event)
        if event.closes:
            self._closings += 1
            for sessions in self._watchers.values():
                sessions.add(event.session)
        self._wake.set()

    @contextmanager
    def closing_sessions(self) -> Iterator[set[str | None]]:
        """Collects the session of each closing event meanwhile. None may stand for any."""
        sessions: set[str | None] = set()
        self._watchers[id(sessions)] = sessions
        try:
            yield sessions
        finally:
            del self._watchers[id(sessions)]

    @contextmanager
    def delivering(self) -> Iterator[None]:
        """Hold back whatever could close a prompt, while an answer goes to the runtime.

        So the answer's own resolution comes first. The lease is still renewed, however long the
        runtime takes.
        """
        self._deliveries += 1
        try:
            yield
        finally:
            self._deliveries -= 1
            self._wake.set()

    async def run(self) -> None:
        """Append and renew the lease until cancelled, or until the lease is taken."""
        while True:
            self._wake.clear()
            await self.flush()
            await at_most(self.lease.seconds / 3, self._wake.wait())

    async def flush(self) -> None:
        """Return once all that may go is in Redis, however long that takes."""
        backoff = Backoff()
        while True:
            try:
                async with self._appending:
                    await self._append_some()
            except RedisUnavailable as error:
                if not self.outage:
                    log.error("buffering events", extra={"cause": str(error)})
                self.outage = str(error)
                await backoff.wait()
                continue
            self.outages += self.outage is not None
            self.outage = None
            if not self._queue or self._held_back(self._queue[0]):
                return

    def redeclare(self, declaration: Connector) -> None:
        if (
            declaration.model_copy(update={"problems": self.lease.holder.problems})
            != self.lease.holder
        ):
            self.lease.holder = declaration
            self._wake.set()

    async def finish(self) -> None:
        """The tenure is ending, so held deltas go too."""
        self._joiner.release()
        await self.flush()

    async def sent(self) -> None:
        """Wait until every event put so far is in Redis."""
        self._joiner.release()
        wanted = self._sent + len(self._queue)
        await until(lambda: self._sent >= wanted)

    async def applied(self) -> None:
        """Wait until the worker has applied every closing event put so far."""
        closings = self._closings
        await until(lambda: self._closings_sent >= closings)
        await self.store.until_applied(self.lease.last_entry)

    async def release(self) -> None:
        await at_most(0.5, self.lease.release(), RedisUnavailable, LeaseTaken)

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
        ready = self._ready()
        self.lease.holder.problems = self.problems.lines()
        unbroken = await self.lease.append(ready)
        self.outages += not unbroken
        self._sent += len(ready)
        for event in ready:
            self._queue.popleft()
            self._bytes -= len(event.json) + BYTES_AN_ENTRY
            self._closings_sent += event.closes
