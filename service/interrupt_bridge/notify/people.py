"""Tells a person of prompts that wait, tasks that end and runtimes that go offline."""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Protocol

from interrupt_bridge.errors import RedisUnavailable
from interrupt_bridge.jobs import run_together
from interrupt_bridge.notify import news
from interrupt_bridge.notify.absences import Absences
from interrupt_bridge.notify.backlog import Backlog
from interrupt_bridge.notify.follower import Follower, Logged, Target
from interrupt_bridge.notify.notice import Notice
from interrupt_bridge.notify.runtime_filter import RuntimeFilter
from interrupt_bridge.notify.wording import Wording
from interrupt_bridge.settings.services import NoticeOptions, NotifyOptions
from interrupt_bridge.store.keys import position, runtime_of
from interrupt_bridge.store.reader import Reader
from interrupt_bridge.timing import SWEEP_SECONDS

LOOK_SECONDS = 2 * SWEEP_SECONDS
"""Between two looks for offline runtimes. Those that one outage cuts off show within this time."""
KIND_OF_STATE = {"TASK_STATE_COMPLETED": "finished", "TASK_STATE_FAILED": "failed"}


class Service(Protocol):
    address: str | None
    """The URL of its server, if that is known without a secret."""

    async def send(self, notice: Notice) -> None: ...


Covers = Callable[[str], bool]
Compose = Callable[[Covers], Awaitable[Notice | None]]
"""The notice for someone who may know of these runtimes. None if that leaves nothing to tell."""


class Audience(Target):
    """Decides what is told, and when. A subclass knows who hears it, and how."""

    def __init__(self, name: str, wording: Wording, options: NoticeOptions) -> None:
        self.name, self.wording = name, wording
        self.runtimes = RuntimeFilter(options.notify_runtime)
        self.kinds: Collection[str] = options.notify_on
        """The kinds of notice in `--notify-on`. Empty stands for all kinds."""
        self.after, self.remind_every = options.notify_after, options.remind_every

    @abstractmethod
    async def tell(self, follower: Follower, compose: Compose) -> bool:
        """One attempt, as `Follower.persist` takes it."""

    def hears_of(self, kind: str) -> bool:
        return not self.kinds or kind in self.kinds

    def wants(self, logged: Logged) -> bool:
        state = logged.update["status"]["state"] if logged.is_status else ""
        kind = "asked" if logged.interrupt.get("phase") == "asked" else KIND_OF_STATE.get(state)
        return kind is not None and self.hears_of(kind) and self.runtimes.covers(logged.runtime)

    async def serve(self, follower: Follower, updates: AsyncGenerator[Logged, None]) -> None:
        announcer = _Announcer(self, follower)
        reminders = [announcer.remind()] if self.remind_every else []
        await run_together(announcer.read(updates), announcer.announce(), *reminders)

    def compose_waiting(
        self, store: Reader, fields: Sequence[str], *, reminder: bool = False
    ) -> Compose:
        async def compose(covers: Covers) -> Notice | None:
            covered = [field for field in fields if covers(runtime_of(field))]
            first, count = await news.still_waiting(store, covered)
            return self.wording.waiting(first, count, reminder=reminder) if count else None

        return compose


class Person(Audience):
    """Someone behind a `--notify-url`."""

    def __init__(self, name: str, service: Service, options: NotifyOptions) -> None:
        details = options.notify_details and not options.notify_private
        wording = Wording(options.public_url, private=options.notify_private, details=details)
        super().__init__(name, wording, options)
        self.service = service

    async def tell(self, follower: Follower, compose: Compose) -> bool:
        if notice := await compose(self.runtimes.covers):
            await self.service.send(notice)
        return notice is not None

    async def test(self) -> None:
        await self.service.send(self.wording.test())


async def announced(follower: Follower) -> list[tuple[str, str]]:
    """The offset and the field of each prompt that still waits, and whose notice has been due."""
    place = follower.place
    marks = place.announced or place.cursor or "0-0", place.told.get("asked", "0-0")
    told = max(map(position, marks))
    return [each for each in await follower.waiting() if position(each[0]) <= told]


