"""`answer()` with a connector that is played by hand, as docs/how-to/own-connector.md describes."""

import asyncio
import json

import pytest
import redis

from interrupt_bridge import Client, errors
from interrupt_contracts.commands import Command
from tests.support import events as e
from tests.support.a2a import file, send, start_gateway
from tests.support.redis_server import client_for, documented_users
from tests.support.rig import Rig
from tests.support.waiting import eventually, take, until


@pytest.fixture
async def bridge(rig):
    rig.worker()
    rig.connect_by_hand()
    rig.send(e.asked("per"), e.question("que"), directory="/srv/app")
    rig.settle()
    async with rig.client() as bridge:
        yield bridge


async def queue(bridge, *arguments, **options):
    with pytest.raises(errors.AnswerUnconfirmed):
        await bridge.answer(*arguments, **options, timeout=0)


async def test_an_answer_becomes_a_command_and_returns_once_it_is_resolved(rig, bridge):
    answering = asyncio.create_task(bridge.answer("per", "reject", message="No", answered_by="ada"))
    (command,) = await eventually(rig.commands)
    assert Command.model_validate(command).root.model_dump(exclude_none=True) == command
    assert command == {
        "version": 1,
        "kind": "answer",
        "request_id": "per",
        "type": "permission",
        "session_id": e.ROOT,
        "directory": "/srv/app",
        "reply": "reject",
        "message": "No",
        "answered_by": "ada",
    }
    assert not answering.done()
    rig.send(e.replied("per", reply="reject"))
    await answering


async def test_of_many_answers_at_once_the_first_wins(rig, bridge):
    replies = ["once", "always", "reject"] * 10
    calls = (bridge.answer("per", reply, timeout=0) for reply in replies)
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    (command,) = rig.commands()
    for reply, outcome in zip(replies, outcomes, strict=True):
        won = reply == command["reply"]
        assert type(outcome) is (errors.AnswerUnconfirmed if won else errors.AlreadyAnswered)


async def test_repeating_an_answer_is_harmless_after_it_is_resolved_too(rig, bridge):
    await queue(bridge, "que", answers=[["Yes"]])
    rig.send(e.answered("que"))
    rig.settle()
    await bridge.answer("que", answers=[["Yes"]])
    with pytest.raises(errors.AlreadyAnswered):
        await bridge.answer("que", answers=[["No"]])
    assert len(rig.commands()) == 1


async def test_each_refusal_has_its_own_error_and_queues_nothing(rig, bridge):
    rig.send(e.asked("done"), e.replied("done"), e.asked("late"), e.expired("late"))
    rig.send(e.replied("early"))
    rig.send(e.asked("far"), runtime="unconnected")
    rig.send(e.asked("deaf"), runtime="listener")
    rig.connect_by_hand("listener", commands=["prompt"])
    rig.settle()
    for error, request, answer in [
        (errors.UnknownRequest, "nothing", {"reply": "once"}),
        (errors.UnknownRequest, "early", {"reply": "once"}),
        (errors.AlreadyAnswered, "done", {"reply": "reject"}),
        (errors.RequestExpired, "late", {"reply": "once"}),
        (errors.WrongAnswerType, "per", {"answers": [["Yes"]]}),
        (errors.WrongAnswerType, "per", {"reply": "reject", "type": "question"}),
        (errors.WrongAnswerType, "que", {"reply": "once"}),
        (errors.WrongAnswerCount, "que", {"answers": [["Yes"], ["No"]]}),
        (errors.WrongAnswerCount, "que", {"answers": [["Yes", "No"]]}),
        (errors.RuntimeOffline, "far", {"reply": "once"}),
        (errors.RuntimeOffline, "deaf", {"reply": "once"}),
        (errors.SettingError, "per", {"reply": "yes"}),
        (errors.SettingError, "que", {"answers": ["Yes"]}),
        (errors.SettingError, "per", {}),
    ]:
        with pytest.raises(error):
            await bridge.answer(request, **answer)
    assert rig.redis.keys(rig.key("commands:*")) == []


