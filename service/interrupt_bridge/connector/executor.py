"""Reads a runtime's commands and carries them out. Answers never wait behind messages."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from secrets import token_hex

from pydantic import ValidationError

from interrupt_bridge import event_builders as build
from interrupt_bridge.errors import BridgeError, RedisUnavailable
from interrupt_bridge.jobs import Backoff, until_redis_answers
from interrupt_bridge.lifecycle.records import Submission, Task, task_key
from interrupt_bridge.lifecycle.states import TaskStage
from interrupt_bridge.runtimes.appender import Appender
from interrupt_bridge.runtimes.base import Cancels, Runtime, RuntimeFailure, TakesMessages
from interrupt_bridge.runtimes.delivery import Delivery
from interrupt_bridge.store.keys import CLAIM_MS, position
from interrupt_contracts.commands import Answer, Cancel, Command, Prompt

log = logging.getLogger(__name__)

AT_ONCE = {"answer": 64, "cancel": 64, "prompt": 4}
"""Few messages, since a runtime that is busy starting turns is slow to take an answer."""
MARGIN_MS = 5000
"""A command is given up this long before its claim is void, so that the two cannot overlap."""
ABORT_SECONDS = 2.0
START_SECONDS = 30.0

Step = Callable[[], Awaitable[str]]
"""Carries out one command and returns the outcome. After an error, it is called again."""


def commands_of(runtime: Runtime) -> list[str]:
    abilities = {"answer": Runtime, "prompt": TakesMessages, "cancel": Cancels}
    return [kind for kind, ability in abilities.items() if isinstance(runtime, ability)]


class Executor:
    def __init__(
        self, runtime: Runtime, appender: Appender, count: Callable[[str, str], None]
    ) -> None:
        self._runtime = runtime
        self._appender = appender
        self._mailbox = appender.mailbox
        self._name = appender.runtime
        self._count = count
        self._room = {kind: asyncio.Semaphore(most) for kind, most in AT_ONCE.items()}
        self.starting: set[str] = set()
        """Tasks that the bridge may know, and the runtime not yet."""
        self.canceling: set[str] = set()
        self._reserved: dict[str, str] = {}
        """By session, the task that it has been given of late."""

    async def run(self) -> None:
        """A command stays queued until it is finished, so the next replica takes it up."""
        after = "0"
        async with asyncio.TaskGroup() as group:
            while True:
                read = partial(self._mailbox.commands, self._name, after)
                for after, text in await until_redis_answers(read):
                    group.create_task(self._see_through(after, text))

    async def _see_through(self, entry: str, text: bytes) -> None:
        kind, outcome = "unknown", "invalid"
        with suppress(ValidationError):
            command = Command.model_validate_json(text).root
            if step := self._step_for(command):
                async with self._room[command.kind]:
                    kind, outcome = command.kind, await self._persist(entry, step)
        if (kind, outcome) == ("answer", "void"):
            self._appender.troubles.note("deliver", "an answer could not be delivered in time")
        self._count(kind, outcome)
        level = logging.INFO if outcome == "done" else logging.WARNING
        log.log(level, "command", extra={"entry": entry, "kind": kind, "outcome": outcome})
        with suppress(RedisUnavailable):
            await self._mailbox.finish(self._name, entry)

    def _step_for(self, command: Answer | Prompt | Cancel) -> Step | None:
        match command, self._runtime:
            case Answer() as answer, runtime:
                return Delivery(answer, runtime, self._appender, self.canceling).run
            case Prompt() as message, TakesMessages() as runtime:
                return partial(self._send, runtime, message)
            case Cancel() as cancel, Cancels() as runtime:
                return partial(self._cancel, runtime, cancel)
        return None

    async def _persist(self, entry: str, step: Step) -> str:
        backoff = Backoff()
        while True:
            try:
                left_ms = position(entry)[0] + CLAIM_MS - MARGIN_MS - await self._mailbox.now()
                if left_ms <= 0:
                    return "void"
                async with asyncio.timeout(left_ms / 1000):
                    return await step()
            except TimeoutError:
                return "void"
            except BridgeError as error:
                about = {"entry": entry, "cause": str(error)}
                log.warning("a command will be retried", extra=about)
                await backoff.wait()

    async def _send(self, runtime: TakesMessages, message: Prompt) -> str:
        name, mailbox, task_id = self._name, self._mailbox, message.task_id
        bound = await mailbox.bound_session(name, message.context_id) or message.session_id
        if message.same_session and bound != message.session_id:
            bound = message.session_id
        elif directory := await mailbox.bound_directory(name, message.context_id):
            message.directory = directory  # An agent that resumes a session must be told it again.
        try:
            session = await runtime.session_for(message, bound)
            await self._reserve(session, task_id)
        except RuntimeFailure as error:
            task = Submission(0, task_id, name, message.context_id)
            failed = build.never_started(task, "failed", "undelivered", str(error))
            await mailbox.take(task_id, failed)
            return "failed"
        await mailbox.bind(name, message.context_id, session, message.directory)
        started = build.task_started(session, task_id, message.context_id)
        await self._appender.flush()
        with _among(self.starting, task_id):
            # Taken first, so that a crash can lose the message and fail its task, never repeat it.
            provider = self._appender.lease.holder.provider
            if not await self._take(task_id, started.fields(name, provider)):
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
            task = await self._mailbox.record(task_key(earlier))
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
        return await until_redis_answers(partial(self._mailbox.take, task_id, [started], attempt))

    async def _cancel(self, runtime: Cancels, cancel: Cancel) -> str:
        with _among(self.canceling, cancel.task_id):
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
                    task = await self._mailbox.record(task_key(task_id))
        return task


@contextmanager
def _among(tasks: set[str], task_id: str) -> Iterator[None]:
    tasks.add(task_id)
    try:
        yield
    finally:
        tasks.discard(task_id)
