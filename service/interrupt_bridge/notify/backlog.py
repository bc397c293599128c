"""The updates that a person has yet to be told of, and when each is due.

Every wait is on the monotonic clock, so a step of the wall clock delays nothing.
"""

import asyncio
from collections import deque
from dataclasses import dataclass
from itertools import takewhile
from math import inf
from time import monotonic
from typing import Any, Generic, TypeVar

from interrupt_bridge.notify.follower import Follower, Logged
from interrupt_bridge.notify.news import Ending
from interrupt_bridge.store.keys import position

BURST_SECONDS = 1.0
"""Updates that follow one another this closely are one burst."""
LONGEST_BURST_SECONDS = 5.0
READING_SECONDS = 0.2
"""The next update that the log holds already is read within this time."""
MOST_HELD = 10_000

Subject = TypeVar("Subject")


@dataclass
class Held(Generic[Subject]):
    subject: Subject
    offset: str
    announcing: bool
    due: float
    settled: float
    """By then, any update that belongs to its burst has been read."""
    told: bool = False


class Lane(Generic[Subject]):
    """The updates of one kind, oldest first."""

    def __init__(self, name: str, delay: float) -> None:
        self.name, self.delay = name, delay
        self.held: deque[Held[Subject]] = deque()
        self.telling: list[Held[Subject]] = []

    def ready_at(self) -> float:
        """When the first burst is over."""
        if not self.held:
            return inf
        ready, due = self.held[0].settled, self.held[0].due
        latest = ready + LONGEST_BURST_SECONDS
        for each in self.held:
            if each.due > max(ready, due + BURST_SECONDS) or each.settled > latest:
                break
            ready, due = each.settled, each.due
        return ready

    def take_due(self) -> list[Subject]:
        """Each attempt takes anew, so what comes due while a service is down joins one message."""
        now = monotonic()
        self.telling = list(takewhile(lambda each: each.due <= now, self.held))
        return [each.subject for each in self.telling]


class Backlog:
    """An ending does not wait behind a prompt, so each lane has a mark of its own in the place."""

    def __init__(self, follower: Follower, delay: float) -> None:
        self.prompts = Lane[str]("asked", delay)
        """Each subject is the name of the Redis field that holds the asked update."""
        self.endings = Lane[Ending]("ended", 0)
        self.begun = asyncio.Event()
        """Set when a lane that was empty gets an update."""
        self._follower = follower
        self._in_order: deque[Held[Any]] = deque()

    async def add(self, logged: Logged) -> None:
        while len(self._in_order) >= MOST_HELD:
            await asyncio.sleep(READING_SECONDS / 4)
        lane: Lane[Any] = self.prompts if logged.interrupt else self.endings
        subject = logged.asked_field if logged.interrupt else Ending.of(logged)
        happened = self._follower.on_our_clock(logged.at)
        due = happened + lane.delay
        settled = max(due, happened + BURST_SECONDS, monotonic() + READING_SECONDS)
        held = Held(subject, logged.offset, logged.announcing, due, settled)
        self._in_order.append(held)
        if position(logged.offset) <= position(self._follower.place.told.get(lane.name, "0-0")):
            held.told = True
            self._move_cursor()
            return
        if not lane.held:
            self.begun.set()
        lane.held.append(held)

    def note_told(self, lane: Lane[Any]) -> None:
        """What `take_due` last gave has been dealt with."""
        for held in lane.telling:
            lane.held.popleft()
            held.told = True
            self._follower.place.told[lane.name] = held.offset
        self._move_cursor()

    def _move_cursor(self) -> None:
        while self._in_order and self._in_order[0].told:
            held = self._in_order.popleft()
            self._follower.move_past(held.offset, announcing=held.announcing)
