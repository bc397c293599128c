"""Compares the bridge's state with the runtime's, and appends what the event stream missed.

It appends only real asks, replies and output, `request.expired` and `task.ended`. An invented
idle or busy could close a newer prompt; these name what they close, so a late one is harmless.
"""

import asyncio
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any

from interrupt_bridge.agents.runtime import (
    Listed,
    Recalls,
    Rejected,
    Rereadable,
    RuntimeFailure,
    TakesMessages,
)
from interrupt_bridge.connector.answer_check import shown_details
from interrupt_bridge.connector.appender import Appender
from interrupt_bridge.connector.reconcile import Reconciler
from interrupt_bridge.errors import RedisUnavailable
from interrupt_bridge.events import builders as build
from interrupt_bridge.events.builders import NewEvent
from interrupt_bridge.jobs import stop
from interrupt_bridge.lifecycle.records import Request, Session, Task, request_key, session_key
from interrupt_bridge.lifecycle.states import Reason, RequestPhase, TaskStage
from interrupt_contracts.commands import Answer

PERIOD_SECONDS = 15.0
RECENT_SECONDS = 300.0
IN_FLIGHT_SECONDS = 0.5
"""How long the runtime's own account of an ending gets, to arrive ahead of ours."""
STARTING_MS = 30_000
RETRY_SECONDS = 2.0
AT_ONCE = 4
"""Directories read at once. A first read loads the project, and answers must still get through."""
FILES_CHANGED = (
    "A file changed while this request waited, so the bridge did not let it run. Nobody has"
    " objected to it: read the file again, and then ask again."
)


@dataclass(frozen=True)
class OpenTask:
    task: Task
    root: Session
    waiting: list[str]
    directories: set[str | None]
    """Where its sessions are. A subagent may work elsewhere than its root."""


@dataclass(frozen=True)
class Survey:
    """What waits and what runs in one directory."""

    listed: list[Listed]
    running: Collection[str]


