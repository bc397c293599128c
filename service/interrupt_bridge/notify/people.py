"""Tells a person of the prompts that have waited for a while."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Protocol

from interrupt_bridge.jobs import run_together, stop
from interrupt_bridge.notify.follower import Follower, Logged, Target
from interrupt_bridge.notify.runtime_filter import RuntimeFilter
from interrupt_bridge.notify.wording import LISTED, Notice, Wording
from interrupt_bridge.store.keys import position

BURST_SECONDS = 1.0
"""Prompts that follow one another this closely are one burst."""
LONGEST_BURST_SECONDS = 5.0
MOST_IN_BURST = 10_000
READ_AT_ONCE = 50


class Service(Protocol):
    async def send(self, notice: Notice) -> None: ...


@dataclass
class Person(Target):
    name: str
    service: Service
    wording: Wording
    runtimes: RuntimeFilter
    after: float
    remind_every: float | None

    def wants(self, logged: Logged) -> bool:
        return logged.interrupt.get("phase") == "asked" and self.runtimes.covers(logged.runtime)

    async def serve(self, follower: Follower, updates: AsyncGenerator[Logged, None]) -> None:
        turn = asyncio.Lock()
        jobs = [self._remind(follower, turn, self.remind_every)] if self.remind_every else []
        await run_together(self._announce(follower, turn, updates), *jobs)

    async def test(self) -> None:
        await self.service.send(self.wording.test())

    async def _announce(
        self, follower: Follower, turn: asyncio.Lock, updates: AsyncGenerator[Logged, None]
    ) -> None:
        upcoming = asyncio.ensure_future(anext(updates))
        try:
            while True:
                last = await upcoming
                fields, due = [last.asked_field], self._due(last)
                await asyncio.sleep(due - follower.now())
                latest = follower.now() + LONGEST_BURST_SECONDS
                while True:
                    upcoming = asyncio.ensure_future(anext(updates))
                    # The rest of a burst is in the log by now, unless the wait is very short.
                    wait = max(_asked_at(last) + BURST_SECONDS - follower.now(), 0.2)
                    if (
                        len(fields) >= MOST_IN_BURST
                        or not (await asyncio.wait([upcoming], timeout=wait))[0]
                    ):
                        break
                    if upcoming.exception() or self._due(upcoming.result()) > min(
                        max(due + BURST_SECONDS, follower.now()), latest
                    ):
                        break
                    fields.append((last := upcoming.result()).asked_field)
                    due = self._due(last)
                await asyncio.sleep(due - follower.now())
                async with turn:
                    await follower.persist(partial(self._send, follower, fields, reminder=False))
                    await follower.done(last)
        finally:
            await stop(upcoming)

    async def _remind(self, follower: Follower, turn: asyncio.Lock, every: float) -> None:
        place = follower.place
        while True:
            await asyncio.sleep(
                max(place.reminded / 1000 + every - follower.now(), min(every / 4, 5))
            )
            told = position(place.announced or place.cursor or "0")
            old = int((follower.now() - self.after - every) * 1000)
            waiting = [(position(offset), field) for offset, field in await follower.waiting()]
            if any(at <= told and at[0] <= old for at, _ in waiting):
                fields = [field for at, field in waiting if at <= told]
                async with turn:
                    await follower.persist(partial(self._send, follower, fields, reminder=True))
                place.reminded = int(follower.now() * 1000)

    async def _send(self, follower: Follower, fields: Sequence[str], *, reminder: bool) -> bool:
        """Each attempt looks again, so that what was answered meanwhile disturbs nobody."""
        first, count = list[Logged](), 0
        for start in range(0, len(fields), READ_AT_ONCE):
            found = list(
                filter(None, await follower.store.fields(fields[start : start + READ_AT_ONCE]))
            )
            first += map(Logged.parse, found[: LISTED - len(first)])
            count += len(found)
        if count:
            await self.service.send(self.wording.notice(first, count, reminder=reminder))
        return count > 0

    def _due(self, asked: Logged) -> float:
        return _asked_at(asked) + self.after


def _asked_at(asked: Logged) -> float:
    """Its event's time, unless a producer made up a later one."""
    shown = datetime.fromisoformat(asked.update["status"]["timestamp"]).timestamp()
    return min(shown, position(asked.offset)[0] / 1000)
