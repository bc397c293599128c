"""`answer()` returns only if the agent got this answer, and else says what is silent."""

import asyncio
import signal
from contextlib import asynccontextmanager

import pytest

from interrupt_bridge import errors
from interrupt_bridge.agents.runtime import Declaration, NotSent, Receipt, Runtime
from interrupt_bridge.connector.presence import State
from interrupt_bridge.connector.runtime_connector import RuntimeConnector
from interrupt_bridge.jobs import stop
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.stream import Store
from tests.support import events as e
from tests.support.rig import Rig
from tests.support.waiting import eventually


class SlowRuntime(Runtime):
    """Takes an answer when the test lets it."""

    def __init__(self):
        self.answers, self.result = [], asyncio.Future()

    async def declare(self):
        return Declaration("test")

    @asynccontextmanager
    async def events(self):
        async def none():
            yield await asyncio.Future()

        yield none()

    async def answer(self, answer):
        self.answers.append(answer)
        return await asyncio.shield(self.result)


@asynccontextmanager
async def connected(rig, runtime):
    connection = Connection(rig.url)
    store = Store(connection, rig.stream)
    connector = RuntimeConnector(runtime, "default", store)
    running = asyncio.create_task(connector.run())
    try:
        await eventually(lambda: connector.state is not State.STARTING)
        yield connector
    finally:
        await stop(running)
        await connection.close()


@pytest.fixture
async def bridge(rig):
    rig.worker()
    rig.send(e.asked("per"), e.question("que"))
    rig.settle()
    async with rig.client() as bridge:
        yield bridge


async def test_a_question_that_was_answered_differently_elsewhere_is_no_success(rig, bridge):
    rig.connect_by_hand()
    answering = asyncio.create_task(bridge.answer("que", answers=[["No"]]))
    await eventually(rig.commands)
    rig.send(e.answered("que"))
    with pytest.raises(errors.AlreadyAnswered):
        await answering


async def test_a_rejection_whose_message_never_arrived_is_no_success(rig, bridge):
    async with connected(rig, runtime := SlowRuntime()):
        answering = asyncio.create_task(bridge.answer("per", "reject", message="Use staging"))
        await eventually(lambda: runtime.answers)
        runtime.result.set_result(Receipt.REFUSED)
        await eventually(lambda: not rig.commands())
        rig.send(e.replied("per", reply="reject"))
        with pytest.raises(errors.AlreadyAnswered):
            await answering


@pytest.mark.live
async def test_a_slow_runtime_is_named_and_gets_the_answer_once_despite_a_standby(rig, bridge):
    runtime, lease = SlowRuntime(), lambda: rig.redis.hget(rig.key("connectors"), "default")
    async with connected(rig, runtime), connected(rig, runtime) as standby:
        with pytest.raises(errors.AnswerUnconfirmed):
            await bridge.answer("per", "once", timeout=0)
        await eventually(lambda: runtime.answers)
        with pytest.raises(errors.AnswerUnconfirmed, match="runtime 'default' was sent it"):
            await bridge.answer("per", "once", timeout=0)
        renewals = set()
        await eventually(lambda: renewals.add(lease()) or len(renewals) > 6)  # Beyond one lease.
        runtime.result.set_result(Receipt.CONFIRMED)
        await bridge.answer("per", "once")
        assert (len(runtime.answers), standby.state) == (1, State.STANDING_BY)


async def test_a_connector_that_cannot_deliver_says_so(rig, bridge):
    (runtime := SlowRuntime()).result.set_exception(NotSent("the agent is unreachable"))
    async with connected(rig, runtime):
        with pytest.raises(errors.AnswerUnconfirmed):
            await bridge.answer("per", "once", timeout=0)

        async def status():
            return (await asyncio.to_thread(rig.run, "status")).stdout

        async def complains():
            return "default: cannot deliver: the agent is unreachable" in await status()

        await eventually(complains)


async def test_an_unconfirmed_answer_names_the_silent_part(rig):
    worker = rig.worker()
    rig.connect_by_hand()
    rig.send(e.asked("per"))
    rig.settle()
    async with rig.client() as bridge:

        async def blamed(words):
            with pytest.raises(errors.AnswerUnconfirmed) as raised:
                await bridge.answer("per", "once", timeout=0)
            return words in str(raised.value)

        await eventually(lambda: blamed("connector of runtime 'default' has not delivered it"))
        worker.kill()
        rig.send(e.replied("per"))
        await eventually(lambda: blamed("no worker is reading"))
        rig.connect_by_hand(until=1)
        await eventually(lambda: blamed("has gone offline"))


@pytest.mark.parametrize("fault", [signal.SIGSTOP, signal.SIGKILL])
async def test_redis_failing_after_an_answer_is_queued_leaves_it_unconfirmed(start_redis, fault):
    server = start_redis()
    with Rig(server.url) as rig:
        rig.worker()
        rig.connect_by_hand()
        rig.send(e.asked("per"))
        rig.settle()
        async with rig.client() as bridge:
            answering = asyncio.create_task(bridge.answer("per", "once", timeout=2))
            await eventually(rig.commands)
            server.process.send_signal(fault)
            with pytest.raises(errors.AnswerUnconfirmed, match="Redis at") as raised:
                await answering
        server.kill()
    # The socket's own timeout, which comes much later, has other words.
    assert fault == signal.SIGKILL or str(raised.value).endswith("does not answer")


async def test_only_what_a_prompt_offers_is_sent(rig, bridge):
    plan = {"question": "Start?", "options": ["Yes", "No"], "custom": False}
    rig.connect_by_hand()
    rig.send(e.question("plan", questions=[plan]), e.asked("two", replies=["once", "reject"]))
    rig.settle()
    for labels in (["No, do not start"], ["no"], []):
        with pytest.raises(errors.AnswerNotOffered, match="'Yes', 'No'"):
            await bridge.answer("plan", answers=[labels])
    with pytest.raises(errors.AnswerNotOffered, match="once or reject"):
        await bridge.answer("two", "always")
    assert rig.commands() == []