class ServerReconciler(Reconciler):
    def __init__(self, runtime: Rereadable, appender: Appender, canceling: Collection[str]) -> None:
        self._runtime = runtime
        self._appender = appender
        self._store = appender.store
        self._problems = appender.problems
        self._name = appender.runtime
        self._canceling = canceling
        self._asked: set[str] = set()
        self._recent: dict[str, float] = {}
        self._from_before: dict[str, list[str]] = {}
        """By root session, the prompts that were pending before this connection."""
        self._overdue: dict[str, float] = {}
        """When each request was first seen to be listed after its deadline."""
        self._unread: set[str | None] = set()
        """Directories in which something may have been missed, until they can be read."""
        self._room = asyncio.Semaphore(AT_ONCE)
        self._room_for_tasks = asyncio.Semaphore(AT_ONCE)
        """Separate from `_room`, or a task would queue behind every directory."""
        self._failed = False
        """The runtime failed in this pass, in a way that may soon be over."""
        self._due = asyncio.Event()

    async def begin(self) -> None:
        self._from_before = {each.root.id: each.waiting for each in await self._open_tasks()}

    async def missed_before(self, event: NewEvent) -> list[NewEvent]:
        """The end of a turn would expire a prompt that was answered during the gap."""
        names = self._from_before.pop(event.session or "", []) if event.closes else []
        with suppress(RedisUnavailable, RuntimeFailure):
            return [fate for name in names if (fate := await self._fate(name, set())).resolves]
        return []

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
                    self._problems.clear("reconcile")
            except (RedisUnavailable, RuntimeFailure) as error:
                self._problems.note("reconcile", str(error))
                self._failed = True
            if self._failed:
                self._failed = False
                await asyncio.sleep(RETRY_SECONDS)
                self._due.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._due.wait()
                    await asyncio.sleep(IN_FLIGHT_SECONDS)

    async def _any_expired(self) -> bool:
        requests = await self._store.requests(self._name, self._asked)
        closed = {name: r for name, r in requests.items() if r and r.phase == RequestPhase.CLOSED}
        self._asked.difference_update(closed)
        return any(request.expired for request in closed.values())

    async def _reconcile(self, *, everywhere: bool) -> None:
        # The bridge first: what it shows as open had begun before the runtime is asked.
        await self._appender.applied()
        now, tasks = await self._store.now(), await self._open_tasks()
        oldest = monotonic() - RECENT_SECONDS
        self._recent = {directory: at for directory, at in self._recent.items() if at > oldest}
        self._overdue = {request: at for request, at in self._overdue.items() if at > oldest}
        unread, surveys = set(self._unread), dict[str | None, asyncio.Task[Survey | None]]()
        jobs: list[asyncio.Task[Any]] = []

        def read(directories: Iterable[str | None]) -> None:
            for directory in directories:
                if directory not in surveys:
                    surveys[directory] = asyncio.create_task(self._survey(directory))
                    jobs.append(surveys[directory])

        try:
            for each in tasks:
                read(each.directories)
                missed = everywhere or bool(unread & each.directories)
                its = [surveys[directory] for directory in each.directories]
                jobs.append(asyncio.create_task(self._settle(each, its, now, missed)))
            read([*reversed(self._recent), *unread])
            try:
                read(await self._runtime.directories() if everywhere else ())
            except RuntimeFailure:
                await asyncio.gather(*jobs)
                raise
            await asyncio.gather(*jobs)
        finally:
            await stop(*jobs)

    async def _survey(self, directory: str | None) -> Survey | None:
        """Read a directory, and publish its asks at once. None if it cannot be read."""
        try:
            async with self._room:
                listed = await self._runtime.listed(directory)
                running = await self._runtime.running(directory)
                await self._publish_or_dismiss(listed, running)
        except RuntimeFailure as error:
            # One project that is broken or slow must not stop the others.
            self._note_failure(directory, error)
            return None
        self._unread.discard(directory)
        self._problems.clear("reconcile", directory or ".")
        return Survey(listed, running)

    async def _settle(
        self,
        open_task: OpenTask,
        surveys: list[asyncio.Task[Survey | None]],
        now: int,
        missed: bool,
    ) -> None:
        """End what is over of a task, as soon as its own directories have been read."""
        listed: dict[str, Listed] = {}
        running: set[str] = set()
        for reading in surveys:
            if (survey := await reading) is None:
                return
            listed |= {request.id: request for request in survey.listed}
            running.update(survey.running)
        if open_task.task.id in self._canceling:
            return
        try:
            async with self._room_for_tasks:
                endings = await self._endings(open_task, listed, running, now, missed)
        except RuntimeFailure as error:
            self._note_failure(open_task.root.directory, error)
            return
        if endings:
            await asyncio.sleep(IN_FLIGHT_SECONDS)
        for ending in endings:
            self._appender.put(ending)

    def _note_failure(self, directory: str | None, error: RuntimeFailure) -> None:
        self._problems.note("reconcile", str(error), directory or ".")
        self._unread.add(directory)
        self._failed |= not isinstance(error, Rejected)

    async def _publish_or_dismiss(self, listed: list[Listed], running: Collection[str]) -> None:
        """Publish the asks that were missed, and dismiss requests that nobody may answer."""
        known = await self._store.requests(self._name, (request.id for request in listed))
        for request in listed:
            record = known[request.id]
            # A rejection takes the session's other permissions with it, so a leftover waits
            # until the session rests.
            leftover = request.dismissible and request.session_id not in running
            if leftover:
                await self._runtime.answer(_rejection(request))
            elif not request.stale and record and self._needs_rejection(request.id, record):
                why = FILES_CHANGED if record.detail == Reason.CHANGED else None
                await self._runtime.dismiss(_rejection(request, why))
            elif not request.stale and (record is None or record.phase != RequestPhase.CLOSED):
                self._asked.add(request.id)
                if record is None or record.phase == RequestPhase.EARLY:
                    for event in await self._runtime.missed_ask(request):
                        self._appender.put(event)

    def _needs_rejection(self, request_id: str, record: Request) -> bool:
        """A deadline's rejection comes as a command, perhaps with a message, so that goes first.

        The runtime may hold it back, and then loses it in a restart.
        """
        if record.passed_deadline:
            return monotonic() - self._overdue.setdefault(request_id, monotonic()) > PERIOD_SECONDS
        return record.expired and record.detail != Reason.RUNTIME_LOST  # That was only a guess.

    async def _endings(
        self,
        open_task: OpenTask,
        listed: dict[str, Listed],
        running: set[str],
        now: int,
        missed: bool,
    ) -> list[NewEvent]:
        task = open_task.task
        over = [name for name in open_task.waiting if name not in listed or listed[name].stale]
        events = [
            build.request_expired(name, Reason.CANCELED)
            if name in listed
            else await self._fate(name, running)
            for name in over
        ]
        active = len(over) < len(open_task.waiting) or running & {task.root, *open_task.root.busy}
        if active and not missed:
            return events
        turn = await self._runtime.latest_turn(task.root)
        state, message = turn.state, turn.message
        if task.error and task.stage != TaskStage.RUNNING:
            # The runtime refused the prompt, so its latest turn is an earlier one.
            state, message = "failed", task.error
        elif task.stage == TaskStage.STARTING and turn.began < task.state_at:
            # That is the turn before: the prompt has not arrived, so far.
            if active or now - task.state_at < STARTING_MS:
                return events
            state, message = "failed", build.UNDELIVERED
        else:
            events += turn.output
        if not active:
            if isinstance(self._runtime, TakesMessages):
                await self._runtime.tidy(task.root, task.id)
            events.append(build.task_ended(task.root, task.id, state, turn.reason, message))
        return events

    async def _fate(self, request_id: str, running: set[str]) -> NewEvent:
        """What became of a pending request that the runtime no longer lists."""
        record, reply = await self._store.record(request_key(self._name, request_id)), None
        details = await shown_details(self._appender, request_id)
        if isinstance(self._runtime, Recalls) and record and record.session and details is not None:
            with suppress(Rejected):
                reply = await self._runtime.resolution(
                    request_id, record.session, details, busy=record.session in running
                )
        return reply or build.request_expired(request_id, Reason.RUNTIME_LOST)

    async def _open_tasks(self) -> list[OpenTask]:
        store, tasks = self._store, []
        for task in await store.open_tasks(self._name):
            if root := await store.record(session_key(task.runtime, task.root)):
                waiting = await store.waiting(task)
                tasks.append(
                    OpenTask(task, root, waiting, await self._directories_of(root, waiting))
                )
        return tasks

    async def _directories_of(self, root: Session, waiting: list[str]) -> set[str | None]:
        requests = await self._store.requests(self._name, waiting)
        askers = {request.session for request in requests.values() if request and request.session}
        keys = [session_key(self._name, name) for name in {*askers, *root.busy} - {root.id}]
        others = await self._store.records(keys)
        return {root.directory, *(each.directory for each in others if each and each.directory)}


def _rejection(request: Listed, message: str | None = None) -> Answer:
    return Answer(
        request_id=request.id,
        type=request.type,
        session_id=request.session_id,
        directory=request.directory,
        reply="reject",
        message=message,
    )
