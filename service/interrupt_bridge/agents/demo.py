"""A pretend agent for the first run. It runs nothing and changes no file."""

import asyncio
from collections.abc import Callable

from interrupt_bridge.agents.kit.diffs import unified
from interrupt_bridge.agents.kit.held import Decision, HeldPrompts, HeldTurn
from interrupt_bridge.agents.kit.turn_output import TurnOutput
from interrupt_bridge.agents.runtime import Cancels, Declaration, TakesMessages
from interrupt_bridge.display.visible_text import shorten
from interrupt_bridge.events.builders import (
    Permission,
    Questions,
    message_delivery,
    message_typed,
    new_id,
)
from interrupt_bridge.jobs import until
from interrupt_contracts.commands import Prompt
from interrupt_contracts.events import FileChange, Option, Question

NAME = "demo"
TITLE = "Demo: a pretend agent, so nothing will run"
DIRECTORY = "/demo/shop"
FIRST_MESSAGE = "Fix the cart's total, and then the discount codes."
GO_ON = "Shall I go on with the discount codes?"
BEFORE = "def total(items):\n    prices = [item.price for item in items]\n    return sum(prices)\n"
AFTER = BEFORE.replace("item.price for", "item.price * item.count for")

TESTS = Permission("bash", "pytest tests/test_cart.py -q", always=["pytest *"])
EDIT = Permission(
    "edit",
    patterns=["cart.py"],
    diff=unified("cart.py", BEFORE, AFTER),
    files=[FileChange(path="cart.py", change="edit")],
    replies=["once", "reject"],
)
NEXT = [
    Option(label="Open a pull request", description="For a teammate to review"),
    Option(label="Stop here", description="Leave the branch as it is"),
]


class DemoAgent(HeldPrompts, TakesMessages, Cancels):
    """It plays one turn at the start, asks whether to go on, and takes a reply."""

    def __init__(self) -> None:
        super().__init__(NAME)
        self._turns: asyncio.Queue[tuple[HeldTurn, Prompt | None]] = asyncio.Queue()
        self._awaiting_reply: set[str] = set()
        """The sessions whose last turn ended with `GO_ON`."""

    async def declare(self) -> Declaration:
        return Declaration(NAME, DIRECTORY, prompt_fields=["same_session"])

    async def run(self) -> None:
        await until(lambda: self.name)
        self._begin(new_id("ses"), new_id("task"), None)
        async with asyncio.TaskGroup() as group:
            while True:
                group.create_task(self._play(*await self._turns.get()))

    async def session_for(self, message: Prompt, session_id: str | None) -> str:
        return session_id or new_id("ses")

    async def send(self, session_id: str, message: Prompt) -> None:
        self._begin(session_id, message.task_id, message)

    async def cancel(self, session_id: str) -> bool:
        for turn in [each for each in self.turns.values() if each.session_id == session_id]:
            self.end_turn(turn, "canceled")
        return True

    def _begin(self, session_id: str, task_id: str, message: Prompt | None) -> None:
        turn = HeldTurn(session_id, task_id, TITLE, DIRECTORY)
        self.open_turn(turn)
        if message:
            self.emit(message_delivery(session_id, message.message_id))
        else:
            self.emit(message_typed(session_id, FIRST_MESSAGE))
        self._turns.put_nowait((turn, message))

    async def _play(self, turn: HeldTurn, message: Prompt | None) -> None:
        output = TurnOutput(turn.session_id, self.emit)

        def say(text: str) -> None:
            if turn.task_id in self.turns:
                output.text("text", text)
                output.finish_text()

        if message and turn.session_id in self._awaiting_reply:
            self._awaiting_reply.remove(turn.session_id)
            say(f"You wrote “{shorten(message.text, 200)}”. A real agent would act on that.")
            say("That ends the demo. Send me any message to play it again.")
        else:
            await self._fix_the_cart(turn, say)
            if turn.task_id in self.turns:
                self._awaiting_reply.add(turn.session_id)
        self.end_turn(turn, "completed")

    async def _fix_the_cart(self, turn: HeldTurn, say: Callable[[str], None]) -> None:
        say("The cart's total looks wrong. I would like to run its tests.")
        ran = await self.ask(turn, TESTS).decision
        say("One test fails: counts are ignored." if ran else f"I did not run them.{_heard(ran)}")
        edited = await self.ask(turn, EDIT).decision
        done = "The total is fixed." if edited else f"I left cart.py alone.{_heard(edited)}"
        say(done)
        question = Question(question=f"{done} What next?", options=NEXT)
        chosen = await self.ask(turn, Questions([question])).decision
        said = f"You said: {', '.join(chosen.answers[0])}. " if chosen.answers else ""
        say(f"{said}{GO_ON}")


def _heard(decision: Decision) -> str:
    return f" You wrote “{decision.message}”." if decision.message else ""