class _Announcer:
    """One stream's notices to one audience. Each attempt looks again at what is still true."""

    def __init__(self, audience: Audience, follower: Follower) -> None:
        self._audience, self._follower, self._store = audience, follower, follower.store
        self._backlog = Backlog(follower, audience.after)
        self._absences = Absences(follower, audience.runtimes)
        self._turn = asyncio.Lock()

    async def read(self, updates: AsyncGenerator[Logged, None]) -> None:
        async for logged in updates:
            await self._backlog.add(logged)

    async def announce(self) -> None:
        backlog, persist, next_look = self._backlog, self._follower.persist, 0.0
        while True:
            backlog.begun.clear()
            async with self._turn:
                endings_ready = backlog.endings.ready_at() <= monotonic()
                if next_look <= monotonic() or endings_ready:
                    await self._look_for_absences()
                    next_look = monotonic() + LOOK_SECONDS
                if endings_ready:
                    await persist(self._send_endings, partial(backlog.note_told, backlog.endings))
                if backlog.prompts.ready_at() <= monotonic():
                    await persist(self._send_prompts, partial(backlog.note_told, backlog.prompts))
            wake = min(next_look, backlog.endings.ready_at(), backlog.prompts.ready_at())
            with suppress(TimeoutError):
                await asyncio.wait_for(backlog.begun.wait(), max(wake - monotonic(), 0.01))

    async def remind(self) -> None:
        follower, place, every = self._follower, self._follower.place, self._audience.remind_every
        reminded, asked = follower.on_our_clock(place.reminded / 1000), dict[str, float]()
        while True:
            await asyncio.sleep(max(reminded + every - monotonic(), min(every / 4, 5)))
            with suppress(RedisUnavailable):
                asked = {
                    field: asked.get(field, follower.on_our_clock(position(offset)[0] / 1000))
                    for offset, field in await announced(follower)
                }
            if any(at + self._audience.after + every <= monotonic() for at in asked.values()):
                async with self._turn:
                    await follower.persist(partial(self._send_waiting, list(asked), reminder=True))
                reminded, place.reminded = monotonic(), int(follower.now() * 1000)

    async def _look_for_absences(self) -> None:
        with suppress(RedisUnavailable):
            if self._audience.hears_of("offline") and await self._absences.untold():
                await asyncio.sleep(LOOK_SECONDS)
                await self._follower.persist(self._send_absences, self._absences.note_told)

    async def _send_absences(self) -> bool:
        absent = await self._absences.untold()

        async def compose(covers: Covers) -> Notice | None:
            covered = {name: left for name, left in absent.items() if covers(name)}
            return self._audience.wording.offline(covered) if covered else None

        return await self._audience.tell(self._follower, compose)

    async def _send_endings(self) -> bool:
        audience, endings = self._audience, self._backlog.endings.take_due()
        if audience.hears_of("offline"):
            await self._absences.untold()  # One may have begun while the service was down.
            endings = [ending for ending in endings if not self._absences.explain(ending)]
        every_task = "finished" in audience.kinds
        endings = await news.worth_telling(self._store, endings, every_task=every_task)

        async def compose(covers: Covers) -> Notice | None:
            covered = [ending for ending in endings if covers(ending.runtime)]
            if audience.wording.details:
                await news.add_last_words(self._store, covered[: news.LISTED])
            return audience.wording.ended(covered) if covered else None

        return bool(endings) and await audience.tell(self._follower, compose)

    async def _send_prompts(self) -> bool:
        return await self._send_waiting(self._backlog.prompts.take_due(), reminder=False)

    async def _send_waiting(self, fields: Sequence[str], *, reminder: bool) -> bool:
        compose = self._audience.compose_waiting(self._store, fields, reminder=reminder)
        return await self._audience.tell(self._follower, compose)
