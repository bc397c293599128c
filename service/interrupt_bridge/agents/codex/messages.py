"""The connector with --take-messages: a message begins a thread, continues one, or steers it."""

import asyncio
from contextlib import suppress
from pathlib import Path

from interrupt_bridge.agents.codex import loading
from interrupt_bridge.agents.codex.conversations import ThreadConversation, as_input
from interrupt_bridge.agents.codex.runtime import Codex
from interrupt_bridge.agents.codex.threads import Threads
from interrupt_bridge.agents.kit.json_fields import Json, member, text
from interrupt_bridge.agents.runtime import (
    Declaration,
    NotSent,
    Rejected,
    RuntimeFailure,
    Steers,
    TakesMessages,
)
from interrupt_bridge.jobs import polls
from interrupt_contracts.commands import Prompt, Steer

CLOSED = "Codex is not running on its machine. Start `codex` there."
JOIN_SECONDS = 5.0


class CodexWithMessages(Codex, TakesMessages, Steers):
    def __init__(self, home: Path) -> None:
        super().__init__(home)
        self._directory = str(Path.cwd())
        self._addressed: dict[str, ThreadConversation] = {}
        """Keeps the conversations that were sent a message alive, until their turns are heard."""

    async def declare(self) -> Declaration:
        return Declaration(
            self.provider,
            directory=self._directory,
            prompt_fields=["same_session"],
            continues_anywhere=True,
            refusal=None if self._threads else CLOSED,
        )

    async def session_for(self, message: Prompt, session_id: str | None) -> str:
        threads = self._joined()
        try:
            thread = await _read(threads, session_id) if session_id else None
        except Rejected:
            if message.same_session:
                raise
            thread = None
        if thread is None:
            return await loading.begin(self._home, message.directory or self._directory)
        if text(member(thread, "status"), "type") == "active":
            raise Rejected("the thread has just begun another turn")
        await loading.make_ready(self._home, thread)
        return text(thread, "id")

    async def send(self, session_id: str, message: Prompt) -> None:
        threads = self._joined()
        conversation = await threads.conversation_of(await _read(threads, session_id))
        if conversation.id != session_id or conversation.turn:
            raise Rejected("the thread has just begun another turn, or is a subagent's")
        self._addressed = {name: each for name, each in self._addressed.items() if each.turn}
        self._addressed[session_id] = conversation
        conversation.begin(message.task_id)
        # If a terminal has just begun a turn, Codex steers that, and its output proves nothing.
        conversation.report(message, "sent")
        try:
            # Never with a policy or a sandbox: Codex would keep those for all later turns.
            await threads.server.call("turn/start", threadId=session_id, **as_input(message))
        except RuntimeFailure as error:
            if isinstance(error, NotSent | Rejected):
                conversation.report(message, "failed", str(error))
            conversation.end("failed", str(error), "undelivered")
            raise

    async def steer(self, message: Steer) -> None:
        if not (turn_id := await self._running_turn(message.session_id)):
            raise Rejected("the thread is not in a turn")
        where = {"threadId": message.session_id, "expectedTurnId": turn_id}
        await self._joined().server.call("turn/steer", **where, **as_input(message))

    async def cancel(self, session_id: str) -> bool:
        await self._running_turn(session_id)
        return await super().cancel(session_id)

    async def _running_turn(self, thread_id: str) -> str | None:
        """A turn that has just been begun is known only once its thread has been joined."""
        with suppress(TimeoutError):
            async with asyncio.timeout(JOIN_SECONDS):
                async for _ in polls():
                    for turns in self._turns():
                        if turns.thread_id == thread_id and turns.running:
                            return turns.running
                    if not (thread_id in self._addressed and self._addressed[thread_id].working):
                        break
        return None

    def _joined(self) -> Threads:
        if not self._threads:
            raise NotSent(CLOSED)
        return self._threads


async def _read(threads: Threads, thread_id: str) -> Json:
    return member(await threads.server.call("thread/read", threadId=thread_id), "thread")