async def test_an_id_that_two_runtimes_share_must_be_narrowed(rig, bridge):
    rig.send(e.asked("per"), runtime="second")
    rig.settle()
    with pytest.raises(errors.AmbiguousId, match=r"'default'.*'second'"):
        await bridge.answer("per", "once")
    await queue(bridge, "per", "once", runtime="default")
    assert len(rig.commands()) == 1


async def test_an_answer_and_the_deadline_compete_for_one_claim(rig):
    worker = rig.worker("--interrupt-ttl", 2)
    rig.connect_by_hand()
    rig.send(e.asked("claimed"), e.asked("ignored"))
    rig.settle()
    async with rig.client() as bridge:
        await queue(bridge, "claimed", "once")
        until(lambda: "working resolved ignored expired deadline" in rig.briefs())
        assert [update.interrupt.request_id async for update in bridge.pending()] == ["claimed"]

        # As if the claim's minute were over, with no worker up to expire the prompt.
        worker.stop()
        field = "cdefault\x1fclaimed"
        claim = json.loads(rig.redis.hget(rig.key("state"), field))
        rig.redis.hset(rig.key("state"), field, json.dumps(claim | {"until": 1}))
        with pytest.raises(errors.RequestExpired):
            await bridge.answer("claimed", "reject")
    rig.worker()
    until(lambda: "working resolved claimed expired deadline" in rig.briefs())


async def say_private_things(rig):
    send(start_gateway(rig), "private words", file(b"private", "text/plain", "private.txt"))
    async with rig.client() as bridge:
        await queue(bridge, "per", "reject", message="private words")


def contents(client, key):
    readers = {b"hash": client.hgetall, b"stream": client.xrange, b"string": client.get}
    return readers.get(client.type(key), lambda _: None)(key)


async def test_the_documented_acls_let_each_role_do_its_job_and_never_approve(start_redis):
    server = start_redis(*documented_users())
    server.kill()
    server.start()
    producer, subscriber = (
        f"redis://{user}:PASSWORD@127.0.0.1:{server.port}" for user in ("producer", "subscriber")
    )
    with Rig(server.url, stream="runtime-events") as rig:
        rig.worker(env={"BRIDGE_CHANNEL": ""})
        rig.connect_by_hand(media_types=["text/*"])
        channel = client_for(subscriber).pubsub(ignore_subscribe_messages=False)
        channel.subscribe("a2a-status-updates")
        channel.get_message(timeout=10)
        fed = rig.run(
            "feed", "-", "--redis-url", producer, stdin=json.dumps(e.asked("per")).encode()
        )
        assert fed.returncode == 0, fed.stderr
        assert b'"per"' in channel.get_message(timeout=10)["data"]
        async with Client(subscriber) as bridge:
            assert await take(bridge.subscribe("0"), 1) == [u async for u in bridge.pending()]
            assert await bridge.offsets() != {rig.stream: "0-0"}
            with pytest.raises(errors.RedisUnavailable, match="permissions"):
                await bridge.answer("per", "once")
        listed = rig.run("pending", "--redis-url", subscriber)
        assert (listed.stdout.split()[0], listed.stderr) == ("per", "")
        assert "permissions" in rig.run("history", "--redis-url", subscriber).stderr
        with pytest.raises(redis.exceptions.NoPermissionError):
            client_for(subscriber).xread({rig.key("history"): 0})
        await say_private_things(rig)
        holders = [
            key for key in rig.redis.scan_iter() if "private" in str(contents(rig.redis, key))
        ]
        assert len(holders) >= 2
        for key in holders:
            with pytest.raises(redis.exceptions.NoPermissionError):
                client_for(subscriber).hget(key, "")
        for url in (producer, subscriber):
            with pytest.raises(redis.exceptions.NoPermissionError):
                client_for(url).xadd(rig.key("commands:default"), {"command": "{}"})
        with pytest.raises(redis.exceptions.NoPermissionError):
            client_for(producer).xrange(rig.stream)
