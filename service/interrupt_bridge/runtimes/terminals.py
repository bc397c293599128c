"""Held prompts of an agent that runs in a person's terminal, and acknowledges no answer.

The person may have answered there a moment earlier, and the agent then drops ours without a word.
So an answer is judged by what the agent does next:

| Our answer | What the agent does | Result |
|---|---|---|
| any | shows that it took this answer | taken |
| any | shows that it took another | refused |
| an approval | nothing for a second, and the prompt was seen waiting just before | taken |
| any | anything else | unconfirmed, and resolved with no reply |
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from interrupt_bridge.runtimes.base import Unconfirmed
from interrupt_bridge.runtimes.held import UNKNOWN, Decision, HeldPrompt, HeldPrompts, HeldTurn
from interrupt_contracts.commands import Answer
from interrupt_contracts.events import TerminalState

QUIET_SECONDS = 1.0
EVIDENCE_SECONDS = 3.0
"""How long an answer that silence cannot confirm waits for the agent's own word."""


class TerminalPrompts(HeldPrompts):
    def __init__(self, provider: str) -> None:
        super().__init__(provider)
        self._endings: dict[HeldTurn, tuple[TerminalState, str | None]] = {}
        self._judged: list[HeldTurn] = []

    @contextmanager
    def judging(self, prompt: HeldPrompt) -> Iterator[None]:
        """Keeps the task open while an answer is judged, or its prompt would expire with it."""
        self._judged.append(prompt.turn)
        try:
            yield
        finally:
            self._judged.remove(prompt.turn)
            self._end_if_answered(prompt.turn)

    def end_turn_when_answered(
        self, turn: HeldTurn, state: TerminalState, message: str | None = None
    ) -> None:
        """A subagent's prompt can outlast its parent's turn, and must not expire with it."""
        self._endings[turn] = state, message
        self._end_if_answered(turn)

    def keep_open(self, turn: HeldTurn) -> None:
        """The agent is at work again in a turn that was only waiting for such a prompt."""
        self._endings.pop(turn, None)

    def decide(self, prompt: HeldPrompt, decision: Decision) -> bool:
        if prompt.turn in self._endings:
            # Later, so that the prompt's own resolution is published first.
            asyncio.get_running_loop().call_soon(self._end_if_answered, prompt.turn)
        return super().decide(prompt, decision)

    async def confirm(
        self,
        prompt: HeldPrompt,
        answer: Answer,
        evidence: asyncio.Future[Decision],
        *,
        seen_waiting: bool,
    ) -> bool:
        """Judge an answer that is being written, for `Runtime.answer` to return.

        `evidence` gets what the agent did, if that shows: `Decision.of(answer)` if it can only
        have been this answer. `decided_elsewhere` does nothing for this prompt from now on.
        """
        ours = Decision.of(answer)
        self.decide(prompt, ours)
        presumed = ours.approved and seen_waiting
        try:
            await asyncio.wait([evidence], timeout=QUIET_SECONDS if presumed else EVIDENCE_SECONDS)
        except asyncio.CancelledError:
            self.publish_resolution(prompt, UNKNOWN)
            raise
        if presumed and not evidence.done():
            return True
        shown = evidence.result() if evidence.done() else UNKNOWN
        # That a command ran does not tell `once` from `always`.
        alike = ours.approved and shown.approved and shown.answers in (None, ours.answers)
        if shown == ours or (alike and (presumed or ours.reply == "once" or shown.answers)):
            return True
        self.publish_resolution(prompt, shown)
        if alike or shown == UNKNOWN or (shown.expired and ours.approved):
            raise Unconfirmed("the agent did not show which answer it took")
        return False

    def _end_if_answered(self, turn: HeldTurn) -> None:
        in_use = [*self._judged, *(each.turn for each in self.waiting.values())]
        if turn in self._endings and turn not in in_use:
            self.end_turn(turn, *self._endings.pop(turn))
