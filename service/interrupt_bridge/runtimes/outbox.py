"""Events on their way to Redis: in order, under the lease, and buffered while Redis is away."""

import asyncio
import logging
from collections import deque
from contextlib import suppress
from itertools import islice

from interrupt_bridge.errors import BridgeError, RedisUnavailable
from interrupt_bridge.jobs import Backoff
from interrupt_bridge.runtimes.base import Heard
from interrupt_bridge.store.mailbox import Fields, LeaseTaken, Mailbox
from interrupt_contracts.commands import Connector

log = logging.getLogger(__name__)

LEASE_MS = 5000
RENEW_SECONDS = 1.0
MAX_BYTES = 32 * 1024 * 1024
BYTES_AN_ENTRY = 500
BATCH = 100


class Overflow(BridgeError):
    """Redis has been away for longer than the buffer lasts."""


class Outbox:
    """Serves one tenure of the lease."""

    def __init__(self, mailbox: Mailbox, runtime: str, holder: Connector) -> None:
        self.mailbox = mailbox
        self.runtime = runtime
        self.holder = holder
        self.problem: str | None = None
        self.outages = 0
        self.order = asyncio.Lock()
        """Held while appending. Its holder can put an event ahead of those that are waiting."""
        self.closings = 0
        """Counts the events that may end a turn or an interrupt."""
        self._entries: deque[Fields] = deque()
        self._bytes = 0
        self._closing_unsent = 0
        self._last_id = "0-0"
        self._wake = asyncio.Event()

    def __len__(self) -> int:
        return len(self._entries)

    async def acquire(self) -> None:
        """Raise `LeaseTaken` if another replica holds the lease."""
        await self.mailbox.append(self.runtime, self.holder, LEASE_MS, False, [])
        # What an earlier holder appended counts as seen.
        self._last_id = f"{await self.mailbox.now()}-{2**32}"

    async def release(self) -> None:
        with suppress(RedisUnavailable, LeaseTaken, TimeoutError):
            async with asyncio.timeout(0.5):
                await self.mailbox.append(self.runtime, self.holder, 0, True, [])

    def hear(self, heard: Heard) -> None:
        fields: dict[str, str | bytes] = {"event": heard.event, "runtime": self.runtime}
        if heard.directory:
            fields["directory"] = heard.directory
        self.put(fields, closes=heard.closes)

    def put(self, fields: Fields, *, closes: bool = True, first: bool = False) -> None:
        if self._bytes > MAX_BYTES and not first:
            raise Overflow("more events arrived than the buffer holds")
        self._bytes += len(fields["event"]) + BYTES_AN_ENTRY
        fields = {**fields, "provider": self.holder.provider}
        if first:
            self._entries.appendleft(fields)
            self._closing_unsent += 1
        else:
            self._entries.append(fields)
        if closes:
            self.closings += 1
            self._closing_unsent = len(self._entries)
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
        """Return once all that waits is in Redis, however long that takes."""
        backoff = Backoff()
        while True:
            try:
                async with self.order:
                    await self._append_some()
            except RedisUnavailable as error:
                if not self.problem:
                    log.error("buffering events", extra={"cause": str(error)})
                self.problem = str(error)
                await backoff.wait()
                continue
            self.outages += self.problem is not None
            self.problem = None
            if not self._entries:
                return

    async def applied(self) -> None:
        """Wait until the worker has applied every closing event put so far."""
        pause = 0.001
        while self._closing_unsent:
            await asyncio.sleep(pause := min(2 * pause, 0.25))
        entry = self._last_id
        while not await self.mailbox.has_applied(entry):
            await asyncio.sleep(pause := min(2 * pause, 0.25))

    async def _append_some(self) -> None:
        batch = list(islice(self._entries, BATCH))
        last = await self.mailbox.append(self.runtime, self.holder, LEASE_MS, True, batch)
        self._last_id = last or self._last_id
        self._closing_unsent = max(self._closing_unsent - len(batch), 0)
        for _ in batch:
            self._bytes -= len(self._entries.popleft()["event"]) + BYTES_AN_ENTRY
