"""The connector: it serves the hooks of all of this user's Claude Code terminals."""

import asyncio
import socket
from dataclasses import asdict
from itertools import count
from pathlib import Path
from time import time

from interrupt_bridge.agents.claude_code import (
    checks,
    halt,
    hook_socket,
    install,
    relay,
    session_files,
)
from interrupt_bridge.agents.claude_code.away import Away
from interrupt_bridge.agents.claude_code.hook_socket import Hook
from interrupt_bridge.agents.claude_code.session_files import Terminal
from interrupt_bridge.agents.claude_code.sessions import Session
from interrupt_bridge.agents.kit.conversation import Conversation
from interrupt_bridge.agents.kit.json_fields import text
from interrupt_bridge.agents.kit.terminals import NO_MESSAGES, Dialog, TerminalPrompts
from interrupt_bridge.agents.runtime import (
    Cancels,
    Declaration,
    KnowsAway,
    Rejected,
    RuntimeFailure,
    Steers,
    TakesMessages,
)
from interrupt_bridge.events.builders import NewEvent
from interrupt_bridge.findings import Finding
from interrupt_bridge.jobs import run_together
from interrupt_contracts.commands import Prompt, Steer

LOOK_SECONDS = 0.2
LOOKS_PER_SURVEY = 3
FIRST_HOOK_SECONDS = 5.0
"""A terminal that has sent no hook this long after a message runs none."""
MAX_PROBLEMS = 10
MAX_LISTED = 50
"""How many sessions the declaration lists with a refusal of their own."""
AWAY_IS_OFF = "Claude Code takes messages only while Away is on. Turn it on before a turn ends."
NOT_WAITING = (
    "Claude Code is not waiting for a reply. It waits only at the end of a turn that finishes while"
    " Away is on, and until a key is pressed. Go on in its terminal."
)
STOPPING = "Claude Code stops at its next tool call. A command that has begun runs to its end."


class ClaudeCode(TerminalPrompts, Cancels, KnowsAway):
    def __init__(
        self, listener: socket.socket, folder: Path, settings: Path | None, hidden_wait: float
    ) -> None:
        """`settings` has the hooks. None is for wherever they were installed from `folder`."""
        super().__init__("claude-code")
        self._listener = listener
        self._folder = folder
        self._settings = settings
        self._hidden_wait = hidden_wait
        self._away = Away(folder, isinstance(self, TakesMessages))
        halt.forget_ended_processes(self._away)
        self._started = time()
        self._early: list[NewEvent] = []
        self._sessions: dict[tuple[str, int | None], Session] = {}
        """By session and process, since two terminals can have one session open."""
        self._configs: set[Path] = set()
        """The configuration directories that hooks have named."""
        self._terminals: list[Terminal] = []
        self._modes: dict[int | None, str] = {}
        """The permission mode of each live process that has sent a hook."""
        self._titles: dict[tuple[str, int | None], str] = {}
        """Of the sessions of live processes. They outlast a `Session`, which ends with its turn."""

    async def run(self) -> None:
        await run_together(hook_socket.serve(self._listener, self._heard), self._watch())

    async def declare(self) -> Declaration:
        return Declaration(self.provider, begins_sessions=False, refusal=NO_MESSAGES)

    async def set_away(self, away: bool) -> None:
        try:
            self._away.set(away)
        except OSError as error:
            raise RuntimeFailure(f"cannot write to {self._folder}: {error.strerror}") from None
        self._look()

    async def cancel(self, session_id: str) -> bool:
        if not (session := self._published_as(session_id)):
            return False
        try:
            session.stop()
        except OSError as error:
            raise RuntimeFailure(f"cannot write to {self._folder}: {error.strerror}") from None
        return True

    def dialogs(self) -> list[Dialog]:
        return [dialog for session in self._sessions.values() for dialog in session.dialogs]

    def problems(self) -> list[str]:
        files = install.files_of(self._folder, self._settings)
        findings = [each for file in files for each in checks.of_hooks(self._folder, file)]
        return [f"{each.text}. {each.remedy}" for each in findings or self._terminal_findings()]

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

    def _heard(self, hook: Hook) -> None:
        if hook.event.get("hook_event_name") == checks.PROBE:
            hook.decide({"findings": list(map(asdict, self._terminal_findings()))})
            return
        if not (session_id := text(hook.event, "session_id")):
            raise ValueError("the event names no session")
        if hook.pid:
            self._configs.add(hook.config)
        # A subagent can have a mode of its own.
        mode = "" if text(hook.event, "agent_id") else text(hook.event, "permission_mode")
        self._modes[hook.pid] = mode or self._modes.get(hook.pid, "")
        session = self._session(session_id, hook.config, hook.pid)
        session.heard(hook, self._hidden_wait)
        if title := session.conversation.title:
            self._titles[session_id, hook.pid] = title

    def _session(self, session_id: str, config: Path, pid: int | None) -> Session:
        if (session_id, pid) not in self._sessions:
            self._look()
            in_use = any(each.conversation.id == session_id for each in self._sessions.values())
            conversation = Conversation(self, f"{session_id}:{pid}" if in_use else session_id)
            conversation.title = self._titles.get((session_id, pid))
            session = Session(conversation, session_id, config, pid, self._away)
            self._sessions[session_id, pid] = session
        return self._sessions[session_id, pid]

    def _published_as(self, name: str) -> Session | None:
        return next((s for s in self._sessions.values() if s.conversation.id == name), None)

    async def _watch(self) -> None:
        for number in count():
            if number % LOOKS_PER_SURVEY == 0:
                self._survey()
            self._look()
            await asyncio.sleep(LOOK_SECONDS)

    def _survey(self) -> None:
        """Find the terminals that wait with no hook, as at a slash command's dialog."""
        files = install.files_of(self._folder, self._settings)
        configs = {each.resolve() for each in (*self._configs, *(file.parent for file in files))}
        self._terminals = [each for config in configs for each in session_files.terminals(config)]
        self._modes = {pid: m for pid, m in self._modes.items() if session_files.is_alive(pid)}
        self._titles = {key: each for key, each in self._titles.items() if key[1] in self._modes}
        for terminal in self._terminals:
            if terminal.waits:
                session = self._session(terminal.session_id, terminal.config, terminal.pid)
                session.conversation.directory = (
                    session.conversation.directory or terminal.directory
                )
                session.look()

    def _look(self) -> None:
        for session in self._sessions.values():
            session.look()
        self._sessions = {key: each for key, each in self._sessions.items() if not each.idle}

    def _terminal_findings(self) -> list[Finding]:
        findings = []
        for terminal in self._terminals:
            mode = self._modes.get(terminal.pid)
            if mode is not None or self._started < terminal.prompted < time() - FIRST_HOOK_SECONDS:
                findings += checks.of_terminal(terminal.directory, mode)
        return list(dict.fromkeys(findings))[:MAX_PROBLEMS]


