"""One Claude Code session: its hooks' events become a turn and its prompts."""

from dataclasses import replace
from pathlib import Path
from time import monotonic, time

from interrupt_bridge.agents.claude_code import sandbox, session_files
from interrupt_bridge.agents.claude_code.away import Away
from interrupt_bridge.agents.claude_code.calls import MAX_CALLS, Calls, is_same_call
from interrupt_bridge.agents.claude_code.dialogs import HookDialog
from interrupt_bridge.agents.claude_code.halt import Halt
from interrupt_bridge.agents.claude_code.hook import is_own_message
from interrupt_bridge.agents.claude_code.hook_socket import Hook
from interrupt_bridge.agents.claude_code.relay import Relay
from interrupt_bridge.agents.claude_code.session_files import Status
from interrupt_bridge.agents.kit import unshown
from interrupt_bridge.agents.kit.conversation import Conversation
from interrupt_bridge.agents.kit.held import EXPIRED, UNKNOWN, Decision, title_of
from interrupt_bridge.agents.kit.json_fields import Json, objects, text
from interrupt_bridge.agents.kit.waits import TerminalWait
from interrupt_bridge.events.builders import LOST, Ask
from interrupt_bridge.lifecycle.states import Reason
from interrupt_contracts.commands import Prompt, Steer
from interrupt_contracts.events import TerminalState

MAX_FAILURE = 4000
UNREAD_SECONDS = 0.1
STOP_SECONDS = 1.0
"""A turn that has been idle this long with no `Stop` was interrupted: no hook runs for that."""
LATE_SECONDS = 5.0
"""The same, for a turn that was over before its first hook was read."""


