"""Each input has a limit: what is within it works, and what is past it is refused by name."""

import asyncio
import json
import threading
from contextlib import AsyncExitStack, ExitStack

import pytest
from a2a import types
from starlette.responses import Response

from interrupt_bridge.client.grants import Grant, Token
from interrupt_bridge.gateway import quotas
from interrupt_bridge.gateway.a2a.large_replies import LargeReplies
from interrupt_bridge.gateway.refusal import Refusal
from tests.gateway.test_answering import answered
from tests.support import events as e
from tests.support.a2a import (
    BEARER,
    BINDINGS,
    PERMISSION,
    QUESTION,
    TOKEN,
    connect,
    message,
    rpc,
    send,
    subscribe,
)


def test_a_search_a_url_the_headers_and_a_sign_in(rig, gateway):
    rig.send(e.asked("p", patterns=["ls"]), e.replied("p"))
    rig.settle()
    for path in ("/api/v1/history", "/api/v1/history.csv"):
        for text, status, words in (
            ("ls " * 50, 200, "ls"),
            ("ls " * 51, 400, "at most 50 words"),
            ("ls " * 2500, 400, "at most 1000 characters"),
            ("x" * 33_000, 414, "32 KiB"),
        ):
            reply = gateway.get(path, params={"text": text}, headers=BEARER)
            assert (reply.status_code, words in reply.text) == (status, True)
    for size, status in ((30_000, 200), (33_000, 431)):
        assert gateway.get("/healthz", headers={"X": "x" * size}).status_code == status
    for size, status in ((16_000, 200), (17_000, 413)):
        assert (
            gateway.post("/api/v1/sign-in", json={"token": TOKEN.ljust(size)}).status_code == status
        )


def test_a_tokens_name_patterns_and_number_and_a_message_to_send(rig):
    def refusal(*words, **options):
        done = rig.run(*words, **options)
        return done.returncode and done.stderr

    adding = "tokens", "add"
    assert "1 to 100 visible" in refusal(*adding, "x" * 101)
    for globs in ("x" * 513, "a\x1b", ",".join(["a"] * 101)):
        assert "at most 100 patterns" in refusal(*adding, "ada", "--runtime", globs)
    assert not refusal(*adding, "x" * 100, "--runtime", ",".join(["*a" * 256] * 100))

    rig.redis.hset(rig.key("tokens"), mapping=dict.fromkeys(range(999), "{}"))
    spare = f"{rig.stream}-spare"
    assert "1,000 tokens" in refusal(*adding, "ada", "--stream", spare, "--stream", rig.stream)
    assert not refusal(*adding, "ada", "--stream", spare)

    rig.connect_by_hand()
    assert "1 MiB" in refusal("send", "-", stdin=b"x" * (2**20 + 1))
    assert not refusal("send", "--no-wait", "-", stdin=b"x" * 2**20)


async def test_one_token_cannot_use_up_the_gateway(monkeypatch):
    monkeypatch.setattr(quotas, "REQUEST_SECONDS", 0.01)
    limits = quotas.Quotas()
    ada, *others = (Grant({"s": Token(name=str(n), can="read")}) for n in range(6))
    with ExitStack() as opened:
        for _ in range(2000):
            opened.enter_context(limits.counted(ada))
        with pytest.raises(Refusal, match="A token has at most 2,000"):
            opened.enter_context(limits.counted(ada))
        for n in range(8000):
            opened.enter_context(limits.counted(others[n % 5]))
        with pytest.raises(Refusal, match="A gateway has at most 10,000"):
            opened.enter_context(limits.counted(others[0]))
        async with AsyncExitStack() as reading:
            for grant in [ada] * 16 + others:
                await reading.enter_async_context(limits.turn_to_read(grant))
            with pytest.raises(Refusal, match="16 reads"):
                await reading.enter_async_context(limits.turn_to_read(ada))
    with limits.counted(ada):
        async with limits.turn_to_read(ada):
            pass


async def test_a_large_reply_is_encoded_off_the_event_loop():
    async def dispatch(handler):
        task = await handler.on_get_task(None, None)
        return Response(json.dumps([len(task.id), threading.get_ident()]))

    class Handler:
        async def on_get_task(self, *_):
            return replies.stand_in_for(types.Task(id="x" * size))

    for size, on_the_loop in ((100, True), (100_000, False)):
        replies = LargeReplies()
        length, thread = json.loads((await replies.respond(dispatch, Handler())).body)
        assert (length, thread == threading.get_ident()) == (size, on_the_loop)


@pytest.mark.live
async def test_large_tasks_are_whole_by_every_binding_and_end_a_page_early(rig, gateway):
    text = "x" * 400_000
    for name in "abc":
        parts = (e.part(f"{name}{n}", "text", "m", name, text=text) for n in range(11))
        rig.send(e.busy(name), *parts, task_id=name)
    rig.settle()
    page = rpc(gateway, "ListTasks", listing := {"includeArtifacts": True})
    rest = rpc(gateway, "ListTasks", listing | {"pageToken": page["nextPageToken"]})
    assert [[task["id"] for task in each["tasks"]] for each in (page, rest)] == [["c", "b"], ["a"]]
    assert len(rpc(gateway, "tasks/get", {"id": "a"}, None)["artifacts"]) == 11
    for binding, name in zip(BINDINGS, "ab", strict=True):
        async with connect(gateway, binding=binding) as client:
            assert len((await client.get_task(types.GetTaskRequest(id=name))).artifacts) == 11
            await (stream := subscribe(client, name)).next()
            rig.send(e.idle(name))
            assert (await stream.finish(), stream.texts()) == (["completed"], [text] * 11)


async def test_an_open_stream_holds_no_turn_to_read(rig, gateway):
    rig.send(e.asked("p"), task_id="t")
    rig.settle()
    async with connect(gateway) as client:
        streams = [subscribe(client, "t") for _ in range(quotas.MOST_LARGE_READS + 4)]
        await asyncio.gather(*(stream.next() for stream in streams))
        rig.send(e.abort())
        assert {(await stream.finish())[-1] for stream in streams} == {"canceled"}


async def test_an_answers_own_fields_on_every_route(rig, gateway):
    rig.connect_by_hand()
    rig.send(e.asked("p"), e.question("q"), task_id="t")
    rig.settle()
    rejection = {"request_id": "p", "reply": "reject", "message": "x" * 16_384}
    for method, said, limit in (
        (PERMISSION, rejection | {"message": "x" * 16_385}, "16384"),
        (QUESTION, {"request_id": "q", "answers": [["x" * 65_537]]}, "65536"),
        (QUESTION, {"request_id": "q", "answers": [["x"] * 1001]}, "1000"),
    ):
        for error in (rpc(gateway, method, said), send(gateway, "", said, taskId="t")):
            assert (error["code"], limit in error["message"]) == (-32602, True)
        for path, body in (
            ("/message:send?A2A-Version=1.0", {"message": message(said, taskId="t")}),
            ("/api/v1/answer", said | {"runtime": "default", "stream": rig.stream}),
        ):
            reply = gateway.post(path, json=body, headers=BEARER)
            assert (reply.status_code, limit in reply.text) == (400, True)
    assert "512" in rpc(gateway, PERMISSION, rejection | {"answered_by": "x" * 513})["message"]
    assert rig.commands() == []
    end = e.replied("p", reply="reject")
    command, result = await answered(rig, end, gateway, PERMISSION, rejection)
    assert (command["message"], result["ok"]) == (rejection["message"], True)
