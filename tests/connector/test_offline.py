"""A runtime that leaves with work open is shown as offline. One that leaves in peace is not."""

import asyncio
import json
import signal
from contextlib import asynccontextmanager

import pytest

from interrupt_bridge import Agent
from interrupt_bridge.agents.kit.held import HeldPrompts, HeldTurn
from interrupt_bridge.agents.runtime import Closed, Rejected
from interrupt_bridge.client import overview, runtimes
from interrupt_bridge.connector.presence import State
from interrupt_bridge.events.builders import STOPPED, Permission
from interrupt_bridge.store.leases import OFFLINE_MS
from tests.client.test_true_results import SlowRuntime, connected
from tests.conformance.own_agent import OwnAgent
from tests.conformance.subject import SHORT_LEASE
from tests.support import events as e
from tests.support.waiting import eventually, until


@pytest.fixture
def worker(rig):
    return rig.worker(env={"BRIDGE_TEST_LOST_SECONDS": 0.2})


@pytest.fixture
async def scope(rig, worker):
    async with rig.client() as bridge:
        yield bridge.scope


def declared(rig, name="default"):
    return json.loads(rig.redis.hget(rig.key("connectors"), name) or "{}")


async def states(scope):
    return [each.state for each in await runtimes.listed(scope)]


def test_a_runtime_that_vanishes_is_offline_with_what_it_waited_for(rig, worker, tmp_path):
    rig.env |= SHORT_LEASE
    agent = OwnAgent(rig, tmp_path)
    agent.want("marker")
    agent.asked()
    agent.process.send(signal.SIGSTOP)
    until(lambda: rig.briefs()[-1] == "failed")

    pending = rig.run("pending")
    assert "Nothing is waiting" not in pending.stdout
    for text in (pending.stderr, rig.run("status").stdout):
        assert "runtime 'own' is offline, and was waiting: Allow" in text
        assert "touch marker" in text

    agent.process.send(signal.SIGCONT)
    until(lambda: len(rig.interrupts("asked")) == 2)
    pending = rig.run("pending")
    assert ("touch marker" in pending.stdout, pending.stderr) == (True, "")
    assert "is connected" in rig.run("dismiss", "own").stderr

    agent.process.kill()
    until(lambda: rig.briefs().count("failed") == 2)
    assert rig.run("dismiss", "nobody").returncode == 2
    assert rig.run("dismiss", "own").returncode == 0
    assert rig.run("pending").stdout == "Nothing is waiting.\n"


async def test_a_clean_stop_with_a_prompt_open_is_offline_for_a_day(rig, scope):
    held = HeldPrompts("test")
    async with connected(rig, held):
        held.open_turn(turn := HeldTurn("ses", "task", directory="/srv/shop"))
        for command in ("make", "make test"):
            held.ask(turn, Permission("bash", command))
        await eventually(lambda: len(rig.interrupts("asked")) == 2)
    await eventually(lambda: rig.briefs()[-1] == "failed")
    assert STOPPED in str(rig.statuses()[-1])
    (listed,) = await runtimes.listed(scope)
    assert [each.project for each in listed.left_open.first_prompts] == ["/srv/shop"] * 2
    assert await overview.about_runtimes(scope) == [
        "runtime 'default' is offline, and was waiting (and 1 more): Allow bash: make"
    ]
    old = declared(rig) | {"until": declared(rig)["until"] - OFFLINE_MS - 1}
    rig.redis.hset(rig.key("connectors"), "default", json.dumps(old))
    await eventually(lambda: not declared(rig))


async def test_a_program_that_ends_ahead_of_the_worker_raises_no_warning(rig, worker, scope):
    async with Agent("bot", rig.url, rig.stream) as agent, agent.turn() as turn:
        asking = asyncio.create_task(turn.permission("deploy"))
        await eventually(lambda: rig.interrupts("asked"))
        worker.send(signal.SIGSTOP)
        asking.cancel()
    worker.send(signal.SIGCONT)
    await eventually(lambda: rig.briefs()[-1] == "completed" and not declared(rig, "bot"))
    assert await overview.about_runtimes(scope) == []


@pytest.mark.parametrize("waits", [False, True])
async def test_a_servers_connector_that_is_stopped_warns_only_with_work_open(rig, scope, waits):
    async with connected(rig, SlowRuntime()):
        rig.send(e.asked("per"), *([] if waits else [e.replied("per"), e.idle()]))
    await eventually(lambda: declared(rig).get("left_open"))
    assert await states(scope) == ["offline" if waits else "stopped"]
    assert ["was waiting" in text for text in await overview.about_runtimes(scope)] == [
        True
    ] * waits
    # The server still has its prompt, so it stays pending for the connector's return.
    assert len(rig.interrupts("resolved")) == (not waits)


class Server(SlowRuntime):
    def __init__(self):
        super().__init__()
        self.failure, self.gone = None, asyncio.Event()

    async def declare(self):
        if self.failure:
            raise self.failure
        return await super().declare()

    @asynccontextmanager
    async def events(self):
        async def until_gone():
            await self.gone.wait()
            raise self.failure
            yield

        yield until_gone()


async def test_an_agent_that_is_closed_raises_no_warning_and_one_that_refuses_does(rig, scope):
    async def state_is(wanted):
        return await states(scope) == [wanted]

    async with connected(rig, server := Server()) as connector:
        server.failure = Closed("nothing listens there")
        server.gone.set()
        await eventually(lambda: state_is("stopped"))
        assert (connector.state, await overview.about_runtimes(scope)) == (State.DISCONNECTED, [])
        server.failure = Rejected("wrong password", 401)
        await eventually(lambda: state_is("offline"))
        assert "new prompts go unseen" in (await overview.about_runtimes(scope))[0]
