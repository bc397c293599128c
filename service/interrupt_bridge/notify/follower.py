"""Follows one stream's log for one target: at least once, in order, and one process at a time.

The cursor moves only after the target has taken an update, so a crash repeats at most the one in
flight. What has yet to be sent stays in the log.
"""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from time import monotonic
from typing import Any

import msgspec

from interrupt_bridge.client.following import follow
from interrupt_bridge.errors import LogGap, RedisUnavailable
from interrupt_bridge.jobs import Backoff, run_together
from interrupt_bridge.lifecycle.records import request_key
from interrupt_bridge.machine import replica_name
from interrupt_bridge.notify.failures import SendFailure
from interrupt_bridge.notify.metrics import NotifyMetrics
from interrupt_bridge.store.cursors import Cursors, Place
from interrupt_bridge.store.keys import asked_field, position
from interrupt_bridge.timing import LEASE_SECONDS

log = logging.getLogger(__name__)

LONGEST_BACKOFF_SECONDS = 30
LONGEST_RETRY_AFTER_SECONDS = 3600
PARTING_SECONDS = 0.8

Send = Callable[[], Awaitable[bool]]
"""One attempt. It returns False if nothing was left to send."""


class _LeaseLost(Exception):
    pass


@dataclass(frozen=True)
class Logged:
    raw: bytes
    update: dict[str, Any]
    is_status: bool
    announcing: bool
    """It waited when the target began, and comes from before the cursor."""

    @classmethod
    def parse(cls, raw: bytes, *, announcing: bool = False) -> "Logged":
        ((kind, update),) = msgspec.json.decode(raw).items()
        return cls(raw, update, kind == "statusUpdate", announcing)

    @property
    def offset(self) -> str:
        return str(self.update["metadata"]["bridge"]["offset"])

    @property
    def at(self) -> float:
        """The time of a status update's event, unless a producer made up a later one."""
        shown = datetime.fromisoformat(self.update["status"]["timestamp"]).timestamp()
        return min(shown, position(self.offset)[0] / 1000)

    @property
    def runtime(self) -> str:
        return str(self.update["metadata"]["bridge"]["runtime"])

    @property
    def interrupt(self) -> dict[str, Any]:
        return dict(self.update["metadata"]["shared"].get("interrupt", {}))

    @property
    def asked_field(self) -> str:
        return asked_field(request_key(self.runtime, self.interrupt["request_id"]))


class Target(ABC):
    name: str
    """The same in every process that has this target. It reveals no URL."""
    start: str | None = None
    """The offset at which a new target begins. With None, it begins with what waits."""
    announces = False
    """Whether a target with a `start` first gets the prompts that waited there."""

    @property
    def label(self) -> str:
        """Its name in the metrics."""
        return self.name

    @abstractmethod
    def wants(self, logged: Logged) -> bool: ...

    @abstractmethod
    async def serve(self, follower: "Follower", updates: AsyncGenerator[Logged, None]) -> None:
        """Send with `follower.relay` or `follower.persist`. To return is to end."""


