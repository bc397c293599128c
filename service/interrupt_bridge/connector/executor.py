"""Reads a runtime's commands and carries them out. Answers never wait behind messages."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from secrets import token_hex
from typing import Literal

from pydantic import ValidationError

from interrupt_bridge.agents.runtime import (
    Cancels,
    KnowsAway,
    NotSent,
    Rejected,
    RemembersAnswers,
    Runtime,
    RuntimeFailure,
    Steers,
    TakesMessages,
)
from interrupt_bridge.connector.appender import Appender
from interrupt_bridge.connector.delivery import MARGIN_MS, Delivery
from interrupt_bridge.errors import RedisUnavailable
from interrupt_bridge.events import builders as build
from interrupt_bridge.jobs import stop_surely, until_done, until_redis_answers
from interrupt_bridge.lifecycle.claims import HOLD_MS
from interrupt_bridge.lifecycle.records import Submission, Task, task_key
from interrupt_bridge.lifecycle.states import TaskStage
from interrupt_bridge.store.connection import NotPermitted
from interrupt_bridge.store.keys import position
from interrupt_contracts.commands import (
    Answer,
    AnyCommand,
    AwayChanged,
    Cancel,
    Command,
    Prompt,
    Steer,
)

log = logging.getLogger(__name__)

AT_ONCE = {"answer": 64, "cancel": 64, "prompt": 4, "steer": 1, "away": 1}
"""How many commands of each kind run at once. A runtime that is busy starting turns is slow to take
an answer, so `prompt` gets few. A kind with 1 keeps its order."""
ABORT_SECONDS = 2.0
START_SECONDS = 30.0

Step = Callable[[], Awaitable[str]]
"""Carries out one command and returns the outcome."""


def commands_of(runtime: Runtime) -> list[str]:
    abilities = {"answer": Runtime, "prompt": TakesMessages, "cancel": Cancels}
    abilities |= {"steer": Steers, "away": KnowsAway}
    return [kind for kind, ability in abilities.items() if isinstance(runtime, ability)]


class Executor:
    def __init__(
        self, runtime: Runtime, appender: Appender, count: Callable[[str, str], None]
    ) -> None:
        self._runtime = runtime
        self._appender = appender
        self._store = appender.store
        self._name = appender.runtime
        self._count = count
        self._room = {kind: asyncio.Semaphore(most) for kind, most in AT_ONCE.items()}
        self.starting: set[str] = set()
        """Tasks that the bridge may know, and the runtime not yet."""
        self.canceling: set[str] = set()
        self._reserved: dict[str, str] = {}
        """By session, the task that it has been given of late."""

    async def recover(self) -> None:
        """Learn what became of the answers that were under way when the last tenure ended.

        It comes before any event, since the end of a turn would expire a prompt that was answered.
        """
        if isinstance(self._runtime, RemembersAnswers):
            for entry, answer in await self._store.commands.answers(self._name):
                delivery = Delivery(entry, answer, self._runtime, self._appender, self.canceling)
                await delivery.recover(self._runtime)

    async def run(self) -> None:
        """A command stays queued until it is finished, so the next replica takes it up."""
        if isinstance(self._runtime, KnowsAway):
            await self._tell_away(self._runtime)
        after, running = "0", set[asyncio.Task[None]]()
        async with asyncio.TaskGroup() as group:
            try:
                while True:
                    read = partial(self._store.commands.read, self._name, after)
                    for after, text in await until_redis_answers(read):
                        task = group.create_task(self._carry_out(after, text))
                        running.add(task)
                        task.add_done_callback(running.discard)
            finally:
                # The group would cancel each only once, and redis-py can swallow that.
                await stop_surely(*running)

    async def _carry_out(self, entry: str, text: bytes) -> None:
        kind, outcome = "unknown", "invalid"
        with suppress(ValidationError):
            command = Command.model_validate_json(text).root
            if job := self._job_for(entry, command):
                async with self._room[command.kind]:
                    kind, outcome = command.kind, await job()
        if (kind, outcome) == ("answer", "void"):
            self._appender.problems.note("deliver", "an answer could not be delivered in time")
        self._count(kind, outcome)
        level = logging.INFO if outcome == "done" else logging.WARNING
        log.log(level, "command", extra={"entry": entry, "kind": kind, "outcome": outcome})
        with suppress(RedisUnavailable):
            await self._store.commands.finish(self._name, entry)

    def _job_for(self, entry: str, command: AnyCommand) -> Step | None:
        match command, self._runtime:
            case Answer() as answer, runtime:
                return Delivery(entry, answer, runtime, self._appender, self.canceling).run
            case Prompt() as message, TakesMessages() as runtime:
                return partial(self._retry_until_void, entry, partial(self._send, runtime, message))
            case Cancel() as cancel, Cancels() as runtime:
                return partial(
                    self._retry_until_void, entry, partial(self._cancel, runtime, cancel)
                )
            case Steer() as message, Steers() as runtime:
                return partial(self._steer, entry, runtime, message)
            case AwayChanged(), KnowsAway() as runtime:
                return partial(self._tell_away, runtime)
        return None

    async def _tell_away(self, runtime: KnowsAway) -> str:
        async def read() -> bool:
            with suppress(NotPermitted):  # Its Redis user may be limited to fewer keys.
                return bool((await self._store.away.since([self._name])).get(self._name))
            return False

        await runtime.set_away(await until_redis_answers(read))
        return "done"

    async def _steer(self, entry: str, runtime: Steers, message: Steer) -> str:
        def report(delivery: Literal["sent", "failed"], problem: str | None = None) -> None:
            event = build.message_delivery(
                message.session_id, message.message_id, delivery, problem
            )
            self._appender.put(replace(event, task_id=message.task_id))

        now = await until_redis_answers(self._store.now)
        task = await until_redis_answers(partial(self._store.record, task_key(message.task_id)))
        # Taken off the queue first, so that a crash can lose the message, and never repeat it.
        is_ours = await until_redis_answers(partial(self._store.commands.finish, self._name, entry))
        if not is_ours:
            return "refused"
        if now > position(entry)[0] + HOLD_MS or not task or task.ended:
            report(
                "failed", "The turn was over, or a minute had passed, before the message arrived"
            )
            return "void"
        report("sent")
        try:
            await asyncio.wait_for(runtime.steer(message), START_SECONDS)
        except (NotSent, Rejected) as error:
            report("failed", str(error))
            return "failed"
        except (RuntimeFailure, TimeoutError):
            return "failed"  # It may have arrived, so it stays `sent`.
        return "done"

    async def _retry_until_void(self, entry: str, step: Step) -> str:
        """Try the step again after each error, until the command is void."""

        async def in_time() -> str:
            left_ms = position(entry)[0] + HOLD_MS - MARGIN_MS - await self._store.now()
            if left_ms > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(left_ms, HOLD_MS) / 1000):
                        return await step()
            return "void"

        return await until_done(in_time)

    async def _send(self, runtime: TakesMessages, message: Prompt) -> str:
        name, store, task_id = self._name, self._store, message.task_id
        bound = (
            await store.submissions.bound_session(name, message.context_id) or message.session_id
        )
        if message.same_session and bound != message.session_id:
            bound = message.session_id
        elif directory := await store.submissions.bound_directory(name, message.context_id):
            message.directory = directory  # An agent that resumes a session must be told it again.
        try:
            session = await runtime.session_for(message, bound)
            await self._reserve(session, task_id)
        except RuntimeFailure as error:
            task = Submission(0, task_id, name, message.context_id)
            failed = build.never_started(task, "failed", "undelivered", str(error))
            await store.submissions.take(task_id, failed)
            return "failed"
        await store.submissions.bind(name, message.context_id, session, message.directory)
        started = build.task_started(session, task_id, message.context_id)
        await self._appender.flush()
        with _member_of(self.starting, task_id):
            # Taken first, so that a crash can lose the message and fail its task, never repeat it.
            if not await self._take(task_id, self._appender.lease.fields(started)):
                return "refused"
            try:
                await runtime.send(session, message)
            except RuntimeFailure as error:
                await self._tidy(session, task_id)
                why = "undelivered", str(error)
                self._appender.put(build.task_ended(session, task_id, "failed", *why))
                return "failed"
        return "done"

    async def _reserve(self, session_id: str, task_id: str) -> None:
        """Two contexts may name one session at once, before the runtime shows either's turn."""
        earlier = self._reserved.setdefault(session_id, task_id)
        if earlier != task_id:
            task = await self._store.record(task_key(earlier))
            if not (task and task.ended) or self._reserved.get(session_id, earlier) != earlier:
                raise RuntimeFailure("the session has just been given another message")
            self._reserved[session_id] = task_id

        def release() -> None:
            if self._reserved.get(session_id) == task_id:
                del self._reserved[session_id]

        asyncio.get_running_loop().call_later(START_SECONDS, release)

    async def _take(self, task_id: str, started: build.Fields) -> bool:
        """All tries share one name, since a try whose reply was lost may have taken the task."""
        attempt = token_hex(12)
        return await until_redis_answers(
            partial(self._store.submissions.take, task_id, [started], attempt)
        )

    async def _cancel(self, runtime: Cancels, cancel: Cancel) -> str:
        with _member_of(self.canceling, cancel.task_id):
            await self._appender.applied()
            # An abort that overtakes its message would stop nothing.
            task = await self._task(
                cancel.task_id, START_SECONDS, lambda t: t.stage != TaskStage.STARTING
            )
            if task is None or task.ended:
                return "refused"
            if await runtime.cancel(task.root):
                await self._task(task.id, ABORT_SECONDS, lambda _: False)
            await self._tidy(task.root, task.id)
            self._appender.put(build.task_ended(task.root, task.id, "canceled", "canceled"))
            return "done"

    async def _tidy(self, session_id: str, task_id: str) -> None:
        try:
            if isinstance(self._runtime, TakesMessages):
                await self._runtime.tidy(session_id, task_id)
        except RuntimeFailure as error:
            about = {"task": task_id, "cause": str(error)}
            log.warning("could not tidy up after a task", extra=about)

    async def _task(
        self, task_id: str, seconds: float, ready: Callable[[Task], bool]
    ) -> Task | None:
        """The task once it has ended or is ready, or as it is after so many seconds."""
        task: Task | None = None
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not (task and (task.ended or ready(task))):
                    await asyncio.sleep(0.02)
                    task = await self._store.record(task_key(task_id))
        return task


@contextmanager
def _member_of(tasks: set[str], task_id: str) -> Iterator[None]:
    tasks.add(task_id)
    try:
        yield
    finally:
        tasks.discard(task_id)
