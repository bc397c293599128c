"""Held prompts belong to a process. They outlive Redis and a lease, and die with the process."""

import asyncio
import json
import signal

import pytest

from interrupt_bridge import Agent
from tests.conformance.own_agent import OwnAgent
from tests.conformance.subject import SHORT_LEASE, SOON_LOST
from tests.support import events as e
from tests.support.rig import Rig
from tests.support.waiting import eventually, until


@pytest.fixture
def rig(server):
    with Rig(server.url) as rig:
        rig.env |= SHORT_LEASE | SOON_LOST
        yield rig


@pytest.fixture
def subject(rig, tmp_path):
    return OwnAgent(rig, tmp_path)


def approve_the_latest(subject, count):
    request = until(lambda: subject.rig.interrupts("asked")[count - 1 :])[0]["request_id"]
    until(lambda: subject.rig.run("answer", request, "once").returncode == 0)


@pytest.mark.live
def test_an_agent_that_only_slept_asks_again_under_a_new_id(rig, subject):
    rig.worker()
    subject.want("marker")
    first = subject.asked()
    subject.process.send(signal.SIGSTOP)
    until(lambda: rig.briefs()[-1] == "failed")
    assert json.loads(rig.run("status", "--json").stdout)["runtimes"]["own"]["state"] == "offline"
    subject.process.send(signal.SIGCONT)
    assert rig.run("answer", first, "once").returncode == 1
    approve_the_latest(subject, 2)
    assert subject.outcome() == (["runtime_lost", "once"], {"marker"})
    assert rig.briefs()[-1] == "completed"


@pytest.mark.live
def test_an_approval_that_waited_out_a_sleep_is_not_taken(rig, subject):
    worker = rig.worker()
    subject.want("marker")
    first = subject.asked()
    subject.process.send(signal.SIGSTOP)
    answering = rig.start("answer", first, "once")
    until(lambda: rig.commands("own") or answering.process.poll())
    until(lambda: rig.briefs()[-1] == "failed")
    worker.wait_ready()
    subject.process.send(signal.SIGCONT)
    until(lambda: len(subject.rig.interrupts("asked")) == 2 and not rig.commands("own"))
    assert answering.process.wait(30) == 1
    assert not (subject.directory / "marker").exists()


@pytest.mark.live
def test_an_agent_whose_name_was_taken_as_it_slept_moves_on_with_its_prompt(rig, subject):
    rig.worker(env={"BRIDGE_TEST_LOST_SECONDS": 600})
    subject.want("marker-sleeper")
    subject.asked()
    sleeper = subject.process
    sleeper.send(signal.SIGSTOP)
    until(lambda: not subject.connected())
    subject.want("marker-newcomer")
    until(lambda: "failed" in rig.briefs() and len(subject.rig.interrupts("asked")) == 2)
    approve_the_latest(subject, 2)
    until(lambda: rig.briefs()[-1] == "completed")
    sleeper.send(signal.SIGCONT)
    approve_the_latest(subject, 3)
    effects = {"marker-sleeper", "marker-newcomer"}
    assert subject.outcome() == (["runtime_lost", "once", "once"], effects)
    assert rig.log()[-1]["statusUpdate"]["metadata"]["bridge"]["runtime"] == "own~2"


@pytest.mark.live
def test_time_in_which_redis_hangs_does_not_count_against_an_agent(server, rig, subject):
    worker = rig.worker(env={"BRIDGE_TEST_LOST_SECONDS": 4})
    subject.want("marker")
    subject.asked()
    server.process.send_signal(signal.SIGSTOP)
    until(lambda: not worker.ready())  # Eight seconds: longer than the lease and the wait.
    server.process.send_signal(signal.SIGCONT)
    worker.wait_ready()
    approve_the_latest(subject, 1)
    assert subject.outcome() == (["once"], {"marker"})


def test_a_prompt_is_shown_again_in_a_redis_that_came_back_empty(server, rig, subject):
    rig.worker()
    subject.want("marker")
    first = subject.asked()
    server.kill()
    server.start()
    rig.redis.connection_pool.disconnect()
    assert subject.asked() == first
    approve_the_latest(subject, 1)
    assert subject.outcome() == (["once"], {"marker"})


@pytest.mark.live
async def test_without_a_worker_it_warns_and_still_expires(rig, caplog):
    async with Agent("bot", rig.url, rig.stream) as agent, agent.turn() as turn:
        assert (await turn.permission("deploy", expires_in=0.1)).expired
        asking = asyncio.create_task(turn.permission("deploy"))
        await eventually(lambda: "no worker has read" in caplog.text)
    assert (await asking).expired


@pytest.mark.live
async def test_without_redis_the_workers_deadline_holds_and_leaving_does_not_hang(server, rig):
    rig.worker("--interrupt-ttl", 4)
    async with Agent("bot", rig.url, rig.stream) as agent, agent.turn() as turn:
        asking = asyncio.create_task(turn.permission("deploy"))
        # The agent has read the deadline.
        soon, waiting = asyncio.get_running_loop().time() + 60, agent._inner._held.waiting
        await eventually(lambda: any(prompt.timer.when() < soon for prompt in waiting.values()))
        server.process.send_signal(signal.SIGSTOP)
        assert (await asking).expired


async def test_after_a_gap_a_prompt_that_the_process_no_longer_holds_is_taken_down(rig):
    rig.worker()
    async with Agent("bot", rig.url, rig.stream) as agent, agent.turn() as turn:
        asking = asyncio.create_task(turn.permission("deploy"))
        await eventually(lambda: len(rig.briefs()) == 2)
        # As if its resolution had been dropped while the lease was lost.
        rig.send(e.asked("stale", rig.log()[0]["statusUpdate"]["contextId"]), runtime="bot")
        await eventually(lambda: len(rig.briefs()) == 3)
        rig.redis.hdel(rig.key("connectors"), "bot")
        await eventually(lambda: "working resolved stale expired runtime_lost" in rig.briefs())
        assert not asking.done()
    assert (await asking).expired
