"""How many requests may be open at once, so that one caller cannot use up the gateway."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from interrupt_bridge.client.grants import Grant
from interrupt_bridge.gateway.refusal import Refusal
from interrupt_bridge.timing import REQUEST_SECONDS

MOST_OPEN = 10_000
MOST_OPEN_FOR_A_TOKEN = 2000
MOST_LARGE_READS = 16
"""For a token. Each may hold a task's whole output in memory, or a page of the history."""


class Quotas:
    def __init__(self) -> None:
        self._open = Counter[str | None]()
        self._total = 0
        self._turns: dict[str | None, asyncio.Semaphore] = {}

    @contextmanager
    def counted(self, grant: Grant) -> Iterator[None]:
        holder = grant.holder
        if self._open[holder] >= MOST_OPEN_FOR_A_TOKEN:
            raise Refusal(429, f"A token has at most {MOST_OPEN_FOR_A_TOKEN:,} requests open")
        if self._total >= MOST_OPEN:
            raise Refusal(429, f"A gateway has at most {MOST_OPEN:,} requests open")
        self._open[holder] += 1
        self._total += 1
        try:
            yield
        finally:
            self._total -= 1
            self._open[holder] -= 1
            if not self._open[holder]:
                del self._open[holder]
                self._turns.pop(holder, None)

    @asynccontextmanager
    async def turn_to_read(self, grant: Grant) -> AsyncIterator[None]:
        """Enter it within `counted`."""
        turns = self._turns.setdefault(grant.holder, asyncio.Semaphore(MOST_LARGE_READS))
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                await turns.acquire()
        except TimeoutError:
            raise Refusal(429, f"A token has at most {MOST_LARGE_READS} reads under way") from None
        try:
            yield
        finally:
            turns.release()
