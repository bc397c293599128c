"""Whatever the worker has accepted is served, and no task holds up another."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from a2a import types
from a2a.client import ClientConfig, ClientFactory

from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.store import bounded
from tests.support import events as e
from tests.support.a2a import BEARER, BINDINGS, connect, message, rpc, send, subscribe
from tests.support.ports import LOCAL
from tests.support.waiting import until

AWKWARD = [
    {"deep": json.loads('{"a":' * 55 + "0" + "}" * 55)},
    {"deep": json.loads("[" * 55 + "]" * 55)},
    {"wide": [0] * 5001},
    {"large": 2**63 + 1},
]


def awkward_calls(prefix):
    for n, value in enumerate(AWKWARD):
        state = {"status": "running", "input": value}
        yield e.part(f"{prefix}{n}", "tool", "m", tool="x", callID=f"c{n}", state=state)
        yield e.asked(f"{prefix}{n}", input=value)


def inputs_in(value):
    if isinstance(value, dict) and "input" in value:
        return [json.loads(value["input"])]
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [found for each in inner for found in inputs_in(each)]


async def test_an_input_that_protobuf_cannot_carry_is_served_as_json_text(rig, gateway):
    rig.send(e.busy(), *awkward_calls("early"), task_id="t")
    rig.settle()
    assert rig.dead() == []
    async with connect(gateway) as client, connect(gateway, "/hub") as hub:
        await client.get_task(types.GetTaskRequest(id="t"))
        await client.list_tasks(types.ListTasksRequest(include_artifacts=True))
        assert inputs_in(rpc(gateway, "tasks/get", {"id": "t"}, None)["artifacts"]) == AWKWARD
        stream, for_hub = subscribe(client, "t"), subscribe(hub, "t")
        await stream.next()
        await for_hub.next()
        rig.send(*awkward_calls("late"), e.abort())
        await stream.finish()
        await for_hub.finish()
    assert inputs_in(stream.task["artifacts"]) == AWKWARD
    assert inputs_in(stream.task["metadata"]["shared"]["interrupts"]) == AWKWARD
    twice = [value for value in AWKWARD for _ in range(2)]
    assert inputs_in(stream.seen[1:]) == twice
    # At the first prompt, the hub gets the calls that have not ended again.
    assert inputs_in(for_hub.seen[1:]) == AWKWARD * 3 + twice


async def test_a_stream_that_is_behind_gets_the_same_text_in_fewer_updates(rig, gateway):
    rig.send(e.busy(), *(e.part(name, "text", "m", text="") for name in "ab"), task_id="t")
    rig.settle()
    words = [f"word{n} " for n in range(1000)]
    deltas = [e.delta(name, word) for word in words for name in "ab"]
    async with connect(gateway) as client:
        stream = subscribe(client, "t")
        await stream.next()
        gateway.pause()
        rig.send(*deltas[:1000], e.asked("p"), e.replied("p"), *deltas[1000:])
        rig.send(e.part("b", "text", "m", text="anew"), *[e.delta("b", "!")] * 50, e.idle())
        rig.settle()
        gateway.resume()
        await stream.asked()
        assert stream.texts() == ["".join(words[:500])] * 2
        await stream.finish()
    assert stream.texts() == ["".join(words), "anew" + "!" * 50]
    assert len(stream.seen) < len(deltas) / 2
    updates = [update for event in stream.seen[1:] for update in event.values()]
    numbers = [int(u["metadata"]["bridge"]["offset"].partition("-")[2]) for u in updates]
    assert numbers == sorted(set(numbers))


async def test_a_long_text_is_read_in_replies_of_bounded_size(rig, monkeypatch):
    rig.worker()
    words = [f"{n:600}" for n in range(600)] + [str(n) * 400_000 for n in range(6)]
    rig.send(e.busy(), e.part("a", "text", "m", text=""), task_id="t")
    rig.send(*(e.delta("a", word) for word in words), e.delta("a", "end"))
    rig.settle()
    async with Client(rig.url, streams=rig.stream) as client:
        connection, sizes = client.scope.stores[rig.stream].connection, []
        run = connection.run

        async def measured(*arguments):
            values = await run(*arguments)
            sizes.append(sum(map(len, filter(None, values))))
            return values

        monkeypatch.setattr(connection, "run", measured)
        (piece,) = (await client.tasks.read("t")).output
    assert piece.content == "".join(words) + "end"
    assert max(sizes) < bounded.PAGE_BYTES + 401_000 < sum(sizes)


def test_one_message_sent_many_times_at_once_gives_all_the_one_task(rig, gateway):
    rig.connect_by_hand()
    with ThreadPoolExecutor(20) as pool:
        for n in range(5):
            fields = {"messageId": f"m{n}"} | ({"contextId": f"c{n}"} if n else {})
            replies = [pool.submit(send, gateway, **fields) for _ in range(20)]
            assert len({reply.result()["task"]["id"] for reply in replies}) == 1
    assert len(rig.commands()) == 5


@pytest.mark.parametrize("then", [e.busy(), e.idle(), e.question("next")], ids=lambda x: x["type"])
def test_a_copy_of_an_answer_that_is_just_taking_effect_gets_the_task(rig, gateway, then):
    rig.connect_by_hand()
    rig.send(e.question("q"), task_id="t")
    rig.settle()
    params = {"message": message("yes", taskId="t"), "configuration": {"returnImmediately": True}}
    call = rpc, gateway, "SendMessage", params
    with ThreadPoolExecutor(20) as pool:
        replies = [pool.submit(*call)]
        until(rig.commands)
        rig.send(e.answered("q"), then)
        rig.settle()
        replies += [pool.submit(*call) for _ in range(19)]
        assert {reply.result()["task"]["id"] for reply in replies} == {"t"}
    assert len(rig.commands()) == 1


@pytest.mark.live
async def test_a_client_with_the_usual_timeout_stays_while_a_person_thinks(rig, gateway):
    rig.send(e.asked("p"), task_id="t")
    rig.settle()
    async with httpx.AsyncClient(headers=BEARER, **LOCAL) as http:
        streams = []
        for binding in BINDINGS:
            config = ClientConfig(httpx_client=http, supported_protocol_bindings=[binding])
            streams.append(subscribe(await ClientFactory(config).create_from_url(gateway.url), "t"))
            await streams[-1].next()
        asyncio.get_running_loop().call_later(8, rig.send, e.replied("p"), e.idle())
        for briefs in await asyncio.gather(*(stream.finish() for stream in streams)):
            assert briefs[-1] == "completed"
