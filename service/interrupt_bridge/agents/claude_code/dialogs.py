"""One of Claude Code's prompts, from its hook until something shows that it is over."""

import asyncio
from time import monotonic, time

from interrupt_bridge.runtimes.claude_code.asks import HookAsk, denial_text
from interrupt_bridge.runtimes.claude_code.hook_socket import Hook
from interrupt_bridge.runtimes.claude_code.signs import Status, Transcript
from interrupt_bridge.runtimes.held import UNKNOWN, Decision, HeldPrompt
from interrupt_bridge.runtimes.json_fields import text

APPEAR_SECONDS = 5.0
"""A dialog that the status has not shown by then was answered before it could."""
DETAIL_SECONDS = 0.8
"""Once a dialog is gone, how long a sign that tells the decision gets to arrive."""


class Dialog:
    def __init__(self, hook: Hook, call_id: str | None, *, hides: bool) -> None:
        self.hook = hook
        self.call_id = call_id
        self.agent_id = text(hook.event, "agent_id")
        self.asking: HookAsk | None = None
        self.prompt: HeldPrompt | None = None
        """The bridge's copy, if it has one."""
        self.ours: Decision | None = None
        """The answer that was written to the hook."""
        self.evidence: asyncio.Future[Decision] = asyncio.Future()
        self.seen = False
        """The status has shown it."""
        self.began = asyncio.get_running_loop().time()
        self._hides = hides
        self._transcript = Transcript(hook.event)
        self._since = time()
        self._gone: float | None = None
        self._hook_lost: float | None = None
        hook.printed.add_done_callback(self._hook_ended)

    @property
    def hidden(self) -> bool:
        """The terminal does not show it for as long as the hook waits."""
        return self._hides and not self.hook.printed.done()

    @property
    def answered(self) -> bool:
        return self.ours is not None

    @property
    def on_screen(self) -> bool:
        return not self.hidden and self._gone is None and not (self._hides and self.answered)

    @property
    def answerable(self) -> bool:
        return self._gone is None and not self.hook.printed.done() and not self.evidence.done()

    @property
    def gone(self) -> bool:
        """It has left the screen, and nothing has told how."""
        return self._gone is not None and monotonic() - self._gone > DETAIL_SECONDS

    @property
    def hook_lost(self) -> bool:
        """Its hook was ended, and nothing has told why. A yes in the terminal leaves it running."""
        lost = self._hook_lost
        return lost is not None and (self.gone or monotonic() - lost > DETAIL_SECONDS)

    def look(self, status: Status | None) -> None:
        if self.call_id and (told := self._transcript.denial(self.call_id)) is not None:
            self._denied(told)
        if self.hidden:
            self._since = time()
        elif status and status.word == "waiting":
            # A status from just before the dialog may have been taken for its end.
            self._gone, self.seen = self._gone if self.seen else None, True
        elif status and (
            self.seen or status.since > self._since or time() > self._since + APPEAR_SECONDS
        ):
            self._gone = self._gone or monotonic()

    def ended_unreported(self, batch: Hook, told: str) -> None:
        """A call that ends with no event of its own has not run, unless that event was lost."""
        self.look(None)
        if batch.lost_before == self.hook.lost_before:
            self._denied(told)
        self.settle(UNKNOWN)

    def _denied(self, told: str) -> None:
        ours = self.ours
        if ours is not None and not ours.approved and told.strip() == denial_text(ours):
            self.settle(ours)
        self.settle(Decision("reject"))

    def settle(self, decision: Decision) -> None:
        if not self.evidence.done():
            self.evidence.set_result(decision)

    def _hook_ended(self, printed: asyncio.Future[bool]) -> None:
        self._hook_lost = monotonic()
        if self.answered and not printed.result():
            self.settle(UNKNOWN)  # Our answer may never have been printed.
