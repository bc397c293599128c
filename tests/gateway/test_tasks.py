import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from a2a import types

from tests.support import events as e
from tests.support.a2a import (
    BEARER,
    Stream,
    connect,
    request,
    rpc,
    send,
    start_gateway,
    state,
    subscribe,
)
from tests.support.rig import Rig
from tests.support.tiers import short_and_full
from tests.support.waiting import eventually, until


async def test_a_task_begun_elsewhere_shows_all_its_prompts_and_can_be_followed(rig, gateway):
    rig.send(*(e.asked(f"p{n}") for n in range(70)), e.replied("p0"), task_id="t")
    rig.settle()
    async with connect(gateway) as client:
        stream = subscribe(client, "t")
        task = (await stream.next())["task"]
        assert task["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
        shown = [interrupt["request_id"] for interrupt in task["metadata"]["shared"]["interrupts"]]
        assert shown == [f"p{n}" for n in range(1, 70)]
        rig.send(e.abort())
        briefs = await stream.finish()
    assert (len(briefs), briefs[-1]) == (70, "canceled")
    until(lambda: gateway.metric("bridge_gateway_streams", headers=BEARER) == 0)
    assert rpc(gateway, "SubscribeToTask", {"id": "t"})["code"] == -32004
    assert rpc(gateway, "GetTask", {"id": "unknown"})["code"] == -32001


async def test_a_stop_with_a_stream_open_logs_no_error(rig, gateway):
    rig.send(e.asked("p"), task_id="t")
    rig.settle()
    async with connect(gateway) as client:
        await (stream := subscribe(client, "t")).next()
        assert gateway.stop() == 0
    assert stream.task["id"] == "t"
    assert '"level": "error"' not in gateway.stderr


@pytest.mark.parametrize("count", short_and_full(60, 300))
async def test_streams_that_join_at_any_moment_have_no_gap_or_repeat(rig, gateway, count):
    rig.send(e.busy(), e.part("text", "text", "m", text=""), task_id="t")
    rig.settle()
    words = [f"word{n} " for n in range(count)]
    async with connect(gateway) as client:
        streams, opening = [], []
        for n, word in enumerate(words):
            rig.send(e.delta("text", word), e.asked(f"p{n}"), e.replied(f"p{n}"))
            if n % (count // 10) == 0:
                streams.append(subscribe(client, "t"))
                opening.append(asyncio.create_task(streams[-1].next()))
            await asyncio.sleep(0)
        await asyncio.gather(*opening)
        rig.send(e.idle())
        for stream in streams:
            await stream.finish()
            assert stream.texts() == ["".join(words)]
            updates = [event["statusUpdate"] for event in stream.seen if "statusUpdate" in event]
            numbers = [update["metadata"]["shared"]["stream"]["sequence"] for update in updates]
            assert numbers == list(range(2 * count + 3)[-len(numbers) :])
            waited = stream.task["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
            assert (numbers[0] % 2 == 1) == waited


def test_tasks_are_listed_latest_first_in_pages_and_by_filter(rig, gateway):
    for n in range(250):
        rig.send(e.busy(f"s{n}"), task_id=f"t{n:03}", context_id=f"c{n % 2}")
    rig.send(e.part("p", "text", "m", "s7", text="Hi"), e.asked("p", "s7"))
    rig.settle()

    def ids(**params):
        found, token = [], ""
        while True:
            page = rpc(gateway, "ListTasks", {"pageSize": 60, "pageToken": token} | params)
            found += [task["id"] for task in page["tasks"]]
            if not (token := page["nextPageToken"]):
                assert page["totalSize"] == len(found)
                return found

    everything = ids()
    assert sorted(everything) == [f"t{n:03}" for n in range(250)]
    assert everything.index("t007") < everything.index("t200") < everything.index("t000")
    assert ids(contextId="c1") == [name for name in everything if int(name[1:]) % 2]
    assert ids(statusTimestampAfter="2999-01-01T00:00:00Z") == []
    waiting = {"status": "TASK_STATE_INPUT_REQUIRED", "includeArtifacts": True}
    (task,) = rpc(gateway, "ListTasks", waiting)["tasks"]
    assert (task["id"], task["artifacts"][0]["parts"]) == ("t007", [{"text": "Hi"}])
    assert rpc(gateway, "ListTasks", {"pageToken": "bm9wZQ=="})["code"] == -32602


def test_a_message_is_submitted_once_and_can_be_withdrawn(rig, gateway):
    rig.connect_by_hand()
    first, again = (send(gateway, messageId="m", contextId="c")["task"] for _ in range(2))
    assert first == again
    assert state(gateway, first["id"]) == "SUBMITTED"
    assert rpc(gateway, "ListTasks", {})["totalSize"] == 1
    assert send(gateway, "another", contextId="c")["code"] == -32004
    (command,) = rig.commands()
    assert (command["kind"], command["task_id"], command["text"]) == ("prompt", first["id"], "hi")

    assert (
        rpc(gateway, "CancelTask", {"id": first["id"]})["status"]["state"] == "TASK_STATE_CANCELED"
    )
    assert rpc(gateway, "CancelTask", {"id": first["id"]})["code"] == -32002
    assert send(gateway, taskId=first["id"])["code"] == -32004
    assert send(gateway, "another", contextId="c")["task"]["id"] != first["id"]


def test_an_undelivered_prompt_fails_its_task(rig, gateway):
    rig.connect_by_hand()
    task_id = send(gateway)["task"]["id"]
    rig.redis.zadd(rig.key("submitted"), {task_id: 1})  # As if its minute were over.
    until(lambda: state(gateway, task_id) == "FAILED")
    assert "never reached" in str(rpc(gateway, "GetTask", {"id": task_id})["status"]["message"])


def test_version_0_3_is_served(rig, gateway):
    rig.send(e.asked("p"), task_id="t")
    rig.settle()
    task = rpc(gateway, "tasks/get", {"id": "t"}, version=None)
    assert (task["kind"], task["status"]["state"]) == ("task", "input-required")


async def test_the_hubs_stream_says_working_and_a_resent_prompt_joins_it(rig, gateway):
    rig.connect_by_hand()
    async with connect(gateway, "/hub") as hub, connect(gateway) as standard:
        first = Stream(hub.send_message(request("go", contextId="c")))
        task_id = (await first.next())["task"]["id"]
        rig.send(e.started(), e.busy(), task_id=task_id, context_id="c")
        rig.send(e.part("text", "text", "m", text="So far"), e.asked("p1"), e.asked("p2"))
        await eventually(lambda: len(rig.briefs()) == 3)
        resent, true = (
            Stream(hub.send_message(request("go", contextId="c"))),
            subscribe(standard, task_id),
        )
        assert (await resent.next())["task"]["id"] == task_id
        await true.next()

        other = Stream(hub.send_message(request("something else", contextId="c")))
        await other.finish()
        assert "Allow bash" in other.seen[0]["message"]["parts"][0]["text"]

        rig.send(e.replied("p1"), e.replied("p2"), e.error(), e.idle())
        ending = [
            "working resolved p1 replied once",
            "working",
            "working resolved p2 replied once",
            "failed",
        ]
        assert await first.finish() == ["working", "working asked p1", "working asked p2", *ending]
        assert await resent.finish() == ["working asked p1", "working asked p2", *ending]
        assert (await true.finish())[1] == "input-required"
    assert first.texts() == resent.texts() == ["So far"]
    assert len(rig.commands()) == 1
    assert rig.briefs()[1] == "input-required asked p1"


async def test_the_hubs_retry_gets_a_task_that_ended_while_the_gateway_was_away(rig, gateway):
    def say_go(hub):
        return Stream(hub.send_message(request("go", contextId="c")))

    async def play(stream):
        task_id = (await stream.next())["task"]["id"]
        rig.send(e.started(), e.busy(), task_id=task_id, context_id="c")
        rig.send(e.part(task_id, "text", task_id, text="Done"), e.idle())
        return task_id

    rig.connect_by_hand()
    async with connect(gateway, "/hub") as hub:
        await (lost := say_go(hub)).next()
        gateway.kill()
    first = lost.task["id"]
    rig.send(e.started(), e.busy(), task_id=first, context_id="c")
    rig.send(e.part("text", "text", "m", text="Done"), e.idle())
    rig.settle()
    async with connect(restarted := start_gateway(rig), "/hub") as hub:
        assert await (retry := say_go(hub)).finish() == ["completed"]
        assert (retry.task["id"], retry.texts(), len(rig.commands())) == (first, ["Done"], 1)

        # Once the hub has had a task's end, the same words begin a new turn.
        second = await play(again := say_go(hub))
        assert (await again.finish())[-1] == "completed"
        third = (await say_go(hub).next())["task"]["id"]
    async with connect(restarted, "/hub") as hub:
        await hub.cancel_task(types.CancelTaskRequest(id=third))
        fourth = (await say_go(hub).next())["task"]["id"]
    assert [command["task_id"] for command in rig.commands()] == [first, second, third, fourth]


def test_an_answer_is_not_refused_afterwards_for_a_task_id_that_another_stream_has(rig):
    with Rig(rig.url) as other:
        rig.env["BRIDGE_STREAM"] = f"{rig.stream},{other.stream}"
        rig.worker()
        gateway = start_gateway(rig)
        rig.connect_by_hand()
        for each, context in ((rig, "ours"), (other, "theirs")):
            each.send(e.asked("p"), task_id="t", context_id=context)
            each.settle()
        with ThreadPoolExecutor() as pool:
            reply = pool.submit(send, gateway, {"reply": "once"}, contextId=e.ROOT)
            until(rig.commands)
            rig.send(e.replied("p"))
            assert reply.result()["task"]["contextId"] == "ours"
