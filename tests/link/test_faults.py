"""Whatever the network does, a prompt is shown once and resolved once, and the result is true."""

import asyncio
import json
import signal
import time

import pytest

from interrupt_bridge import errors
from interrupt_bridge.agents.kit.held import HeldPrompts, HeldTurn
from interrupt_bridge.agents.kit.turn_output import TurnOutput
from interrupt_bridge.agents.runtime import Closed
from interrupt_bridge.client import runtimes
from interrupt_bridge.connector.presence import State
from interrupt_bridge.events.builders import STOPPED, NewEvent, Permission
from interrupt_bridge.link import local_end
from tests.connector.test_offline import Server
from tests.link.support import Network, linked
from tests.support.a2a import start_gateway
from tests.support.promise import check_promise
from tests.support.waiting import eventually


class Agent(HeldPrompts):
    """It ends its turn as soon as it has a decision."""

    def __init__(self):
        super().__init__("test")
        self.handed = []

    async def answer(self, answer):
        self.handed.append(answer.reply)
        return await super().answer(answer)

    def want(self):
        self.open_turn(turn := HeldTurn("ses", f"task{len(self.handed)}"))
        prompt = self.ask(turn, Permission("bash", "make"))
        prompt.on_decided = lambda _: self.end_turn(turn, "completed")
        return prompt


@pytest.fixture
def agent():
    return Agent()


async def shown(rig, count=1):
    return (await eventually(lambda: rig.interrupts("asked")[count - 1 :]))[0]["request_id"]


async def check_approved_once(rig, bridge, agent, prompt):
    await eventually(lambda: rig.briefs()[-1] == "completed")
    check_promise(rig.log())
    assert (agent.handed, prompt.decision.result().answered_by) == (["once"], "ada")
    assert [each["request_id"] for each in rig.interrupts("asked")] == [prompt.id]
    (record,) = [record async for record in bridge.history()]
    assert (record.reply, record.answered_by, record.delivery) == ("once", "ada", "confirmed")


STEPS = [("call", "stamp"), ("reply", "stamp"), ("call", "answer"), ("reply", "answer")]
STEPS += [("events", None), ("stored", None)]


@pytest.mark.parametrize(
    ("fault", "step"),
    [
        *((Network.CUT, step) for step in STEPS),
        (Network.HALF_OPEN, STEPS[2]),
        *(pytest.param(Network.HALF_OPEN, step, marks=pytest.mark.live) for step in STEPS[:2]),
        *(pytest.param(Network.HALF_OPEN, step, marks=pytest.mark.live) for step in STEPS[3:]),
    ],
    ids=str,
)
async def test_a_cut_at_each_step_of_an_answer(rig, network, token, bridge, agent, fault, step):
    async with linked(network.url, token, agent) as end:
        prompt = agent.want()
        await shown(rig)
        await end.flush(30)
        network.once(fault, lambda frame: (frame["frame"], frame["method"]) == step)
        await bridge.answer(prompt.id, "once", answered_by="ada", timeout=60)
        await check_approved_once(rig, bridge, agent, prompt)
        await eventually(lambda: (network.faults, network.links) == (1, 2))


async def test_what_happens_during_a_cut_arrives_once_and_a_prompt_keeps_its_id(
    rig, network, token, bridge, agent
):
    async with linked(network.url, token, agent) as end:
        prompt = agent.want()
        await shown(rig)
        # The gateway stores these words, and the machine never learns that it has.
        network.once(Network.CUT, lambda frame: frame["frame"] == "stored")
        network.is_up = False
        agent.open_turn(other := HeldTurn("other", "other-task"))
        output = TurnOutput("other", agent.emit)
        output.text("text", "one ")
        await eventually(lambda: end.state is State.DISCONNECTED)
        await eventually(lambda: "offline" in rig.run("status").stdout)
        with pytest.raises(errors.RuntimeOffline):
            await bridge.answer(prompt.id, "once")
        output.text("text", "two")
        agent.end_turn(other, "completed")
        network.is_up = True

        await eventually(lambda: "completed" in rig.briefs())
        pieces = [each["artifactUpdate"] for each in rig.log() if "artifactUpdate" in each]
        assert "".join(each["artifact"]["parts"][0]["text"] for each in pieces) == "one two"
        await bridge.answer(prompt.id, "once", answered_by="ada")
        await eventually(lambda: rig.briefs().count("completed") == 2)
        await check_approved_once(rig, bridge, agent, prompt)


@pytest.mark.live
async def test_a_link_that_takes_300_ms_each_way(rig, network, token, bridge, agent):
    network.delay = 0.3
    async with linked(network.url, token, agent):
        prompt = agent.want()
        await bridge.answer(await shown(rig), "once", answered_by="ada")
        await check_approved_once(rig, bridge, agent, prompt)
        assert network.links == 1


