"""One Claude Code session: its hooks' events become a turn and its prompts."""

import asyncio
import json
from time import time
from typing import NamedTuple

from interrupt_bridge.errors import SettingError
from interrupt_bridge.event_builders import LOST
from interrupt_bridge.lifecycle.states import Reason
from interrupt_bridge.runtimes.claude_code import asks, signs
from interrupt_bridge.runtimes.claude_code.dialogs import Dialog
from interrupt_bridge.runtimes.claude_code.hook_socket import Hook
from interrupt_bridge.runtimes.held import EXPIRED, UNKNOWN, HeldTurn, Subagent, new_id, title_of
from interrupt_bridge.runtimes.json_fields import Json, objects, text
from interrupt_bridge.runtimes.offer import Unfit
from interrupt_bridge.runtimes.terminals import TerminalPrompts
from interrupt_bridge.runtimes.turn_output import TurnOutput
from interrupt_bridge.timing import LEASE_SECONDS
from interrupt_contracts.events import TerminalState

MAX_CALLS = 1000
OUT_OF_STEP_SECONDS = 2 * LEASE_SECONDS
"""Without Redis or a worker for this long, a hidden dialog goes back to the terminal."""
STOP_SECONDS = 1.0
"""A turn that has been idle this long with no `Stop` was interrupted: no hook runs for that."""


class _Call(NamedTuple):
    subagent: str
    tool: str
    arguments_hash: int


