"""One Claude Code session: its hooks' events become a turn and its prompts."""

import json
from time import time

from pydantic import ValidationError

from interrupt_bridge.errors import SettingError
from interrupt_bridge.event_builders import LOST
from interrupt_bridge.lifecycle.states import Reason
from interrupt_bridge.runtimes.acp.messages import Json, objects, text
from interrupt_bridge.runtimes.acp.offer import Unfit
from interrupt_bridge.runtimes.claude_code import asks, signs
from interrupt_bridge.runtimes.claude_code.dialogs import Dialog
from interrupt_bridge.runtimes.claude_code.hook_socket import Hook
from interrupt_bridge.runtimes.held import Decision, HeldTurn, Subagent, new_id
from interrupt_bridge.runtimes.terminals import TerminalPrompts
from interrupt_bridge.runtimes.turn_output import TurnOutput
from interrupt_contracts.events import TerminalState

MAX_CALLS = 1000
STOP_SECONDS = 1.0
"""A turn that has been idle this long with no `Stop` was interrupted: no hook runs for that."""


class Session:
    def __init__(self, held: TerminalPrompts, hook: Hook) -> None:
        self.id = text(hook.event, "session_id")
        self.dialogs: list[Dialog] = []
        self._held = held
        self._last = hook
        self._turn: HeldTurn | None = None
        self._working_since: float | None = None
        self._calls: dict[str, tuple[str, str, int]] = {}
        """By id, each call that has not ended: its agent, its tool and a hash of its arguments."""

    @property
    def idle(self) -> bool:
        """Nothing about it needs to be remembered."""
        return not (self.dialogs or self._calls or self._open_turn())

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
                    dialog.show(
                        dialog.asking.ran(event, dialog.ours) if dialog.asking else Decision()
                    )
            case "PostToolBatch":
                # A call that ends with no event of its own has not run.
                for call in objects(event, "tool_calls"):
                    for dialog in self._ended(text(call, "tool_use_id")):
                        dialog.denied(text(call, "tool_response"))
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

    def _open_turn(self) -> HeldTurn | None:
        return self._turn if self._turn and self._turn.task_id in self._held.turns else None

    def _turn_for(self, message: str = "") -> HeldTurn:
        if not (turn := self._open_turn()):
            # A subagent's end begins a turn too, with a message that no person wrote.
            title = None if message.startswith("<") else message.strip().partition("\n")[0][:200]
            directory = text(self._last.event, "cwd") or None
            turn = self._turn = HeldTurn(self.id, new_id("task"), title or None, directory)
            self._held.open_turn(turn)
        return turn

    def _work(self, message: str = "") -> None:
        self._held.resume(self._turn_for(message))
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
        except (Unfit, SettingError, ValidationError) as error:
            held.not_shown("it is malformed" if isinstance(error, ValidationError) else str(error))
            hook.release()
        if self._working_since is None:
            held.end_turn_when_answered(turn, "completed")

    def _call_of(self, event: Json) -> str | None:
        """A request has no id. Its call is the latest that is like it."""
        if server := text(event, "mcp_server_name"):
            prefix = f"mcp__{server}__"
            found = [name for name, (_, tool, _) in self._calls.items() if tool.startswith(prefix)]
            return found[0] if len(found) == 1 else None
        wanted, asked = _fingerprint(event), {each.call_id for each in self.dialogs}
        alike = (name for name in reversed(self._calls) if self._calls[name] == wanted)
        return next((name for name in alike if name not in asked), None)

    def _ended(self, call_id: str) -> list[Dialog]:
        self._calls.pop(call_id, None)
        return [dialog for dialog in self.dialogs if dialog.call_id == call_id]

    def _tidy(self) -> None:
        """End the bridge's copy of each dialog that is over."""
        for dialog in list(self.dialogs):
            shown, prompt = dialog.evidence.done(), dialog.prompt
            if prompt and shown:
                self._held.ended(prompt, dialog.evidence.result())
            elif prompt and dialog.hook_lost:
                self._held.withdraw(prompt)
            elif prompt and dialog.gone:
                self._held.ended(prompt)
            # An answer of ours may still be waiting for its evidence.
            if shown or (dialog.gone and not dialog.answered):
                self.dialogs.remove(dialog)

    def _stop(self, state: TerminalState, message: str | None = None, said: str = "") -> None:
        for dialog in self.dialogs:
            if not dialog.agent_id and not dialog.hidden:
                dialog.show(Decision(expired=state != "completed"))
        self._tidy()
        self._calls = {call_id: call for call_id, call in self._calls.items() if call[0]}
        self._working_since = None
        if turn := self._open_turn():
            if said:
                output = TurnOutput(self.id, lambda event: self._held.emit(turn.own(event)))
                output.text("text", said)
                output.finish_text()
            self._held.end_turn_when_answered(turn, state, message)

    def _close(self, state: TerminalState, *why: str) -> None:
        if turn := self._open_turn():
            self._held.resume(turn)
            self._held.end_turn(turn, state, *why)
        for dialog in self.dialogs:
            dialog.show(Decision(expired=True))
        self.dialogs, self._calls, self._working_since = [], {}, None


def _fingerprint(event: Json) -> tuple[str, str, int]:
    arguments = json.dumps(event.get("tool_input"), sort_keys=True)
    return text(event, "agent_id"), text(event, "tool_name"), hash(arguments)
