"""`Agent` as its user sees it."""

import asyncio
import subprocess
from pathlib import Path

import pytest

from interrupt_bridge import Agent, Decision, errors
from tests.support import events as e
from tests.support.paths import ROOT
from tests.support.ports import free_port
from tests.support.processes import COMMAND, environment
from tests.support.promise import check_promise
from tests.support.waiting import eventually, until

EXAMPLES = ROOT / "examples"


@pytest.fixture
async def agent(rig):
    rig.worker()
    async with Agent("bot", rig.url, rig.stream) as agent:
        yield agent


async def waiting(bridge):
    async def pending():
        return [update async for update in bridge.pending()]

    return (await eventually(pending))[0]


async def story(rig):
    await eventually(lambda: (rig.briefs() or [""])[-1] in ("completed", "failed", "canceled"))
    check_promise(rig.log())
    return [" ".join(w for w in line.split() if w[3:4] != "_") for line in rig.briefs()]


@pytest.mark.parametrize(("reply", "approved"), [("once", 1), ("always", 1), ("reject", 0)])
async def test_a_decision_says_what_the_person_did(rig, agent, bridge, reply, approved):
    async with agent.turn(title="Release", directory=Path("/srv/app")) as turn:
        asking = asyncio.create_task(turn.permission("deploy", command="make deploy"))
        update = await waiting(bridge)
        await bridge.answer(update.interrupt.request_id, reply, message="Why", answered_by="ada")
        decision = await asking
    assert decision == Decision(reply, None, "Why", "ada", expired=False)
    assert (decision.approved, bool(decision)) == (approved, approved)
    assert update.interrupt.details.command == "make deploy"
    assert (update.metadata.bridge.runtime, len(update.interrupt.request_id)) == ("bot", 14)
    assert (await story(rig))[2:] == [f"working resolved replied {reply}", "completed"]


async def test_a_question_gives_its_answers(agent, bridge):
    async with agent.turn() as turn:
        asking = asyncio.create_task(turn.question("Where?", ("eu", "us"), multiple=True))
        request = (await waiting(bridge)).interrupt.request_id
        for empty in ([], [" "]):  # The decision would be true, with nothing decided.
            with pytest.raises(errors.AnswerNotOffered, match="no empty answer"):
                await bridge.answer(request, answers=[empty])
        await bridge.answer(request, answers=[["eu", "us"]])
        assert ((await asking).answers, bool(await asking)) == ([["eu", "us"]], True)


async def test_expiry_is_no_approval(rig, agent):
    async with agent.turn() as turn:
        decision = await turn.permission("deploy", expires_in=0.2)
    assert (decision, bool(decision)) == (Decision(expired=True), False)
    assert (await story(rig))[2:] == ["working resolved expired deadline", "completed"]


async def test_cancelling_the_await_withdraws_the_prompt_and_the_turn_goes_on(rig, agent, bridge):
    async with agent.turn() as turn:
        asking = asyncio.create_task(turn.permission("deploy"))
        request = (await waiting(bridge)).interrupt.request_id
        asking.cancel()
        await eventually(lambda: rig.briefs()[-1].endswith("expired canceled"))
        with pytest.raises(errors.RequestExpired):
            await bridge.answer(request, "once")
    assert (await story(rig))[-1] == "completed"


async def test_an_exception_fails_the_task_and_ends_its_other_prompts(rig, agent, bridge):
    with pytest.raises(KeyError):  # noqa: PT012
        async with agent.turn() as turn:
            asking = asyncio.create_task(turn.permission("deploy"))
            await waiting(bridge)
            raise KeyError("region")
    assert (await asking).expired
    assert (await turn.permission("afterwards")).expired
    assert (await story(rig))[2:] == ["working resolved expired turn_ended", "failed"]
    assert rig.log()[-1]["statusUpdate"]["status"]["message"]["parts"] == [
        {"text": "KeyError: 'region'"}
    ]


async def test_an_event_that_says_it_was_approved_approves_nothing(rig, agent, bridge):
    async with agent.turn() as turn:
        asking = asyncio.create_task(turn.permission("deploy"))
        rig.send(e.replied((await waiting(bridge)).interrupt.request_id), runtime="bot")
        assert not await asking


async def test_a_blocked_event_loop_holds_up_no_answer(rig, agent, bridge):
    async with agent.turn() as turn:
        asking = asyncio.create_task(turn.permission("deploy"))
        request = (await waiting(bridge)).interrupt.request_id
        command = [*COMMAND, "answer", request, "once"]
        subprocess.run(command, env=environment(rig.env), check=True)
        assert await asking


async def test_a_name_in_use_gets_a_number_and_is_free_again_afterwards(rig, agent):
    async with Agent("bot", rig.url, rig.stream) as second, Agent("bot", rig.url, rig.stream) as c:
        assert (agent.name, second.name, c.name) == ("bot", "bot~2", "bot~3")
    async with Agent("bot", rig.url, rig.stream) as again:
        assert again.name == "bot~2"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda turn: turn.permission(""), "name"),
        (lambda turn: turn.permission("x", command=["ls"]), "command"),
        (lambda turn: turn.permission("x", input={"when": object()}), "input"),
        (lambda turn: turn.permission("x", input={"n": float("nan")}), "input"),
        (lambda turn: turn.permission("x", command="x" * 2**23), "8 MiB"),
        (lambda turn: turn.permission("x", expires_in=0), "expires_in"),
        (lambda turn: turn.question("Where?", "eu"), "options"),
    ],
)
async def test_what_cannot_be_asked_is_refused_by_name(rig, agent, call, words):
    async with agent.turn() as turn:
        with pytest.raises(errors.SettingError, match=words):
            await call(turn)
    assert (await story(rig), rig.dead()) == (["working", "completed"], [])


async def test_an_ask_that_the_worker_cannot_use_does_not_hang(rig, agent):
    deep = {}
    for _ in range(70):
        deep = {"in": deep}
    async with agent.turn() as turn:
        assert (await turn.permission("x", input=deep)).expired
    assert b"nested" in rig.dead()[0][b"reason"]


async def test_a_wrong_start_is_an_error():
    for name in ("", "a\n", "x" * 512):
        with pytest.raises(errors.SettingError, match="name"):
            Agent(name)
    agent = Agent("bot", f"redis://127.0.0.1:{free_port()}")
    with pytest.raises(errors.RedisUnavailable):
        await agent.__aenter__()
    with pytest.raises(errors.SettingError, match="async with"):
        await agent.turn().__aenter__()


def test_the_examples_ask_and_hear(rig):
    rig.worker()
    subscriber = rig.start(command=EXAMPLES / "subscriber.py")
    until(lambda: rig.redis.pubsub_numsub(rig.channel)[0][1])
    bot = rig.start(command=EXAMPLES / "deploy_bot.py")
    for count, answer in enumerate((["once"], ["--answer", "eu"]), 1):
        until(lambda count=count: subscriber.stdout.count("show") == count)
        request = rig.run("pending").stdout.split()[0]
        assert rig.run("answer", request, *answer, "--by", "ada").returncode == 0
    assert (bot.process.wait(30), bot.stdout) == (0, "Deploying to 'eu', as 'ada' said\n")
    until(lambda: subscriber.stdout.count("remove") == 2)
    until(lambda: rig.briefs()[-1] == "completed")