class ClaudeCodeWithMessages(ClaudeCode, TakesMessages, Steers):
    _declared: Declaration | None = None

    async def declare(self) -> Declaration:
        self._declared = self._declaration()
        return self._declared

    async def session_for(self, message: Prompt, session_id: str | None) -> str:
        if session_id is None:
            raise Rejected("Claude Code's sessions begin in its terminal. Name one to continue.")
        return self._session_that_takes(session_id, message).conversation.id

    async def send(self, session_id: str, message: Prompt) -> None:
        self._session_that_takes(session_id, message).take(message)

    async def steer(self, message: Steer) -> None:
        self._session_that_takes(message.session_id, message).take(message)

    def _session_that_takes(self, session_id: str, message: Prompt | Steer) -> Session:
        """The session, if it can take this message now."""
        self._look()  # A key may just have been pressed.
        session = self._published_as(session_id)
        if not session or self._refusal(session):
            raise Rejected(self._refusal(session) or NOT_WAITING)
        if isinstance(message, Prompt) and session.conversation.turn:
            raise Rejected("the session has just begun another turn")
        if isinstance(message, Steer) and not session.conversation.turn:
            raise Rejected("the turn has just ended")
        session.relay.check_size(message)
        return session

    def _refusal(self, session: Session | None) -> str | None:
        if not self._away.on:
            return f"{STOPPING} {AWAY_IS_OFF}" if session and session.is_stopping else AWAY_IS_OFF
        if not session:
            return NOT_WAITING
        if session.relay.holds or session.conversation.working or session.is_stopping:
            return None
        return relay.CAPPED if session.relay.capped else NOT_WAITING

    def _declaration(self) -> Declaration:
        usual = self._refusal(None)
        refusals = [(each.conversation.id, self._refusal(each)) for each in self._sessions.values()]
        return Declaration(
            self.provider,
            prompt_fields=["same_session"],
            begins_sessions=False,
            continues_anywhere=True,
            refusal=usual,
            refusals=dict([each for each in refusals if each[1] != usual][:MAX_LISTED]),
        )

    def _look(self) -> None:
        super()._look()
        if self._declared and self._declared != self._declaration():
            self.declaration_changed.set()
