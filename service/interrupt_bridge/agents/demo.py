"""A pretend agent for the first run. It runs nothing and changes no file."""

import asyncio
from contextlib import suppress

from interrupt_bridge import event_builders as build
from interrupt_bridge.errors import RedisUnavailable
from interrupt_bridge.event_builders import Permission, Questions
from interrupt_bridge.jobs import polls
from interrupt_bridge.runtimes.base import Cancels, TakesMessages
from interrupt_bridge.runtimes.diffs import unified
from interrupt_bridge.runtimes.held import Decision, HeldPrompts, HeldTurn, new_id
from interrupt_bridge.runtimes.turn_output import TurnOutput
from interrupt_bridge.store.mailbox import Mailbox
from interrupt_contracts.commands import Connector, Prompt
from interrupt_contracts.events import FileChange, Option, Question

NAME = "demo"
TITLE = "Demo: a pretend agent, so nothing will run"
DIRECTORY = "/demo/shop"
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
    """It plays one turn at the start, and another for each message."""

    def __init__(self) -> None:
        super().__init__(NAME)
        self._turns: asyncio.Queue[HeldTurn] = asyncio.Queue()

    async def run(self) -> None:
        async for _ in polls():
            if self.name:
                break
        self._begin(new_id("ses"), new_id("task"))
        async with asyncio.TaskGroup() as group:
            while True:
                group.create_task(self._play(await self._turns.get()))

    async def session_for(self, message: Prompt, session_id: str | None) -> str:
        return session_id or new_id("ses")

    async def send(self, session_id: str, message: Prompt) -> None:
        self._begin(session_id, message.task_id)

    async def cancel(self, session_id: str) -> bool:
        for turn in [each for each in self.turns.values() if each.session_id == session_id]:
            self.end_turn(turn, "canceled")
        return True

    def _begin(self, session_id: str, task_id: str) -> None:
        self.open_turn(turn := HeldTurn(session_id, task_id, TITLE, DIRECTORY))
        self._turns.put_nowait(turn)

    async def _play(self, turn: HeldTurn) -> None:
        output = TurnOutput(turn.session_id, self.emit)

        def say(text: str) -> None:
            if turn.task_id in self.turns:
                output.text("text", text)
                output.finish_text()

        say("The cart's total looks wrong. I would like to run its tests.")
        ran = await self.ask(turn, TESTS).decision
        say("One test fails: counts are ignored." if ran else f"I did not run them.{_heard(ran)}")
        edited = await self.ask(turn, EDIT).decision
        done = "The total is fixed." if edited else f"I left cart.py alone.{_heard(edited)}"
        say(done)
        question = Question(question=f"{done} What next?", options=NEXT)
        chosen = await self.ask(turn, Questions([question])).decision
        said = (
            f"You said: {', '.join(chosen.answers[0])}." if chosen.answers else "I will stop here."
        )
        say(f"{said} That ends the demo. Send me any message to play it again.")
        self.end_turn(turn, "completed")


async def earlier_runs(mailbox: Mailbox, *, all_gone: bool) -> dict[str, Connector]:
    """The demos that were killed. With `all_gone`, their leases need not have run out."""
    now = await mailbox.now()
    return {
        name: last
        for name, last in (await mailbox.connectors(quietly=True)).items()
        if last.provider == NAME and last.holds_prompts and (all_gone or last.until <= now)
    }


async def end_tasks_of(mailbox: Mailbox, earlier: dict[str, Connector]) -> None:
    """The worker would do so too, but only after their prompts had been on screen for a while."""
    with suppress(RedisUnavailable):
        for name, last in earlier.items():
            async for _ in polls():
                if await mailbox.has_applied(f"{await mailbox.now() + 1}-0"):
                    break
            lost = [
                build.task_lost(t.root, t.id).fields(name) for t in await mailbox.open_tasks(name)
            ]
            await mailbox.drop_connector(name, last.owner, last.until, lost)


def _heard(decision: Decision) -> str:
    return f" You wrote “{decision.message}”." if decision.message else ""
