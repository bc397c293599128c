"""Whatever happens, the agent gets at most one answer, and everything tells the truth of it."""

import asyncio
import random
from contextlib import suppress
from itertools import count

import pytest

from interrupt_bridge import errors
from interrupt_bridge.agents.runtime import NotSent, Receipt, RuntimeFailure
from interrupt_bridge.lifecycle.claims import TRANSITIONS, State, Step
from tests.connector.claims.world import as_command
from tests.support.promise import check_promise
from tests.support.waiting import eventually

STEPS = 250
SEEDS = [*range(2), *(pytest.param(seed, marks=pytest.mark.live) for seed in range(2, 10))]


def test_no_state_in_which_the_agent_may_have_an_answer_takes_another():
    marked = State.SENT, State.SENT_EXPIRED, State.CONFIRMED, State.PRESUMED
    assert not {*marked} & {
        s for step in (Step.QUEUE, Step.POST, Step.KEEP) for s in TRANSITIONS[step]
    }
    for taken in (State.CONFIRMED, State.PRESUMED):
        assert {row[taken] for row in TRANSITIONS.values() if taken in row} == {taken}


class Run:
    """Each method in `WEIGHTS` is one thing that can happen next."""

    def __init__(self, world, seed):
        self.world, self.agent, self.random = world, world.agent, random.Random(seed)
        self.requests, self.calls, self.frozen, self.numbers = [], [], [], count()

    async def begin(self):
        """One answer goes through in peace, since on a busy machine all the others may time out."""
        await self.ask()
        await self.world.shown(request := self.requests[0])
        said = self._something_to_say(request)
        call = asyncio.create_task(self.world.answer("person", request, timeout=60, **said))
        self.calls.append((as_command(request, answered_by="person", **said), call))
        assert await call is None
        self.agent.receipt, self.agent.before_writing = self._receipt, self._before_writing
        await self.ask()

    def _receipt(self):
        receipt = self.random.choices(
            [Receipt.CONFIRMED, Receipt.PRESUMED, Receipt.UNCONFIRMED, None], [6, 2, 1, 1]
        )[0]
        if receipt is None:
            raise RuntimeFailure("the reply was lost")
        return receipt

    def _before_writing(self):
        if self.random.random() < 0.1:
            raise NotSent("the agent is unreachable")

    def _recent(self):
        return self.random.choice(self.requests[-3:])

    def _something_to_say(self, request):
        own_words = {"reply": "reject", "message": f"No {next(self.numbers)}"}
        if request.startswith("que"):
            return self.random.choice([{"answers": [["Yes"]]}, {"answers": [["No"]]}, own_words])
        return self.random.choice(
            [own_words, *({"reply": r} for r in ("once", "always", "reject"))]
        )

    async def ask(self):
        self.requests.append(f"{self.random.choice(['per', 'per', 'que'])}{next(self.numbers)}")
        self.world.ask(self.requests[-1], expiresIn=self.random.choice([None, 30, 90]))

    async def answer(self):
        request, name = self._recent(), f"person{next(self.numbers)}"
        said, timeout = self._something_to_say(request), self.random.choice([0, 0.1, 1])
        call = asyncio.create_task(self.world.answer(name, request, timeout=timeout, **said))
        self.calls.append((as_command(request, answered_by=name, **said), call))

    async def answer_in_the_terminal(self):
        said = self._something_to_say(request := self._recent()) | {"message": None}
        self.agent.take(as_command(request, **said))

    async def forge(self):
        self.world.forge(self._recent())

    async def pause_worker(self):
        self.world.worker_paused = True

    async def stop_reading(self):
        self.agent.stop_reading()

    async def recover(self):
        self.world.worker_paused = False
        self.agent.read()

    async def step_clock(self):
        self.world.step_clock(self.random.choice([61, 61, 31, -61, -600]))

    async def doom_connector(self):
        """It freezes just before or after one of its next marks."""
        left = iter(range(self.random.randrange(4), -1, -1))
        marks = {"send", "confirm", "presume", "refuse"}
        self.world.link.freeze_at = lambda call: (
            any(isinstance(word, str) and word in marks for word in call) and next(left, 1) == 0
        )

    async def replace_frozen_connector(self):
        """The old one is either killed, or wakes later and goes on where it was."""
        if not (link := self.world.link).open_for_use.is_set():
            if self.random.random() < 0.5:
                await self.world.kill(link)
            else:
                self.frozen.append(link)
            await self.world.start_connector()

    async def wake_connectors(self):
        while self.frozen:
            self.frozen.pop().open_for_use.set()


WEIGHTS = {
    Run.ask: 10,
    Run.answer: 24,
    Run.answer_in_the_terminal: 1,
    Run.forge: 2,
    Run.pause_worker: 2,
    Run.stop_reading: 2,
    Run.recover: 7,
    Run.step_clock: 5,
    Run.doom_connector: 2,
    Run.replace_frozen_connector: 8,
    Run.wake_connectors: 2,
}


def content(answer):
    return answer and (answer.reply, answer.answers, answer.message)


@pytest.mark.parametrize("seed", SEEDS)
async def test_the_result_the_update_and_the_history_agree_with_what_the_agent_got(world, seed):
    run, agent = Run(world, seed), world.agent
    await run.begin()
    for step in run.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS):
        await step(run)
        # Not a wait for anything: it lets the parts run for different lengths of time.
        await asyncio.sleep(run.random.choice([0, 0.002, 0.02]))

    world.link.freeze_at = lambda _: False
    for step in (Run.replace_frozen_connector, Run.wake_connectors, Run.recover):
        await step(run)
    await asyncio.wait([call for _, call in run.calls])

    async def all_over():
        world.step_clock(3600)
        with suppress(TimeoutError):
            await asyncio.wait_for(eventually(lambda: not world.rig.commands()), 1)
        return len(await world.history()) == len(run.requests)

    await eventually(all_over)
    check_promise(world.rig.log())
    history = await world.history()
    updates = {update["request_id"]: update for update in world.rig.interrupts("resolved")}
    for request in run.requests:
        check_prompt(
            agent.handed[request], agent.got.get(request), updates[request], history[request]
        )
    for said, call in run.calls:
        got, error = agent.got.get(said.request_id), call.result()
        if error is None:
            assert content(got) == content(said)
        elif not isinstance(error, errors.AnswerUnconfirmed):
            assert got is None or got.answered_by != said.answered_by, error


def check_prompt(handed, got, update, record):
    person = got and got.answered_by
    assert len(handed) <= 1
    assert all(answer.answered_by.startswith("person") for answer in handed)

    if update["resolution"] != "expired":
        assert update.get("reply") == (got.reply if got.type == "permission" else None)
        assert (update["resolution"] == "rejected") == (got.type == "question" and not got.answers)
        assert update.get("answered_by") in (None, person)

    reply = "reject" if record.type == "question" and not record.answers else record.reply
    on_record = reply, record.answers, record.message
    if person or record.delivery in ("confirmed", "presumed"):
        assert (record.answered_by, on_record) == (person, content(got))
        assert record.delivery is not None
    elif record.delivery is None:
        assert (record.answered_by, record.message) == (None, None)
    assert record.verified == (record.delivery in ("confirmed", "presumed"))
