"""Compares the bridge's state with the runtime's, and appends what the event stream missed.

It appends only real asks and output, `request.expired` and `task.ended`. An invented idle or
busy could close a newer prompt; these name what they close, so a late one is harmless.
"""

import asyncio
import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from interrupt_bridge.errors import RedisUnavailable
from interrupt_bridge.lifecycle import records
from interrupt_bridge.lifecycle.records import Request, Session, Task, request_key
from interrupt_bridge.runtimes.base import Heard, Listed, Rejected, Runtime, RuntimeFailure
from interrupt_bridge.runtimes.outbox import Outbox
from interrupt_bridge.store import appended
from interrupt_bridge.store.mailbox import Fields
from interrupt_contracts.commands import Answer

log = logging.getLogger(__name__)

PERIOD_SECONDS = 15.0
RECENT_SECONDS = 300.0
IN_FLIGHT_SECONDS = 0.5
"""How long the runtime's own account of an ending gets, to arrive ahead of ours."""
STARTING_MS = 30_000


@dataclass(frozen=True)
class OpenTask:
    task: Task
    root: Session
    waiting: list[str]


class Reconciler:
    def __init__(self, runtime: Runtime, outbox: Outbox, canceling: Collection[str]) -> None:
        self._runtime = runtime
        self._outbox = outbox
        self._mailbox = outbox.mailbox
        self._name = outbox.runtime
        self._canceling = canceling
        self._asked: set[str] = set()
        self._recent: dict[str, float] = {}
        self._due = asyncio.Event()

    def notice(self, heard: Heard) -> None:
        if heard.asks:
            self._asked.add(heard.asks)
        if heard.directory and (heard.asks or heard.closes):
            self._recent[heard.directory] = monotonic()
        if heard.recheck:
            self._due.set()

    async def run(self) -> None:
        covered, last = -1, 0.0
        while True:
            try:
                outages = self._outbox.outages
                due = self._due.is_set() or monotonic() - last > PERIOD_SECONDS
                if due or covered != outages or await self._any_expired():
                    self._due.clear()
                    await self._reconcile(everywhere=covered != outages)
                    covered, last = outages, monotonic()
            except (RedisUnavailable, RuntimeFailure) as error:
                log.warning("could not reconcile", extra={"cause": str(error)})
                await asyncio.sleep(2)
                self._due.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._due.wait()
                    await asyncio.sleep(IN_FLIGHT_SECONDS)

    async def _any_expired(self) -> bool:
        requests = await self._requests(list(self._asked))
        closed = {name: r for name, r in requests.items() if r and r.phase == "closed"}
        self._asked.difference_update(closed)
        return any(map(_expired, closed.values()))

    async def _reconcile(self, *, everywhere: bool) -> None:
        # The bridge first: what it shows as open had begun before the runtime is asked.
        await self._outbox.applied()
        now, tasks = await self._mailbox.now(), await self._open_tasks()
        self._recent = {
            d: at for d, at in self._recent.items() if monotonic() - at < RECENT_SECONDS
        }
        directories = {each.root.directory for each in tasks} | set(self._recent)
        if everywhere:
            directories |= await self._runtime.directories()
        listed, running, unreadable = await self._survey(directories)
        await self._tend(list(listed.values()), running)

        endings: list[Heard | Fields] = []
        for each in tasks:
            if each.task.id not in self._canceling and each.root.directory not in unreadable:
                with suppress(Rejected):  # The next pass asks again.
                    endings += await self._endings(each, listed, running, now, everywhere)
        if endings:
            await asyncio.sleep(IN_FLIGHT_SECONDS)
        for ending in endings:
            if isinstance(ending, Heard):
                self._outbox.hear(ending)
            else:
                self._outbox.put(ending)

    async def _survey(
        self, directories: set[str | None]
    ) -> tuple[dict[str, Listed], set[str], set[str | None]]:
        """What waits and what runs, and the directories of which that is unknown."""
        listed: dict[str, Listed] = {}
        running: set[str] = set()
        unreadable: set[str | None] = set()
        for directory in directories:
            try:
                listed |= {request.id: request for request in await self._runtime.listed(directory)}
                running.update(await self._runtime.running(directory))
            except Rejected as error:
                # One project with a broken configuration must not stop the others.
                about = {"directory": directory, "cause": str(error)}
                log.warning("could not reconcile a directory", extra=about)
                unreadable.add(directory)
        return listed, running, unreadable

    async def _tend(self, listed: list[Listed], running: set[str]) -> None:
        """Publish the asks that were missed, and dismiss requests that nobody may answer."""
        known = await self._requests([request.id for request in listed])
        for request in listed:
            record = known[request.id]
            # A rejection takes the session's other permissions with it, so a leftover waits
            # until the session rests.
            leftover = request.dismissible and request.session_id not in running
            if leftover or (_expired(record) and not request.stale):
                await self._runtime.answer(_rejection(request))
            elif not request.stale and (record is None or record.phase != "closed"):
                self._asked.add(request.id)
                if record is None or record.phase == "early":
                    for heard in await self._runtime.ancestry(request.session_id):
                        self._outbox.hear(heard)
                    self._outbox.hear(Heard(request.ask, request.directory))

    async def _endings(
        self, each: OpenTask, listed: dict[str, Listed], running: set[str], now: int, missed: bool
    ) -> list[Heard | Fields]:
        task = each.task
        over = [name for name in each.waiting if name not in listed or listed[name].stale]
        found: list[Heard | Fields] = [
            appended.request_expired(self._name, n, "canceled" if n in listed else "runtime_lost")
            for n in over
        ]
        active = len(over) < len(each.waiting) or running & {task.root, *each.root.busy}
        if active and not missed:
            return found
        turn = await self._runtime.turn(task.root)
        state, message = turn.state, turn.message
        if task.error and not task.saw_busy:
            # The runtime refused the prompt, so its latest turn is an earlier one.
            state, message = "failed", task.error
        elif task.starting and turn.began < task.state_at:
            # That is the turn before: the prompt has not arrived, so far.
            if active or now - task.state_at < STARTING_MS:
                return found
            state, message = "failed", appended.UNDELIVERED
        else:
            found += turn.output
        if not active:
            await self._runtime.tidy(task.root, task.id)
            ended = appended.task_ended(self._name, task.root, task.id, state, turn.reason, message)
            found.append(ended)
        return found

    async def _open_tasks(self) -> list[OpenTask]:
        mailbox, found = self._mailbox, []
        async for page in mailbox.pages(mailbox.keys.open):
            for task in await mailbox.records([records.task_key(task_id) for task_id in page]):
                if task and task.runtime == self._name and not task.ended:
                    root = await mailbox.record(records.session_key(task.runtime, task.root))
                    found.append(OpenTask(task, root, await mailbox.waiting(task)))
        return [each for each in found if each.root]

    async def _requests(self, ids: list[str]) -> dict[str, Request | None]:
        found = await self._mailbox.records([request_key(self._name, name) for name in ids])
        return dict(zip(ids, found, strict=True))


def _expired(request: Request | None) -> bool:
    return request is not None and request.phase == "closed" and request.resolution == "expired"


def _rejection(request: Listed) -> Answer:
    return Answer(
        request_id=request.id,
        type=request.type,
        session_id=request.session_id,
        directory=request.directory,
        reply="reject",
    )
