"""One of Codex's prompts, from its request until something shows how it ended.

`serverRequest/resolved` names neither the decision nor who made it, and a late reply is dropped
without a word. So a reply is written only just after the server has sent the request once more,
and is then judged by what Codex does, as `terminals` describes.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from interrupt_bridge.agents.codex import asks
from interrupt_bridge.agents.codex.app_server import AppServer
from interrupt_bridge.agents.codex.conversations import WITH_ANSWER
from interrupt_bridge.agents.codex.rollout import Rollout
from interrupt_bridge.agents.kit.conversation import Conversation
from interrupt_bridge.agents.kit.held import EXPIRED, UNKNOWN, Decision, Subagent
from interrupt_bridge.agents.kit.json_fields import Json, text
from interrupt_bridge.agents.kit.json_rpc import Message
from interrupt_bridge.agents.kit.offer import Offer, Unfit
from interrupt_bridge.agents.kit.terminals import EVIDENCE_SECONDS, Dialog
from interrupt_bridge.agents.runtime import NotSent, RuntimeFailure
from interrupt_bridge.events.builders import new_id
from interrupt_contracts.events import TerminalState

log = logging.getLogger(__name__)

REACT_SECONDS = 5.0
"""How long the server gets to send a request again, and to say that it has been resolved."""
DETAIL_SECONDS = 1.2
"""Once the terminal has answered, how long a sign that tells the decision gets to arrive."""
LOOK_SECONDS = 0.05


@dataclass(frozen=True)
class Place:
    """Where a prompt was asked."""

    conversation: Conversation
    subagent: Subagent | None
    server: AppServer
    thread_id: str
    turn_id: str

    async def steer(self, words: str) -> None:
        """Add a message of the person's to the turn. Codex refuses if that turn is over."""
        await self.server.call(
            "turn/steer",
            threadId=self.thread_id,
            expectedTurnId=self.turn_id,
            input=[{"type": "text", "text": words}],
            clientUserMessageId=new_id(WITH_ANSWER),
        )


class TurnDialog(Dialog):
    def __init__(self, place: Place, request: Json) -> None:
        super().__init__(place.conversation, place.subagent, request)
        self.place = place
        self.aborting = False
        """The bridge is cancelling its turn."""

    def turn_ended(self, state: TerminalState) -> None:
        # A turn that goes on to its end is no evidence against our answer.
        if self.ours is None or state != "completed":
            self.settle(EXPIRED)

    def disconnected(self) -> None:
        if self.ours is not None:
            self.settle(UNKNOWN)


class RequestDialog(TurnDialog):
    def __init__(self, place: Place, message: Message, items: dict[str, Json], record: str) -> None:
        """`items` have not ended, and `record` is the path of the thread's file."""
        super().__init__(place, message.params)
        self.item_id = asks.deciding_item(message.method, message.params, items)
        self._message = message
        self._items = items
        self._rollout = Rollout(record) if message.method in asks.RECORDED and record else None
        self._resolved = False
        self._replays = 0
        self._news = asyncio.Event()
        self._steered = False

    def replayed(self) -> None:
        self._replays += 1
        self._news.set()

    def resolved(self) -> None:
        self._resolved = True
        self._news.set()
        if self.aborting and self.ours is None:
            self.settle(EXPIRED)
        seconds = DETAIL_SECONDS if self.ours is None else EVIDENCE_SECONDS
        self._watch(asyncio.get_running_loop().time() + seconds)

    def item_ended(self, item: Json) -> None:
        if not self.prompt or text(item, "id") != self.item_id:
            return
        shown = self.offer.decision(item)
        # A decision resolves the request first. An abort can end its item while it still waits.
        if not self._resolved:
            self.settle(UNKNOWN if shown.approved else EXPIRED)
        elif shown != UNKNOWN or item.get("type") != "mcpToolCall":  # A tool that runs can fail.
            self._settle_own(shown)

    def turn_ended(self, state: TerminalState) -> None:
        self._look()
        # An abort resolves a request too, before the turn's end or after it.
        if not self._resolved or state == "canceled":
            self.settle(EXPIRED)
        elif self.ours is None or state != "completed":
            self.settle(UNKNOWN)

    def disconnected(self) -> None:
        self._look()
        if self._resolved:
            self.settle(UNKNOWN)
        super().disconnected()

    def settle(self, decision: Decision) -> None:
        super().settle(decision)
        self._news.set()

    async def read(self) -> Offer:
        if self._message.oversized:
            raise Unfit("it is larger than 8 MiB")
        return await asks.of(self._message.method, self.request, self._items)

    async def waits(self, answer: Decision) -> bool:
        words = (answer.message or "").strip()
        if words and not answer.approved and not self._steered and await self._replays_it():
            # A reply has no room for words, and after it they would miss the model's next step.
            self._steered = True
            try:
                await self.place.steer(words)
            except NotSent:
                self._steered = False
                raise
            except RuntimeFailure as error:
                log.warning("a rejection's message was not passed on", extra={"cause": str(error)})
        return await self._replays_it()

    async def send(self, answer: Decision) -> bool:
        with suppress(RuntimeFailure):  # The connection has ended, perhaps after the reply left.
            await self.place.server.reply(self._message, self.offer.result(answer))
            await self._until(lambda: self._over)
        return self._resolved

    @property
    def _over(self) -> bool:
        return self._resolved or self.evidence.done()

    async def _replays_it(self) -> bool:
        """Joining a thread again makes the server repeat the requests that still wait."""
        before, place = self._replays, self.place
        if not (self._over or self.aborting):
            try:
                await place.server.call(
                    "thread/resume", threadId=place.thread_id, excludeTurns=True
                )
            except RuntimeFailure as error:
                raise NotSent(str(error)) from None
            if not await self._until(lambda: self._over or self._replays > before):
                raise NotSent("Codex does not show that the prompt still waits")
        return not (self._over or self.aborting)

    async def _until(self, condition: Callable[[], bool]) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(REACT_SECONDS):
                while not condition():
                    self._news.clear()
                    await self._news.wait()
        return condition()

    def _watch(self, until: float) -> None:
        self._look()
        loop = asyncio.get_running_loop()
        if not self.evidence.done() and loop.time() < until:
            loop.call_later(LOOK_SECONDS, self._watch, until)
        else:
            self.settle(UNKNOWN)

    def _look(self) -> None:
        if self._rollout and self.prompt and not self.evidence.done():
            output = self._rollout.output(text(self.request, "itemId"))
            if output is not None:
                self._settle_own(self.offer.decision(output, self.ours))

    def _settle_own(self, shown: Decision) -> None:
        """Codex does not record whose rejection it took, so one after ours counts as ours."""
        ours = self.ours
        self.settle(
            ours if ours is not None and not ours.approved and shown == asks.DECLINED else shown
        )