class Session:
    def __init__(
        self, conversation: Conversation, session_id: str, config: Path, pid: int | None, away: Away
    ) -> None:
        self.conversation = conversation
        self.dialogs: list[HookDialog] = []
        self.relay = Relay(conversation, away)
        self.halt = Halt(away, pid)
        self._away = away
        self._said: set[str] = set()
        self._id, self._config, self._pid = session_id, config, pid
        self._working_since: float | None = None
        self._last_words: str | None = None
        """From a `Stop` that may not be the end: another hook can send Claude back to work."""
        self._left_subagents = False
        """That `Stop` left subagents at work."""
        self._awaits_stop = ""
        """The `prompt_id` of the turn that a message began, until its `Stop`."""
        self._rest_seen: float | None = None
        self._calls = Calls()
        self._sandbox = sandbox.SandboxQuestion()
        self._wait = TerminalWait(conversation)

    @property
    def idle(self) -> bool:
        """Nothing about it needs to be remembered."""
        waits = self.dialogs or self._wait.ask or self._sandbox.hosts
        works = self._calls or self._working_since or self.conversation.turn
        return self.relay.idle and not (waits or works)

    @property
    def is_stopping(self) -> bool:
        """Its task was canceled, and Claude Code has yet to end the turn."""
        return bool(self._working_since and self.halt)

    def heard(self, hook: Hook, hidden_wait: float) -> None:
        event = hook.event
        self.conversation.directory = text(event, "cwd") or self.conversation.directory
        if not text(event, "agent_id"):
            self.relay.heard(hook)
            can_carry = event["hook_event_name"] in ("PostToolBatch", "Stop")
            if can_carry and self.halt and self.relay.pass_on(hook, after_stop=True):
                self.halt.lift()
                return
        match event["hook_event_name"]:
            case "PreToolUse" | "PermissionRequest" | "Elicitation" | "PostToolBatch" if self.halt:
                self.halt.refuse(hook)
            case "UserPromptSubmit":
                self._end_if_interrupted(event)
                self._message_sent(text(event, "prompt"))
            case "PreToolUse":
                self._calls.began(hook)
                if not text(event, "agent_id"):
                    self._last_words = None
            case "PermissionRequest" | "Elicitation":
                self._ask(hook, hidden_wait)
            case "PostToolUse" | "PostToolUseFailure":
                for dialog in self._call_ended(event, [event]):
                    dialog.call_ran(event)
                for dialog in self.dialogs:
                    dialog.note_if_alike(event)
            case "PostToolBatch":
                self._batch_ended(hook)
            case "Stop":
                self._awaits_stop = ""
                if self._stopped(hook):
                    return
            case "StopFailure":
                why = text(event, "last_assistant_message") or text(event, "error")
                self._last_words = None
                self._finish("failed", why[:MAX_FAILURE])
            case "SessionEnd":
                self._close("canceled")
        if hook.waits:
            hook.release()

    def take(self, message: Prompt | Steer) -> None:
        """After a Stop, tools stay refused until a hook has carried the message."""
        if self.relay.holds or self.is_stopping:
            self.conversation.begin(message.task_id)
            self._working_since, self._last_words = time(), None
        if isinstance(message, Prompt):
            self.conversation.report(message, "sent")
        if self.relay.holds:
            self.halt.lift()
        self.relay.accept(message)

    def stop(self) -> None:
        self.halt.begin()
        self.relay.drop_queued("The turn was stopped first")
        for dialog in self.dialogs:
            self.halt.refuse(dialog.hook)
        self._say_last_words()
        self._end_task("canceled")

    def look(self) -> None:
        """Catch up with what no hook tells."""
        if not session_files.is_alive(self._pid):
            self._close("failed", LOST, Reason.RUNTIME_LOST)
            return
        status = session_files.status(self._config, self._pid)
        self.relay.look()
        for dialog in self.dialogs:
            dialog.look(status)
        self.dialogs = [dialog for dialog in self.dialogs if not dialog.evidence.done()]
        self._wait.update(self._wait_without_hook(status))
        # The status stays busy for another `Stop` hook, and for a subagent in the background.
        rests = self._has_rested(status)
        if self._last_words is not None and (status is None or rests):
            self._finish("completed")
        elif status and rests and (began := self._working_since):
            ended = status.since if status.since > began else began + LATE_SECONDS
            if time() > ended + STOP_SECONDS:
                self._finish("canceled")

    def _has_rested(self, status: Status | None) -> bool:
        """Hooks that ran before the status changed may be unread when the change is first seen."""
        seen = (self._rest_seen or monotonic()) if status and status.rests else None
        self._rest_seen = seen
        return seen is not None and monotonic() - seen > UNREAD_SECONDS

    def _wait_without_hook(self, status: Status | None) -> Ask | None:
        sandbox_ask = self._sandbox.ask(status)
        if not status or status.word != "waiting" or status.session_id not in ("", self._id):
            return sandbox_ask and replace(sandbox_ask, reason_given="")
        if any(dialog.explains_wait for dialog in self.dialogs):
            return None
        about = f": {status.waiting_for}" if status.waiting_for else ""
        ask = unshown.in_words(f"Claude Code waits in its terminal{about}")
        return replace(ask, reason_given="")

    def _on_screen(self) -> list[HookDialog]:
        return [dialog for dialog in self.dialogs if dialog.on_screen]

    def _end_if_interrupted(self, submit: Json) -> None:
        """A message can follow Esc before the status shows a rest. It then has a new id."""
        turn, message = text(submit, "prompt_id"), text(submit, "prompt")
        is_next = turn and self._awaits_stop not in ("", turn) and _is_typed(message)
        # An open dialog keeps its task, and has its own evidence of how it ended.
        if is_next and not (self.dialogs or self.halt):
            self._finish("canceled")
        # A slash command may go on in the background, with no `Stop`.
        self._awaits_stop = "" if message.startswith("/") else turn

    def _message_sent(self, message: str) -> None:
        self._sandbox.message_sent(message)
        self._wait.update(None)
        if not _is_typed(message):
            message = ""
        if message:
            self.halt.lift()
        elif self.halt:
            return
        if message and self._last_words is not None:
            self._finish("completed")
        self._say_last_words()
        self._work(title_of(message))
        if message:
            self.conversation.typed(message)

    def _work(self, title: str | None = None) -> None:
        # Only the first message: a title is published, and later messages must not be.
        self.conversation.title = self.conversation.title or title
        self.conversation.begin()
        self._working_since = self._working_since or time()

    def _ask(self, hook: Hook, hidden_wait: float) -> None:
        dialog = HookDialog(self.conversation, hook, self._on_screen)
        calls = self._calls
        dialog.call_id = calls.of_form(hook.event) if dialog.is_form else calls.pair(hook)
        for earlier in self._dialogs_of(dialog.call_id):
            if earlier.ours is not None and not earlier.is_form:
                earlier.settle(Decision("once"))  # A tool that shows a form is running.
        self.dialogs.append(dialog)
        # The turn may have begun before this connector did.
        status = session_files.status(self._config, self._pid)
        if not (dialog.subagent or dialog.is_form) or (status and not status.rests):
            self._work()
        dialog.open(hidden_wait, self._away, self._said)

    def _batch_ended(self, batch: Hook) -> None:
        asker = {"agent_id": batch.event.get("agent_id")}
        calls = [call | asker for call in objects(batch.event, "tool_calls")[:MAX_CALLS]]
        for call in calls:
            result = text(call, "tool_response")
            self._sandbox.call_ended(result)
            for dialog in self._call_ended(call, calls):
                dialog.ended_unreported(batch, result)
        if not asker["agent_id"]:
            self.relay.pass_on(batch)

    def _call_ended(self, call: Json, batch: list[Json]) -> list[HookDialog]:
        """Its dialogs. It adopts the one that asked for it, if that has no call yet."""
        call_id = text(call, "tool_use_id")
        alike = [d for d in self.dialogs if not d.call_id and is_same_call(d.request, call)]
        is_free = len(alike) == 1 and not self._calls.is_paired(call_id)
        if is_free and sum(is_same_call(call, other) for other in batch) == 1:
            alike[0].call_id = call_id
        self._calls.ended(call_id)
        return self._dialogs_of(call_id)

    def _dialogs_of(self, call_id: str | None) -> list[HookDialog]:
        return [dialog for dialog in self.dialogs if call_id and dialog.call_id == call_id]

    def _stopped(self, hook: Hook) -> bool:
        """Whether the hook is kept waiting for a reply."""
        if hook.is_repeat or self.halt:  # Its task has ended.
            return self.relay.hold(hook)
        self._work()  # The turn may have begun before this connector did, or with `!`.
        self._end_own_calls(UNKNOWN)
        self._last_words = text(hook.event, "last_assistant_message")
        background = objects(hook.event, "background_tasks")
        self._left_subagents = any(each.get("type") != "shell" for each in background)
        if self.relay.pass_on(hook):
            self._say_last_words()
        elif not self.relay.hold(hook):
            # If the status rests already, this was read late, and a later `Stop` may be queued.
            if not session_files.status(self._config, self._pid):
                self.look()
        elif self._left_subagents:
            self._say_last_words()
            self._last_words = ""  # The task stays open for the subagents.
        else:
            self._finish("completed")
        return self.relay.holds

    def _finish(self, state: TerminalState, message: str | None = None) -> None:
        self._end_own_calls(UNKNOWN if state == "completed" else EXPIRED)
        self._say_last_words()
        self.relay.drop_queued("The turn ended first")
        self._working_since, self._said, self._awaits_stop = None, set(), ""
        self.conversation.finish(state, message)

    def _end_own_calls(self, decision: Decision) -> None:
        for dialog in self.dialogs:
            if not dialog.subagent and not dialog.hidden:
                dialog.settle(decision)
        self._calls.keep_only_subagents()
        self._sandbox.turn_ended()

    def _say_last_words(self) -> None:
        words, self._last_words = self._last_words, None
        if words:
            self.conversation.say(words)

    def _close(self, state: TerminalState, *why: str) -> None:
        if self._last_words is not None and not self._left_subagents:
            self._finish("completed")
        self._say_last_words()
        self.relay.close()
        self.halt.lift()
        self._end_task(state, *why)
        self._working_since = None

    def _end_task(self, state: TerminalState, *why: str) -> None:
        self.conversation.end(state, *why)
        self._awaits_stop = ""
        self._wait.update(None)
        for dialog in self.dialogs:
            dialog.settle(EXPIRED)
        self.dialogs, self._calls = [], Calls()
        self._sandbox = sandbox.SandboxQuestion()


def _is_typed(message: str) -> bool:
    return not (is_own_message(message) or sandbox.is_notice(message))
