"""Compares the bridge's state with the runtime's, and appends what the event stream missed.

It appends only real asks and output, `request.expired` and `task.ended`. An invented idle or
busy could close a newer prompt; these name what they close, so a late one is harmless.
"""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from interrupt_bridge import event_builders as build
from interrupt_bridge.errors import RedisUnavailable
from interrupt_bridge.event_builders import NewEvent
from interrupt_bridge.lifecycle.records import Request, Session, Task, session_key
from interrupt_bridge.lifecycle.states import Reason, RequestPhase, TaskStage
from interrupt_bridge.runtimes.appender import Appender
from interrupt_bridge.runtimes.base import (
    Listed,
    Rejected,
    Rereadable,
    RuntimeFailure,
    TakesMessages,
)
from interrupt_contracts.commands import Answer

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
    def __init__(self, runtime: Rereadable, appender: Appender, canceling: Collection[str]) -> None:
        self._runtime = runtime
        self._appender = appender
        self._mailbox = appender.mailbox
        self._troubles = appender.troubles
        self._name = appender.runtime
        self._canceling = canceling
        self._asked: set[str] = set()
        self._recent: dict[str, float] = {}
        self._due = asyncio.Event()

    def notice(self, event: NewEvent) -> None:
        if event.asks:
            self._asked.add(event.asks)
        if event.directory and (event.asks or event.closes):
            self._recent[event.directory] = monotonic()
        if event.recheck:
            self._due.set()

    async def run(self) -> None:
        covered, last = -1, 0.0
        while True:
            try:
                outages = self._appender.outages
                due = self._due.is_set() or monotonic() - last > PERIOD_SECONDS
                if due or covered != outages or await self._any_expired():
                    self._due.clear()
                    await self._reconcile(everywhere=covered != outages)
                    covered, last = outages, monotonic()
                    self._troubles.clear("reconcile")
            except (RedisUnavailable, RuntimeFailure) as error:
                self._troubles.note("reconcile", str(error))
                await asyncio.sleep(2)
                self._due.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._due.wait()
                    await asyncio.sleep(IN_FLIGHT_SECONDS)

    async def _any_expired(self) -> bool:
        requests = await self._mailbox.requests(self._name, self._asked)
        closed = {name: r for name, r in requests.items() if r and r.phase == RequestPhase.CLOSED}
        self._asked.difference_update(closed)
        return any(request.expired for request in closed.values())

    async def _reconcile(self, *, everywhere: bool) -> None:
        # The bridge first: what it shows as open had begun before the runtime is asked.
        await self._appender.applied()
        now, tasks = await self._mailbox.now(), await self._open_tasks()
        self._recent = {
            d: at for d, at in self._recent.items() if monotonic() - at < RECENT_SECONDS
        }
        directories = {each.root.directory for each in tasks} | set(self._recent)
        directories.update(filter(None, self._troubles.places("reconcile")))
        if everywhere:
            directories |= await self._runtime.directories()
        listed, running, unreadable = await self._survey(directories)
        await self._tend(list(listed.values()), running)

        endings: list[NewEvent] = []
        for each in tasks:
            if each.task.id not in self._canceling and each.root.directory not in unreadable:
                with suppress(Rejected):  # The next pass asks again.
                    endings += await self._endings(each, listed, running, now, everywhere)
        if endings:
            await asyncio.sleep(IN_FLIGHT_SECONDS)
        for ending in endings:
            self._appender.put(ending)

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
                self._troubles.clear("reconcile", directory or ".")
            except Rejected as error:
                # One project with a broken configuration must not stop the others.
                self._troubles.note("reconcile", str(error), directory or ".")
                unreadable.add(directory)
        return listed, running, unreadable

    async def _tend(self, listed: list[Listed], running: set[str]) -> None:
        """Publish the asks that were missed, and dismiss requests that nobody may answer."""
        known = await self._mailbox.requests(self._name, (request.id for request in listed))
        for request in listed:
            record = known[request.id]
            # A rejection takes the session's other permissions with it, so a leftover waits
            # until the session rests.
            leftover = request.dismissible and request.session_id not in running
            if leftover or (not request.stale and await self._is_ours_to_reject(request, record)):
                await self._runtime.answer(_rejection(request))
            elif not request.stale and (record is None or record.phase != RequestPhase.CLOSED):
                self._asked.add(request.id)
                if record is None or record.phase == RequestPhase.EARLY:
                    for event in await self._runtime.missed_ask(request):
                        self._appender.put(event)

    async def _is_ours_to_reject(self, request: Listed, record: Request | None) -> bool:
        # `runtime_lost` was a guess, and the request is alive: it stays on its own screen.
        if not record or not record.expired or record.detail == Reason.RUNTIME_LOST:
            return False
        # A deadline's rejection comes as a command, unless a worker of the first release set it.
        return not await self._mailbox.is_owed(self._name, request.id)

    async def _endings(
        self, each: OpenTask, listed: dict[str, Listed], running: set[str], now: int, missed: bool
    ) -> list[NewEvent]:
        task = each.task
        over = [name for name in each.waiting if name not in listed or listed[name].stale]
        found: list[NewEvent] = [
            build.request_expired(n, Reason.CANCELED if n in listed else Reason.RUNTIME_LOST)
            for n in over
        ]
        active = len(over) < len(each.waiting) or running & {task.root, *each.root.busy}
        if active and not missed:
            return found
        turn = await self._runtime.latest_turn(task.root)
        state, message = turn.state, turn.message
        if task.error and task.stage != TaskStage.RUNNING:
            # The runtime refused the prompt, so its latest turn is an earlier one.
            state, message = "failed", task.error
        elif task.stage == TaskStage.STARTING and turn.began < task.state_at:
            # That is the turn before: the prompt has not arrived, so far.
            if active or now - task.state_at < STARTING_MS:
                return found
            state, message = "failed", build.UNDELIVERED
        else:
            found += turn.output
        if not active:
            if isinstance(self._runtime, TakesMessages):
                await self._runtime.tidy(task.root, task.id)
            found.append(build.task_ended(task.root, task.id, state, turn.reason, message))
        return found

    async def _open_tasks(self) -> list[OpenTask]:
        mailbox, found = self._mailbox, []
        for task in await mailbox.open_tasks(self._name):
            if root := await mailbox.record(session_key(task.runtime, task.root)):
                found.append(OpenTask(task, root, await mailbox.waiting(task)))
        return found


def _rejection(request: Listed) -> Answer:
    return Answer(
        request_id=request.id,
        type=request.type,
        session_id=request.session_id,
        directory=request.directory,
        reply="reject",
    )
