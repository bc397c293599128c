"""Held prompts of an agent that runs in a person's terminal, and acknowledges no answer.

The person may have answered there a moment earlier, and the agent then drops ours without a word.
So an answer is judged by what the agent does next:

| Our answer | What the agent does | Result |
|---|---|---|
| any | shows that it took this answer | confirmed |
| any | shows that it took another | refused |
| an approval | the prompt was seen waiting just before, and is gone a second later | presumed |
| an approval | keeps its dialog on screen | not taken, and asked again as terminal-only |
| any | anything else | unconfirmed, and resolved with no reply |
"""

import asyncio
from abc import ABC, abstractmethod
from dataclasses import replace

from interrupt_bridge.agents.kit.conversation import Conversation
from interrupt_bridge.agents.kit.held import (
    EXPIRED,
    UNKNOWN,
    Decision,
    HeldPrompt,
    HeldPrompts,
    Subagent,
)
from interrupt_bridge.agents.kit.json_fields import Json
from interrupt_bridge.agents.kit.offer import Offer, TerminalOffer, Unfit
from interrupt_bridge.agents.runtime import NotSent, Receipt, Rejected
from interrupt_bridge.errors import SettingError
from interrupt_bridge.events import builders as build
from interrupt_bridge.events.builders import Ask
from interrupt_bridge.lifecycle.states import Reason
from interrupt_contracts.commands import Answer

QUIET_SECONDS = 1.0
EVIDENCE_SECONDS = 3.0
"""How long an answer that silence cannot confirm waits for the agent's own word."""
LOOK_SECONDS = 0.1
TERMINAL_ONLY = "terminal_only"
"""Why a prompt expired that has been asked again, for the terminal alone."""
NO_MESSAGES = "Its connector was started without --take-messages."