class Follower:
    def __init__(self, store: Cursors, target: Target, metrics: NotifyMetrics) -> None:
        self.store = store
        self.place = Place()
        self.problem: str | None = "starting"
        """Why it cannot reach Redis. A target that fails is not the process's problem."""
        self._target = target
        self._metrics = metrics
        self._labels = store.stream, target.label
        for counter in (metrics.given_up, metrics.gaps):
            counter.labels(*self._labels)  # Prometheus sees no rise in a series that begins at 1.
        self._about = {"stream": store.stream, "target": target.name}
        self._owner = replica_name()
        self._saving = asyncio.Lock()
        self._held_until = self._clock = 0.0
        self._unfinished: str | None = None
        """The last update that was handed out, until `move_past` has it."""
        self._skipped: str | None = None
        """The last of the unwanted updates that have been read after that one."""

    def now(self) -> float:
        """Redis's clock, in Unix seconds."""
        return self._clock + monotonic()

    def on_our_clock(self, moment: float) -> float:
        """A past time of Redis's, as `monotonic` counts. Its clock may have gone back since."""
        return monotonic() - max(self.now() - moment, 0)

    async def run(self) -> None:
        """Until the target ends. While another process has it, this stands by."""
        while True:
            try:
                self.place = await self._hold(None)
                try:
                    return await run_together(self._serve(), self._renew())
                finally:
                    with suppress(RedisUnavailable, TimeoutError):
                        await asyncio.wait_for(
                            self.store.hold(self._target.name, self._owner, 0, self.place), 0.5
                        )
            except _LeaseLost:
                self._held_until = 0
            except RedisUnavailable as error:
                self.problem = str(error)
            await asyncio.sleep(LEASE_SECONDS / 5)

    async def lag(self) -> int:
        holds = monotonic() < self._held_until
        return self.place.lag(await self.store.last_offset()) if holds else 0

    async def persist(self, send: Send, then: Callable[[], None] = lambda: None) -> None:
        """Try until the target takes it, or refuses it for good. `then` notes that in the place."""
        backoff = Backoff(LONGEST_BACKOFF_SECONDS)
        while True:
            await self.until_held()
            attempt = asyncio.create_task(self._attempt(send, then))
            try:
                pause = await asyncio.shield(attempt)
            except asyncio.CancelledError:
                # If the reply comes in time, the next process need not repeat the message.
                try:
                    await asyncio.wait([attempt], timeout=PARTING_SECONDS)
                finally:
                    attempt.cancel()
                raise
            if pause is None:
                return await self._save()
            await asyncio.gather(backoff.wait(), asyncio.sleep(pause))

    async def until_held(self) -> None:
        while monotonic() >= self._held_until:
            await asyncio.sleep(0.05)  # Another process may have the target by now.

    async def relay(self, logged: Logged, send: Send) -> None:
        """`persist`, for a target that gets each update as a message of its own."""
        await self.persist(
            send, partial(self.move_past, logged.offset, announcing=logged.announcing)
        )

    async def _attempt(self, send: Send, then: Callable[[], None]) -> float | None:
        """The least time to wait before the next attempt, or None if there is to be none."""
        try:
            if await send():
                self.note_sent()
        except RedisUnavailable:
            return 0
        except SendFailure as failure:
            self.note_failure(failure)
            if not failure.final:
                return min(failure.retry_after, LONGEST_RETRY_AFTER_SECONDS)
            self.note_given_up()
        then()
        return None

    def note_sent(self) -> None:
        self._metrics.sent.labels(*self._labels).inc()
        self.place.problem = None

    def note_given_up(self) -> None:
        self._metrics.given_up.labels(*self._labels).inc()
        self.place.given_up += 1

    def note_failure(self, failure: SendFailure) -> None:
        self._metrics.failures.labels(*self._labels).inc()
        if failure.final or self.place.problem != str(failure):
            words = "failed, and is not tried again" if failure.final else "failed"
            log.warning("a notification %s", words, extra=self._about | {"cause": str(failure)})
        self.place.problem = str(failure)

    def move_past(self, offset: str, *, announcing: bool) -> None:
        """This update, and all before it, have been dealt with."""
        if announcing:
            self.place.announced = offset
        else:
            self.place.cursor, self.place.announced = offset, None
        if self._unfinished == offset:
            self._unfinished = None
            if self._skipped:
                self.place.cursor, self.place.announced = self._skipped, None

    async def waiting(self) -> list[tuple[str, str]]:
        """The offset and the field of each asked update that the target wants, in order."""
        prompts = []
        async for page in self.store.asked_updates():
            wanted = filter(self._target.wants, map(Logged.parse, page))
            prompts += [(each.offset, each.asked_field) for each in wanted]
        return sorted(prompts, key=lambda each: position(each[0]))

    async def _serve(self) -> None:
        if self.place.cursor is None and self._target.start:
            self.place.cursor = self._target.start
            self.place.announced = "0-0" if self._target.announces else None
        while True:
            if self.place.cursor is None:
                self.place.cursor, self.place.announced = await self.store.last_offset(), "0-0"
                if any(position(m) > position(self.place.cursor) for m in self.place.told.values()):
                    self.place.told = {}  # Redis has lost the log that these marks were in.
                await self._save()
            self._unfinished = self._skipped = None
            try:
                async with aclosing(self._updates(self.place.cursor)) as updates:
                    return await self._target.serve(self, updates)
            except LogGap:
                log.error("updates were missed: announcing what still waits", extra=self._about)
                self._metrics.gaps.labels(*self._labels).inc()
                self.place.cursor, self.place.gaps = None, self.place.gaps + 1

    async def _updates(self, cursor: str) -> AsyncGenerator[Logged, None]:
        if announced := self.place.announced:
            for offset, field in await self.waiting():
                if position(announced) < position(offset) <= position(cursor) and (
                    raw := (await self.store.fields([field]))[0]
                ):
                    self._unfinished = offset
                    yield Logged.parse(raw, announcing=True)
        async with aclosing(follow({self.store: cursor})) as entries:
            async for logged in (Logged.parse(raw) async for raw in entries):
                if self._target.wants(logged):
                    self._unfinished, self._skipped = logged.offset, None
                    yield logged
                elif self._unfinished:
                    self._skipped = logged.offset
                else:
                    # The next renewal saves it.
                    self.place.cursor, self.place.announced = logged.offset, None

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 3)
            await self._save()

    async def _save(self) -> None:
        """An outage of Redis is ridden out here, so that what has been sent is not sent again."""
        backoff = Backoff()
        async with self._saving:
            while True:
                try:
                    await self._hold(self.place)
                    return
                except RedisUnavailable as error:
                    self.problem = str(error)
                    await backoff.wait()

    async def _hold(self, place: Place | None) -> Place:
        began = monotonic()
        held = await self.store.hold(
            self._target.name, self._owner, int(LEASE_SECONDS * 1000), place
        )
        self.problem = None
        if held is None:
            raise _LeaseLost
        self._held_until, self._clock = began + LEASE_SECONDS, held[0] / 1000 - monotonic()
        return held[1]