class Session:
    def __init__(self, held: TerminalPrompts, session_id: str, hook: Hook) -> None:
        self.id = session_id
        self.dialogs: list[Dialog] = []
        self._held = held
        self._last = hook
        self._turn: HeldTurn | None = None
        self._working_since: float | None = None
        self._calls: dict[str, _Call] = {}
        """By id, each call that has not ended."""

    @property
    def idle(self) -> bool:
        """Nothing about it needs to be remembered."""
        return not (self.dialogs or self._calls or self._held.if_open(self._turn))

    def heard(self, hook: Hook, hidden_wait: float) -> None:
        event, self._last = hook.event, hook
        call_id = text(event, "tool_use_id")
        match event["hook_event_name"]:
            case "UserPromptSubmit":
                self._work(text(event, "prompt"))
            case "PreToolUse":
                self._calls[call_id] = _fingerprint(event)
                if len(self._calls) > MAX_CALLS:
                    del self._calls[next(iter(self._calls))]
            case "PermissionRequest" | "Elicitation":
                self._ask(hook, hidden_wait)
            case "PostToolUse" | "PostToolUseFailure":
                for dialog in self._ended(call_id):
                    dialog.settle(
                        dialog.asking.ran(event, dialog.ours) if dialog.asking else UNKNOWN
                    )
            case "PostToolBatch":
                for call in objects(event, "tool_calls"):
                    for dialog in self._ended(text(call, "tool_use_id")):
                        dialog.ended_unreported(hook, text(call, "tool_response"))
            case "Stop":
                self._stop("completed", said=text(event, "last_assistant_message"))
            case "StopFailure":
                self._stop("failed", text(event, "last_assistant_message") or text(event, "error"))
            case "SessionEnd":
                self._close("canceled")
        self._tidy()

    def look(self) -> None:
        """Catch up with what no hook tells."""
        if not signs.is_alive(self._last.pid):
            self._close("failed", LOST, Reason.RUNTIME_LOST)
            return
        status = signs.status(self._last.config, self._last.pid)
        for dialog in self.dialogs:
            dialog.look(status)
        self._tidy()
        began = self._working_since
        if (
            began
            and status
            and status.word == "idle"
            and began < status.since < time() - STOP_SECONDS
        ):
            self._stop("canceled")

    def seen_waiting(self, dialog: Dialog) -> bool:
        """The status is the session's, so it speaks for a dialog only if there is no other."""
        status = signs.status(self._last.config, self._last.pid)
        alone = [each for each in self.dialogs if each.on_screen] == [dialog]
        return dialog.hidden or (alone and status is not None and status.word == "waiting")

    def _turn_for(self, message: str = "") -> HeldTurn:
        if not (turn := self._held.if_open(self._turn)):
            # A subagent's end begins a turn too, with a message that no person wrote.
            title = None if message.startswith("<") else title_of(message)
            directory = text(self._last.event, "cwd") or None
            turn = self._turn = HeldTurn(self.id, new_id("task"), title, directory)
            self._held.open_turn(turn)
        return turn

    def _work(self, message: str = "") -> None:
        self._held.keep_open(self._turn_for(message))
        self._working_since = self._working_since or time()

    def _ask(self, hook: Hook, hidden_wait: float) -> None:
        event, held = hook.event, self._held
        form, agent = event["hook_event_name"] == "Elicitation", text(event, "agent_id")
        hides = form or (bool(agent) and not hook.foreground_only)
        self.dialogs.append(dialog := Dialog(hook, self._call_of(event), hides=hides))
        if hides and not hidden_wait:
            hook.release()
            return
        if not agent and not form:
            self._work()
        turn = self._turn_for()
        subagent = Subagent(f"{self.id}:{agent}", text(event, "agent_type")) if agent else None
        try:
            dialog.asking = asks.of(event)
            # The session's directory changes with each `cd`.
            turn.directory = text(event, "cwd") or turn.directory
            seconds = hidden_wait if hides else None
            dialog.prompt = held.ask(turn, dialog.asking.ask, seconds, subagent)
            dialog.prompt.on_decided = lambda _: hook.release()
        except (Unfit, SettingError) as error:
            held.not_shown(str(error))
            hook.release()
        if self._working_since is None:
            held.end_turn_when_answered(turn, "completed")

    def _call_of(self, event: Json) -> str | None:
        """A request has no id. Its call is known only if just one is like it."""
        if server := text(event, "mcp_server_name"):
            prefix = f"mcp__{server}__"
            found = [name for name, call in self._calls.items() if call.tool.startswith(prefix)]
        else:
            wanted, asked = _fingerprint(event), {each.call_id for each in self.dialogs}
            found = [n for n, call in self._calls.items() if call == wanted and n not in asked]
        return found[0] if len(found) == 1 else None

    def _ended(self, call_id: str) -> list[Dialog]:
        self._calls.pop(call_id, None)
        return [dialog for dialog in self.dialogs if dialog.call_id == call_id]

    def _tidy(self) -> None:
        """End the bridge's copy of each dialog that is over."""
        for dialog in list(self.dialogs):
            shown, prompt = dialog.evidence.done(), dialog.prompt
            if prompt and shown:
                self._held.decided_elsewhere(prompt, dialog.evidence.result())
            elif prompt and (dialog.hook_lost or self._shows_nowhere(dialog)):
                self._held.withdraw(prompt)
            elif prompt and dialog.gone:
                self._held.decided_elsewhere(prompt, UNKNOWN)
            # An answer of ours may still be waiting for its evidence.
            if shown or (dialog.gone and not dialog.answered):
                self.dialogs.remove(dialog)

    def _shows_nowhere(self, dialog: Dialog) -> bool:
        since = max(dialog.began, self._held.in_step_at)
        return dialog.hidden and asyncio.get_running_loop().time() - since > OUT_OF_STEP_SECONDS

    def _stop(self, state: TerminalState, message: str | None = None, said: str = "") -> None:
        for dialog in self.dialogs:
            if not dialog.agent_id and not dialog.hidden:
                dialog.settle(UNKNOWN if state == "completed" else EXPIRED)
        self._tidy()
        self._calls = {call_id: call for call_id, call in self._calls.items() if call.subagent}
        self._working_since = None
        if turn := self._held.if_open(self._turn):
            if said:
                output = TurnOutput(self.id, lambda event: self._held.emit(turn.own(event)))
                output.text("text", said)
                output.finish_text()
            self._held.end_turn_when_answered(turn, state, message)

    def _close(self, state: TerminalState, *why: str) -> None:
        if turn := self._held.if_open(self._turn):
            self._held.keep_open(turn)
            self._held.end_turn(turn, state, *why)
        for dialog in self.dialogs:
            dialog.settle(EXPIRED)
        self.dialogs, self._calls, self._working_since = [], {}, None


def _fingerprint(event: Json) -> _Call:
    arguments = json.dumps(event.get("tool_input"), sort_keys=True)
    return _Call(text(event, "agent_id"), text(event, "tool_name"), hash(arguments))