class Dialog(ABC):
    """One request, from its arrival until something shows how it ended."""

    offer: Offer
    """Set with the first prompt."""
    may_be_refused = False
    """Its answer is a call, so the prompt waits until the agent has accepted that."""
    needs_terminal = False
    """The agent is expected to ignore an approval of ours."""
    reason_given: str | None = None
    """What the agent wrote just before. With None, the worker takes the task's last text."""

    def __init__(
        self, conversation: Conversation, subagent: Subagent | None, request: Json
    ) -> None:
        self.request = request
        self.conversation = conversation
        self.subagent = subagent
        self.prompt: HeldPrompt | None = None
        self.ours: Decision | None = None
        """The answer that has been sent."""
        self.evidence: asyncio.Future[Decision] = asyncio.Future()
        """What the agent did. It is `ours` only if it can have been no other answer."""
        self._held = conversation.held

    @abstractmethod
    async def read(self) -> Offer:
        """What the request asks, with the disk as it is now. Raises `Unfit`."""

    @abstractmethod
    async def waits(self, answer: Decision) -> bool:
        """Whether the agent would still take this answer. Raises `NotSent` if that is unknown."""

    @abstractmethod
    async def send(self, answer: Decision) -> bool:
        """True if silence may now be taken for acceptance. Raises `Rejected` or `NotSent`."""

    def ignored_approval(self) -> bool:
        """Whether the dialog has stayed on screen since `send`."""
        return False

    def prompt_closed(self) -> None:  # noqa: B027, since most agents need not be told
        """The prompt has ended with no answer from the bridge."""

    async def show(self, expires_in: float | None = None) -> None:
        """The bridge can answer it for `expires_in`. With 0, it is terminal-only at once."""
        try:
            self.offer = await self.read()
            ask = build.terminal_only(self.offer.ask) if expires_in == 0 else self.offer.ask
            self._ask(ask, expires_in or None)
        except (Unfit, SettingError) as error:
            self.offer = TerminalOffer(self._held.not_shown(str(error), self.request))
            self._ask(self.offer.ask)

    def leave_to_terminal(self) -> None:
        """What was published cannot change, so the terminal-only prompt is a new one."""
        self.ours = None
        self._ask(build.terminal_only(self.offer.ask))

    def settle(self, decision: Decision) -> None:
        """The first evidence counts."""
        if not self.evidence.done():
            self.evidence.set_result(decision)
            if self.prompt and self.ours is None:
                self._held.decided_elsewhere(self.prompt, decision)

    async def deliver(self, prompt: HeldPrompt, ours: Decision) -> Receipt:
        if ours.approved and await self._has_changed(prompt):
            return Receipt.REFUSED
        if prompt.decision.done() or not await self.waits(ours) or prompt.decision.done():
            return Receipt.REFUSED
        return await self._send_and_judge(prompt, ours)

    async def _has_changed(self, prompt: HeldPrompt) -> bool:
        """If the call would now do something other than its prompt shows, ask again."""
        try:
            current = await self.read()
            if current.ask == self.offer.ask:
                return False
            if not prompt.decision.done():
                now = asyncio.get_running_loop().time()
                self._ask(current.ask, prompt.deadline and prompt.deadline - now)
                self.offer = current
        except (Unfit, SettingError) as error:
            raise NotSent(str(error)) from None
        self._held.withdraw(prompt, Reason.CHANGED)
        return True

    async def _send_and_judge(self, prompt: HeldPrompt, ours: Decision) -> Receipt:
        self.ours = ours
        if not self.may_be_refused:
            self._held.decide(prompt, ours)
        try:
            presumed = await self.send(ours) and ours.approved
            self._held.decide(prompt, ours)
            await self._wait_for_evidence(presumed)
        except NotSent:
            self.ours = None
            if self.evidence.done():
                self._held.decided_elsewhere(prompt, self.evidence.result())
            raise
        except Rejected:
            shown = self.evidence.result() if self.evidence.done() else EXPIRED
            self._held.decided_elsewhere(prompt, shown)
            return Receipt.REFUSED
        except asyncio.CancelledError:
            self._held.decide(prompt, UNKNOWN)
            self._held.publish_resolution(prompt, UNKNOWN)
            raise
        return self._judge(prompt, ours, presumed)

    async def _wait_for_evidence(self, presumed: bool) -> None:
        clock = asyncio.get_running_loop().time
        deadline = clock() + EVIDENCE_SECONDS
        await asyncio.wait([self.evidence], timeout=QUIET_SECONDS)
        while not self.evidence.done() and clock() < deadline:
            if presumed and not self.ignored_approval():
                return
            await asyncio.wait([self.evidence], timeout=LOOK_SECONDS)

    def _judge(self, prompt: HeldPrompt, ours: Decision, presumed: bool) -> Receipt:
        if self.evidence.done():
            shown = self.evidence.result()
        elif ours.approved and self.ignored_approval():
            self.leave_to_terminal()
            self._held.emit(build.request_expired(prompt.id, TERMINAL_ONLY))
            # Otherwise the agent may only be slow, and may yet take the approval.
            return Receipt.REFUSED if self.needs_terminal else Receipt.UNCONFIRMED
        elif presumed:
            return Receipt.PRESUMED
        else:
            shown = UNKNOWN
        # That a command ran does not tell `once` from `always`.
        alike = ours.approved and shown.approved and shown.answers in (None, ours.answers)
        if shown == ours or (alike and (ours.reply == "once" or shown.answers)):
            return Receipt.CONFIRMED
        if alike and presumed:
            return Receipt.PRESUMED
        self._held.publish_resolution(prompt, shown)
        if alike or shown == UNKNOWN or (shown.expired and ours.approved):
            return Receipt.UNCONFIRMED
        return Receipt.REFUSED

    def _ask(self, ask: Ask, expires_in: float | None = None) -> None:
        def decided(_: Decision) -> None:
            if self.prompt is prompt and self.ours is None:
                self.prompt_closed()

        if not self.evidence.done():
            ask = replace(ask, reason_given=self.reason_given)
            self.prompt = prompt = self.conversation.ask(ask, expires_in, self.subagent)
            prompt.on_decided = decided


class TerminalPrompts(HeldPrompts):
    def __init__(self, provider: str) -> None:
        super().__init__(provider)
        self.deliveries: set[asyncio.Future[None]] = set()
        """One for each answer that is on its way, or is being judged."""

    @abstractmethod
    def dialogs(self) -> list[Dialog]: ...

    async def answer(self, answer: Answer) -> Receipt:
        prompt = self.waiting.get(answer.request_id)
        dialog = next((each for each in self.dialogs() if each.prompt is prompt), None)
        if not (prompt and dialog) or prompt.ask.answer_in:
            return Receipt.REFUSED
        delivery = asyncio.Future[None]()
        self.deliveries.add(delivery)
        # If the task ended before the verdict, the prompt would expire with it.
        dialog.conversation.keep_open_until(delivery)
        try:
            return await dialog.deliver(prompt, Decision.of(answer))
        finally:
            self.deliveries.remove(delivery)
            delivery.set_result(None)
