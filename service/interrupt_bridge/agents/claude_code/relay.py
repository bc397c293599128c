"""Passes a person's messages to one session, as the output of its own hooks.

While Away is on, the `Stop` hook is held until a reply comes. A message for a running turn goes
with its next `PostToolBatch` or `Stop`. A hook belongs to one session and prints once, so a message
can neither reach another session nor arrive twice.
"""

import asyncio
import re
from dataclasses import dataclass, field
from secrets import token_hex
from time import monotonic

from interrupt_bridge.agents.claude_code.away import Away, KeyWatch
from interrupt_bridge.agents.claude_code.hook import STOPPED
from interrupt_bridge.agents.claude_code.hook_socket import Hook
from interrupt_bridge.agents.claude_code.transcript import Progress
from interrupt_bridge.agents.kit.conversation import Conversation
from interrupt_bridge.agents.kit.json_fields import text
from interrupt_bridge.agents.runtime import Rejected
from interrupt_contracts.commands import Prompt, Steer

MAX_CHARACTERS = 10_000
"""Of longer hook output, Claude Code gives its model only a preview."""
USUAL_CAP = 8
"""Claude Code ignores a `Stop` hook that has continued a turn this often with no tool call."""
RECEIPT_SECONDS = 3.0
"""How long after a turn's end its transcript may still show a message."""
CAPPED = (
    "Claude Code takes no more replies in a row without a tool call. Go on in its terminal."
    " CLAUDE_CODE_STOP_HOOK_BLOCK_CAP in its environment raises that limit."
)
HOOK_ENDED = "Claude Code's hook ended before it had the message"
_OWN_TAG = re.compile(
    r"<(?=\s*/?\s*(system|task|command|local-command|bash|user-prompt|teammate|cross-session)-)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Relayed:
    message: Prompt | Steer
    reference: str = field(default_factory=lambda: token_hex(4))
    """Finds it in the transcript."""

    def __str__(self) -> str:
        sender = " ".join((self.message.sent_by or "a user of the bridge").split())
        heading = f"Message from {sender}, relayed by interrupt-bridge (ref {self.reference}):"
        return _OWN_TAG.sub("&lt;", f"{heading}\n\n{self.message.text}")


class Relay:
    def __init__(self, conversation: Conversation, away: Away) -> None:
        self.capped = False
        self._conversation = conversation
        self._away = away
        self._held: tuple[Hook, KeyWatch] | None = None
        self._progress: Progress | None = None
        self._queued: list[Relayed] = []
        self._unconfirmed: dict[str, Relayed] = {}
        self._in_a_row = 0
        self._worked_at = 0.0

    @property
    def holds(self) -> bool:
        """The end of a turn waits for a reply."""
        return self._held is not None

    @property
    def idle(self) -> bool:
        return not (self._held or self._queued or self._unconfirmed or self.capped)

    def heard(self, hook: Hook) -> None:
        """Call it first for each hook of the main agent."""
        name = hook.event["hook_event_name"]
        self._progress = self._progress or Progress(text(hook.event, "transcript_path"))
        self._confirm(model_responded=name in ("PreToolUse", "Stop"))
        if name in ("UserPromptSubmit", "PostToolUse", "PostToolUseFailure"):
            self._in_a_row, self.capped = 0, False
        if name in ("UserPromptSubmit", "Stop"):
            self._let_go()

    def check_size(self, message: Prompt | Steer) -> None:
        words = _joined([*self._queued, Relayed(message)], after_stop=True)
        # JavaScript counts in UTF-16.
        if len(words.encode("utf-16-le", "replace")) // 2 > MAX_CHARACTERS:
            raise Rejected(
                f"Claude Code takes {MAX_CHARACTERS:,} characters at a time at most, with the"
                " bridge's heading"
            )

    def accept(self, message: Prompt | Steer) -> None:
        """It leaves now if a hook is held, and otherwise with the next one that can carry it."""
        self._queued.append(Relayed(message))
        if self._held:
            hook, self._held = self._held[0], None
            self.pass_on(hook)

    def pass_on(self, hook: Hook, *, after_stop: bool = False) -> bool:
        """Whether the hook has been given messages."""
        is_stop = hook.event["hook_event_name"] == "Stop"
        if not (self._queued and hook.waits) or (is_stop and self._is_at_cap(hook)):
            return False
        leaving, self._queued = self._queued, []
        self._unconfirmed |= {each.reference: each for each in leaving}
        self._in_a_row += is_stop
        self._worked_at = monotonic()
        words = _joined(leaving, after_stop=after_stop)
        # The terminal shows what a `Stop` hook adds, and not what another hook does.
        hook.decide_event(
            {"additionalContext": words}, **({} if is_stop else {"systemMessage": words})
        )

        def ended(printed: asyncio.Future[bool]) -> None:
            if printed.result():
                return
            for each in leaving:
                self._unconfirmed.pop(each.reference, None)
                self._conversation.report(each.message, "failed", HOOK_ENDED)

        hook.printed.add_done_callback(ended)
        return True

    def hold(self, stop: Hook) -> bool:
        if not (stop.waits and self._away.takes_replies) or self._has_own_work():
            return False
        self.capped = self._is_at_cap(stop)
        if not self.capped:
            self._held = stop, KeyWatch(stop.pid)
            stop.beat()  # From now on it outlasts a pause or a restart.
        return self.holds

    def look(self) -> None:
        self._confirm(model_responded=False)
        if self._conversation.working:
            self._worked_at = monotonic()
        elif monotonic() - self._worked_at > RECEIPT_SECONDS:
            self._unconfirmed = {}
        if not self._away.takes_replies:
            self.drop_queued("Away was turned off first")
            self._let_go()
        elif self._held:
            hook, keys = self._held
            if hook.printed.done() or keys.pressed() or self._has_own_work():
                self._let_go()

    def drop_queued(self, why: str) -> None:
        dropped, self._queued = self._queued, []
        for each in dropped:
            self._conversation.report(each.message, "failed", why)

    def close(self) -> None:
        self.drop_queued("The session ended first")
        self._let_go()
        self.capped = False

    def _let_go(self) -> None:
        if self._held:
            self._held[0].release()
        self._held = None

    def _has_own_work(self) -> bool:
        """Such as a subagent's result, which Claude Code takes up only once the hook has ended."""
        return bool(self._progress and self._progress.queued)

    def _is_at_cap(self, stop: Hook) -> bool:
        return self._in_a_row >= (stop.block_cap or USUAL_CAP)

    def _confirm(self, *, model_responded: bool) -> None:
        if self._progress:
            for reference in self._progress.read(self._unconfirmed, model_responded):
                self._conversation.report(self._unconfirmed.pop(reference).message, "delivered")


def _joined(messages: list[Relayed], *, after_stop: bool) -> str:
    return "\n\n".join([STOPPED] * after_stop + list(map(str, messages)))