async def test_an_approval_that_waited_out_an_hours_sleep_is_not_taken(
    rig, network, token, bridge, agent, monkeypatch
):
    async with linked(network.url, token, agent):
        prompt = agent.want()
        await shown(rig)
        network.once(Network.STALL, lambda frame: frame["method"] == "answer")
        with pytest.raises(errors.AnswerUnconfirmed):
            await bridge.answer(prompt.id, "once", timeout=0.1)
        await eventually(lambda: network.faults)
        monkeypatch.setattr(local_end, "time", lambda: time.time() + 3600)
        refusals = []
        network.is_up = False
        # Nothing more comes from the gateway, which gave up long ago.
        network.fault = lambda frame: (
            frame.get("failure") and (refusals.append(frame) or Network.CUT)
        )
        network.mended.set()
        await eventually(lambda: refusals)
        assert (refusals[0]["failure"]["kind"], agent.handed) == ("not sent", [])


async def test_a_machine_that_was_given_up_asks_again(rig, worker, network, token, bridge, agent):
    worker.kill()
    rig.start("worker", env={"BRIDGE_TEST_LOST_SECONDS": 0.2})
    async with linked(network.url, token, agent):
        prompt = agent.want()
        first = await shown(rig)
        network.is_up = False
        network.cut()
        await eventually(lambda: rig.briefs()[-1] == "failed")
        assert "runtime 'laptop' is offline, and was waiting" in rig.run("pending").stderr
        network.is_up = True
        assert await shown(rig, 2) == prompt.id != first
        with pytest.raises(errors.RequestExpired):
            await bridge.answer(first, "once")
        await bridge.answer(prompt.id, "once")
        await eventually(lambda: rig.briefs()[-1] == "completed")
        check_promise(rig.log())
        assert agent.handed == ["once"]


async def test_another_replica_takes_over_from_a_gateway_killed_in_an_answer(
    rig, gateway, network, token, bridge, agent
):
    other = start_gateway(rig)
    async with linked(network.url, token, agent):
        prompt = agent.want()
        await shown(rig)

        def kill_the_gateway(frame):
            if (frame["frame"], frame["method"]) == ("reply", "answer"):
                gateway.send(signal.SIGKILL)
                network.upstream = other.url
                return True
            return False

        network.once(Network.CUT, kill_the_gateway)
        await bridge.answer(prompt.id, "once", answered_by="ada", timeout=60)
        await check_approved_once(rig, bridge, agent, prompt)


@pytest.mark.live
async def test_a_revoked_token_ends_the_link_and_its_prompts(
    rig, worker, gateway, token, bridge, agent
):
    worker.kill()
    rig.start("worker", env={"BRIDGE_TEST_LOST_SECONDS": 0.2})
    async with linked(gateway.url, token, agent) as end:
        prompt = agent.want()
        await shown(rig)
        assert rig.run("tokens", "revoke", "laptop").returncode == 0
        with pytest.raises(errors.BridgeError, match="refuses the token"):
            await asyncio.wait_for(end.running, 30)
        await eventually(lambda: rig.briefs()[-1] == "failed")
        check_promise(rig.log())
        with pytest.raises(errors.RequestExpired):
            await bridge.answer(prompt.id, "once")


async def test_a_clean_stop_leaves_no_runtime_behind(rig, gateway, token, agent):
    async with linked(gateway.url, token, agent):
        agent.want()
        await shown(rig)
        agent.end_turns("canceled")
    await eventually(lambda: rig.briefs()[-1] == "canceled")
    await eventually(lambda: rig.run("pending").stdout == "Nothing is waiting.\n")


async def test_a_stop_says_goodbye_although_its_last_events_are_not_confirmed(
    rig, network, token, agent
):
    async with linked(network.url, token, agent):
        network.once(Network.STALL, lambda frame: frame["frame"] == "stored")
        agent.want()
        await shown(rig)
    await eventually(lambda: rig.briefs()[-1] == "failed")
    assert STOPPED in str(rig.statuses()[-1])


async def test_an_agent_that_was_closed_during_a_cut_raises_no_warning(network, token, bridge):
    async def is_stopped():
        return [each.state for each in await runtimes.listed(bridge.scope)] == ["stopped"]

    async with linked(network.url, token, server := Server()):
        network.cut()
        server.failure = Closed("nothing listens there")
        await eventually(is_stopped)


async def test_a_bug_in_an_answer_that_was_cut_off_does_not_block_the_next_link(
    rig, network, token, bridge, agent
):
    async def broken(answer):
        raise KeyError

    agent.answer = broken
    async with linked(network.url, token, agent) as end:
        prompt = agent.want()
        await shown(rig)
        network.once(Network.CUT, lambda frame: "failure" in frame and frame["failure"])
        with pytest.raises(errors.AnswerUnconfirmed):
            await bridge.answer(prompt.id, "once", timeout=0.1)
        await eventually(lambda: network.links == 2 and end.state is State.CONNECTED)


async def test_a_backlog_past_the_tokens_traffic_holds_up_no_answer(
    rig, gateway, token, bridge, agent
):
    # Each comma counts as a value, so each of these costs a fifth of the allowance.
    costly = NewEvent(json.dumps({"type": "other", "properties": {"text": "," * 345_000}}))
    async with linked(gateway.url, token, agent):
        prompt = agent.want()
        await shown(rig)
        for _ in range(6):
            agent.emit(costly)
        await eventually(lambda: str(rig.redis.xrange(rig.stream)).count(",") > 1_000_000)
        await bridge.answer(prompt.id, "once")
        assert agent.handed == ["once"]
