"""Carries out commands. Above all, it lets no approval through for a prompt that is over."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from pydantic import ValidationError

from interrupt_bridge.errors import BridgeError, RedisUnavailable
from interrupt_bridge.jobs import Backoff
from interrupt_bridge.lifecycle.records import Submission, Task, request_key, task_key
from interrupt_bridge.runtimes.base import Listed, Runtime, RuntimeFailure
from interrupt_bridge.runtimes.outbox import Outbox
from interrupt_bridge.store import appended
from interrupt_bridge.store.keys import position
from interrupt_bridge.store.writer import CLAIM_MS
from interrupt_contracts.commands import Answer, Cancel, Command, Prompt

log = logging.getLogger(__name__)

AT_ONCE = 64
MARGIN_MS = 5000
"""A command is given up this long before its claim is void, so that the two cannot overlap."""
ABORT_SECONDS = 2.0
START_SECONDS = 30.0


class Executor:
    def __init__(self, runtime: Runtime, outbox: Outbox, count: Callable[[str, str], None]) -> None:
        self._runtime = runtime
        self._outbox = outbox
        self._mailbox = outbox.mailbox
        self._name = outbox.runtime
        self._count = count
        self.canceling: set[str] = set()

    async def run(self) -> None:
        """A command stays queued until it is finished, so the next replica takes it up."""
        after, backoff, room = "0", Backoff(), asyncio.Semaphore(AT_ONCE)
        async with asyncio.TaskGroup() as group:
            while True:
                try:
                    commands = await self._mailbox.commands(self._name, after)
                except RedisUnavailable:
                    await backoff.wait()
                    continue
                backoff.reset()
                for after, text in commands:
                    await room.acquire()
                    task = group.create_task(self._see_through(after, text))
                    task.add_done_callback(lambda _: room.release())

    async def _see_through(self, entry: str, text: bytes) -> None:
        kind, outcome = "unknown", "invalid"
        with suppress(ValidationError):
            command = Command.model_validate_json(text).root
            if command.kind in self._outbox.holder.commands:
                kind, outcome = command.kind, await self._persist(entry, command)
        self._count(kind, outcome)
        level = logging.INFO if outcome == "done" else logging.WARNING
        log.log(level, "command", extra={"entry": entry, "kind": kind, "outcome": outcome})
        with suppress(RedisUnavailable):
            await self._mailbox.finish(self._name, entry)

    async def _persist(self, entry: str, command: Answer | Prompt | Cancel) -> str:
        backoff = Backoff()
        while True:
            try:
                left_ms = position(entry)[0] + CLAIM_MS - MARGIN_MS - await self._mailbox.now()
                if left_ms <= 0:
                    return "void"
                async with asyncio.timeout(left_ms / 1000):
                    match command:
                        case Answer():
                            return await self._answer(command)
                        case Prompt():
                            return await self._prompt(command)
                        case Cancel():
                            return await self._cancel(command)
            except TimeoutError:
                return "void"
            except BridgeError as error:
                log.warning(
                    "a command will be retried", extra={"entry": entry, "cause": str(error)}
                )
                await backoff.wait()

    async def _answer(self, answer: Answer) -> str:
        mark = partial(self._mailbox.mark, self._name, answer.request_id)
        closings = self._outbox.closings
        # The runtime is asked too, since it may have sent an abort that has yet to arrive.
        listed = await self._runtime.listed(answer.directory, answer.session_id)
        maybe_sent = marked = False
        while allowed := await self._allowed(answer, listed):
            async with self._outbox.order:
                if not marked:
                    maybe_sent, marked = await mark("sent"), True
                if closings == self._outbox.closings:
                    if not await self._runtime.answer(allowed):
                        break
                    # Ahead of the runtime's own event, which does not know who answered.
                    resolved = appended.answered(self._name, allowed)
                    self._outbox.put(resolved, closes=False, first=True)
                    return "done"
            closings = self._outbox.closings
        await mark("unsent" if marked and not maybe_sent else "gone")
        return "refused"

    async def _allowed(self, answer: Answer, listed: list[Listed]) -> Answer | None:
        """The answer as it may be delivered, once the worker has applied all that was heard."""
        alike = {each.id: each for each in listed if each.type == answer.type}
        if answer.request_id not in alike or alike[answer.request_id].stale:
            return None
        await self._outbox.applied()
        found = await self._mailbox.records([request_key(self._name, name) for name in alike])
        request = dict(zip(alike, found, strict=True))[answer.request_id]
        if not request or request.phase != "pending" or request.task in self.canceling:
            return None
        stale = any(each.stale for each in alike.values())
        if answer.reply == "always" and (
            stale or any(r and r.resolution == "expired" for r in found)
        ):
            # `always` would also approve the session's requests that are over.
            return answer.model_copy(update={"reply": "once"})
        return answer

    async def _prompt(self, prompt: Prompt) -> str:
        name, mailbox = self._name, self._mailbox
        bound = await mailbox.bound_session(name, prompt.context_id) or prompt.session_id
        try:
            session = await self._runtime.session_for(prompt, bound)
        except RuntimeFailure as error:
            task = Submission(0, prompt.task_id, name, prompt.context_id)
            failed = appended.never_started(task, "failed", "undelivered", str(error))
            await mailbox.take(task.id, failed)
            return "failed"
        await mailbox.bind(name, prompt.context_id, session)
        started = appended.task_started(name, session, prompt.task_id, prompt.context_id)
        started["provider"] = self._outbox.holder.provider
        await self._outbox.flush()
        # Taken first, so that a crash can lose the prompt and fail its task, but never repeat it.
        if not await mailbox.take(prompt.task_id, [started]):
            return "refused"
        try:
            await self._runtime.prompt(session, prompt)
        except RuntimeFailure as error:
            await self._tidy(session, prompt.task_id)
            why = "undelivered", str(error)
            self._outbox.put(appended.task_ended(name, session, prompt.task_id, "failed", *why))
            return "failed"
        return "done"

    async def _cancel(self, cancel: Cancel) -> str:
        self.canceling.add(cancel.task_id)
        try:
            await self._outbox.applied()
            # An abort that overtakes its prompt would stop nothing.
            task = await self._task(cancel.task_id, START_SECONDS, lambda t: not t.starting)
            if task is None or task.ended:
                return "refused"
            if await self._runtime.cancel(task.root):
                await self._task(task.id, ABORT_SECONDS, lambda _: False)
            await self._tidy(task.root, task.id)
            ended = appended.task_ended(self._name, task.root, task.id, "canceled", "canceled")
            self._outbox.put(ended)
            return "done"
        finally:
            self.canceling.discard(cancel.task_id)

    async def _tidy(self, session_id: str, task_id: str) -> None:
        try:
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
