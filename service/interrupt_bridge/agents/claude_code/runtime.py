"""The connector: it serves the hooks of all of this user's Claude Code terminals."""

import asyncio
import socket

from interrupt_bridge.event_builders import NewEvent
from interrupt_bridge.jobs import run_together
from interrupt_bridge.runtimes.claude_code import hook_socket
from interrupt_bridge.runtimes.claude_code.dialogs import Dialog
from interrupt_bridge.runtimes.claude_code.hook_socket import Hook
from interrupt_bridge.runtimes.claude_code.sessions import Session
from interrupt_bridge.runtimes.held import Decision
from interrupt_bridge.runtimes.json_fields import text
from interrupt_bridge.runtimes.terminals import TerminalPrompts
from interrupt_contracts.commands import Answer

LOOK_SECONDS = 0.2


class ClaudeCode(TerminalPrompts):
    def __init__(self, listener: socket.socket, hidden_wait: float) -> None:
        super().__init__("claude-code")
        self._listener = listener
        self._hidden_wait = hidden_wait
        self._early: list[NewEvent] = []
        self._sessions: dict[tuple[str, int | None], Session] = {}
        """By session and process, since two terminals can have one session open."""

    async def run(self) -> None:
        await run_together(hook_socket.serve(self._listener, self._heard), self._watch())

    async def answer(self, answer: Answer) -> bool:
        if not (found := self._find(answer.request_id)):
            return False
        session, dialog = found
        session.look()
        if not (dialog.seen or dialog.hidden):
            await asyncio.sleep(2 * LOOK_SECONDS)  # The status lags behind a new dialog.
            session.look()
        prompt, asking, hook = dialog.prompt, dialog.asking, dialog.hook
        if not (prompt and asking and prompt.id in self.waiting and dialog.answerable):
            return False
        seen_waiting = session.seen_waiting(dialog)
        dialog.ours = Decision.of(answer)
        name = {"hookEventName": hook.event["hook_event_name"]}
        hook.decide({"hookSpecificOutput": name | asking.output(dialog.ours)})
        with self.judging(prompt):
            return await self.confirm(prompt, answer, dialog.evidence, seen_waiting=seen_waiting)

    def emit(self, event: NewEvent) -> None:
        if self.strays_ended.is_set():
            super().emit(event)
        elif self.name:
            self._early.append(event)

    def end_strays(self, endings: list[NewEvent]) -> None:
        """They go first: a new task would end its session's lost one as though it had finished."""
        self.strays_ended.set()
        early, self._early = self._early, []
        super().end_strays([*endings, *early])

    def _find(self, request_id: str) -> tuple[Session, Dialog] | None:
        for session in self._sessions.values():
            for dialog in session.dialogs:
                if dialog.prompt and dialog.prompt.id == request_id:
                    return session, dialog
        return None

    def _heard(self, hook: Hook) -> None:
        if not (session_id := text(hook.event, "session_id")):
            raise ValueError("the event names no session")
        if (key := (session_id, hook.pid)) not in self._sessions:
            self._look()
            in_use = any(each.id == session_id for each in self._sessions.values())
            name = f"{session_id}:{hook.pid}" if in_use else session_id
            self._sessions[key] = Session(self, name, hook)
        # With no lease nobody sees a prompt, so it must not keep the terminal's dialog back.
        self._sessions[key].heard(hook, self._hidden_wait if self.name else 0)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            self._look()

    def _look(self) -> None:
        for session in self._sessions.values():
            session.look()
        self._sessions = {key: each for key, each in self._sessions.items() if not each.idle}
