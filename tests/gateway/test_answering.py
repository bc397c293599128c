import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import events as e
from tests.support.a2a import (
    BEARER,
    PERMISSION,
    QUESTION,
    REJECT,
    connect,
    file,
    message,
    rpc,
    send,
    shared,
    start_gateway,
    subscribe,
)
from tests.support.waiting import eventually, until


async def answered(rig, resolution, *call, **options):
    """Make a call that must queue one answer, and play the runtime that takes it."""
    before = len(rig.commands())
    calling = asyncio.create_task(asyncio.to_thread(rpc, *call, **options))
    (command,) = await eventually(lambda: rig.commands()[before:])
    rig.send(resolution)
    return command, await calling


async def assert_a_data_part_rejects(rig, gateway, asked):
    name, is_question = asked["properties"]["id"], asked["type"] == "question.asked"
    said = message({"request_id": name, "reply": "reject"}, taskId="t")
    params = {"message": said, "configuration": {"returnImmediately": True}}
    end = e.rejected(name) if is_question else e.replied(name, reply="reject")
    command, result = await answered(rig, end, gateway, "SendMessage", params)
    assert (command["request_id"], result["task"]["id"]) == (name, "t")


async def test_the_extension_lists_and_answers(rig, gateway):
    rig.connect_by_hand()
    rig.send(e.asked("p"), e.question("q1"), e.question("q2"), task_id="t")
    rig.settle()
    items = rpc(gateway, "a2a.interrupt.list", {}, version=None)["items"]
    assert [
        (i["request_id"], i["interrupt_type"], i["session_id"], i["task_id"]) for i in items
    ] == [
        ("p", "permission", e.ROOT, "t"),
        ("q1", "question", e.ROOT, "t"),
        ("q2", "question", e.ROOT, "t"),
    ]
    for method, params, resolution in [
        (PERMISSION, {"request_id": "p", "reply": "once"}, e.replied("p")),
        (QUESTION, {"request_id": "q1", "answers": [["Yes"]]}, e.answered("q1")),
        (REJECT, {"request_id": "q2"}, e.rejected("q2")),
    ]:
        command, result = await answered(rig, resolution, gateway, method, params, version=None)
        assert params.items() <= command.items()
        assert result == {"ok": True, "request_id": params["request_id"]}


async def test_the_extensions_errors_have_the_hubs_types(rig, gateway):
    rig.send(e.asked("p"), e.asked("late"), e.expired("late"), e.question("q"))
    rig.settle()
    for method, params, kind in [
        (PERMISSION, {"request_id": "none", "reply": "once"}, "INTERRUPT_REQUEST_NOT_FOUND"),
        (PERMISSION, {"request_id": "late", "reply": "once"}, "INTERRUPT_REQUEST_EXPIRED"),
        (PERMISSION, {"request_id": "q", "reply": "reject"}, "INTERRUPT_TYPE_MISMATCH"),
        (REJECT, {"request_id": "p"}, "INTERRUPT_TYPE_MISMATCH"),
        (PERMISSION, {"request_id": "p", "reply": "once"}, "RUNTIME_OFFLINE"),
    ]:
        assert rpc(gateway, method, params, path="/hub")["data"]["type"] == kind
    assert "params.reply" in rpc(gateway, PERMISSION, {"request_id": "p", "reply": "ok"})["message"]
    assert rpc(gateway, QUESTION, {"request_id": "q", "answers": []})["code"] == -32602
    rig.connect_by_hand()
    said = {"request_id": "p", "reply": "once"}
    assert (await answered(rig, e.replied("p"), gateway, PERMISSION, said, path="/hub"))[1]["ok"]


@pytest.mark.parametrize(
    "prompts",
    [[e.asked("p")], [e.question("q"), e.question("q2")], [e.asked("p"), e.question("q")]],
)
async def test_free_text_approves_nothing_and_is_told_how_to_answer(rig, gateway, prompts):
    rig.connect_by_hand()
    rig.send(*prompts, task_id="t")
    rig.settle()
    for part in ("once", "yes", '{"reply": "once"}', {"request_id": "other", "reply": "once"}):
        status = rpc(gateway, "SendMessage", {"message": message(part, taskId="t")})["task"][
            "status"
        ]
        assert status["state"] == "TASK_STATE_INPUT_REQUIRED"
        assert "To answer, send the data part" in status["message"]["parts"][0]["text"]
    assert rig.commands() == []
    await assert_a_data_part_rejects(rig, gateway, prompts[0])


async def test_a_message_answers_where_it_can_mean_one_thing(rig, gateway):
    rig.connect_by_hand()
    rig.send(e.question("q"), task_id="t")
    rig.settle()
    words = {
        "message": message("yes", contextId=e.ROOT),
        "configuration": {"returnImmediately": True},
    }
    command, result = await answered(rig, e.answered("q"), gateway, "SendMessage", words)
    assert command["answers"] == [["Yes"]]
    assert result["task"]["status"]["state"] == "TASK_STATE_WORKING"

    rig.send(e.question("next"))
    rig.settle()
    assert rpc(gateway, "SendMessage", words)["task"]["id"] == "t"
    assert len(rig.commands()) == 1

    rig.send(e.asked("p"))
    rig.settle()
    data = {"message": message({"request_id": "p", "reply": "once"}, taskId="t")}
    command, _ = await answered(rig, e.replied("p"), gateway, "SendMessage", data)
    assert (command["request_id"], command["reply"]) == ("p", "once")


@pytest.mark.live
def test_a_retry_of_an_unconfirmed_answer_has_no_effect_on_what_follows(rig, gateway):
    rig.connect_by_hand()
    rig.send(e.busy(), e.question("q"), task_id="t")
    rig.settle()
    params = {"message": message("yes", contextId=e.ROOT)}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(rpc, doomed := start_gateway(rig), "SendMessage", params)
        until(rig.commands)
        doomed.kill()
        assert first.exception()
    for events in ([e.answered("q"), e.question("next")], [e.idle()]):
        rig.send(*events)
        rig.settle()
        assert "is now over" in rpc(gateway, "SendMessage", params)["message"]
    assert [command["request_id"] for command in rig.commands()] == ["q"]


async def test_a_misspelt_or_empty_id_does_not_stand_for_whichever_prompt_waits(rig, gateway):
    rig.connect_by_hand()
    rig.send(e.asked("p2"), task_id="t")
    rig.settle()
    for named in ({"requestID": "p1"}, {"request_id": ""}, {"request_id": 0}):
        assert "task" in send(gateway, named | {"reply": "once"}, taskId="t")
    assert "'id'" in send(gateway, {"id": "p1", "reply": "once"}, taskId="t")["message"]
    assert rig.commands() == []
    await assert_a_data_part_rejects(rig, gateway, e.asked("p2"))


async def test_text_picks_the_option_that_it_spells_exactly(rig, gateway):
    rig.connect_by_hand()
    rig.send(e.question("q", questions=[{"question": "?", "options": ["-r", "-R"]}]), task_id="t")
    rig.settle()
    words = {"message": message("-r", taskId="t"), "configuration": {"returnImmediately": True}}
    command, _ = await answered(rig, e.answered("q"), gateway, "SendMessage", words)
    assert command["answers"] == [["-r"]]


@pytest.mark.parametrize(
    ("then", "state"), [(e.idle(), "COMPLETED"), (e.asked("next"), "INPUT_REQUIRED")]
)
async def test_a_blocking_answer_returns_when_the_task_ends_or_waits_again(
    rig, gateway, then, state
):
    rig.connect_by_hand()
    rig.send(e.busy(), e.asked("p"), task_id="t")
    rig.settle()
    params = {"message": message({"reply": "once"}, taskId="t")}
    calling = asyncio.create_task(asyncio.to_thread(rpc, gateway, "SendMessage", params))
    await eventually(rig.commands)
    rig.send(e.replied("p"))
    await eventually(lambda: gateway.metric("bridge_gateway_streams", headers=BEARER))
    rig.send(e.part("text", "text", "m", text="It ran."), then)
    task = (await calling)["task"]
    assert task["status"]["state"] == f"TASK_STATE_{state}"
    assert task["artifacts"][0]["parts"] == [{"text": "It ran."}]


async def test_what_comes_with_an_answer_is_passed_on_or_stops_it(rig, gateway):
    rig.connect_by_hand(prompt_fields=["model"])
    same = shared("a/b", e.ROOT) | {"opencode": {"directory": "/srv/app"}}
    task_id = send(gateway, metadata=shared("a/b"))["task"]["id"]
    rig.send(e.asked("p"), task_id=task_id, directory="/srv/app")
    rig.settle()
    yes, no = {"reply": "once"}, {"reply": "reject"}
    for parts, metadata, named in [
        (["Only in /tmp", yes], {}, "the text part"),
        (["One reason", no | {"message": "Another"}], {}, "the text part"),
        ([yes, file(b"x", "text/plain")], {}, "parts[1]"),
        ([yes, no], {}, "parts[1]"),
        ([yes], shared("a/other"), "metadata.shared.model"),
        ([yes], shared(session="other"), "metadata.shared.session.id"),
        ([yes], {"opencode": {"directory": "/srv/lib"}}, "metadata.opencode.directory"),
    ]:
        assert named in send(gateway, *parts, taskId=task_id, metadata=metadata)["message"]
    rig.connect_by_hand(passes_messages=False)
    assert "the text part" in send(gateway, "Use git", no, taskId=task_id)["message"]
    assert len(rig.commands()) == 1

    rig.connect_by_hand()
    said = message("Use git", no, taskId=task_id, metadata=same)
    params = {"message": said, "configuration": {"returnImmediately": True}}
    command, _ = await answered(rig, e.replied("p", reply="reject"), gateway, "SendMessage", params)
    assert (command["reply"], command["message"]) == ("reject", "Use git")


async def test_in_the_hub_a_call_that_waits_never_looks_completed(rig, gateway):
    def call(name, status):
        return e.part(name, "tool", "m", tool="bash", callID=name, state={"status": status})

    rig.send(e.busy(), call("done", "completed"), call("a", "running"), e.asked("pa"), task_id="t")
    rig.settle()
    async with connect(gateway, "/hub") as client:
        await (stream := subscribe(client, "t")).next()
        rig.send(call("b", "running"), e.asked("pb"), e.replied("pa"), e.replied("pb"))
        rig.send(call("a", "completed"), e.asked("pc"), e.replied("pc", reply="reject"), e.abort())
        await stream.finish()
    updates = [event["artifactUpdate"] for event in stream.seen if "artifactUpdate" in event]
    calls = [update["artifact"]["parts"][0]["data"] for update in updates]
    assert {
        name: [c["status"] for c in calls if c["callId"] == name] for name in ("done", "a", "b")
    } == {
        "done": ["completed"],
        "a": ["running", "interrupted", "running", "completed"],
        "b": ["interrupted", "running", "interrupted"],
    }
    assert len({u["metadata"]["shared"]["stream"]["event_id"] for u in updates}) == len(updates)


def status_text(task):
    return task["status"]["message"]["parts"][0]["text"]


async def test_a_prompt_is_whole_in_the_status_message_and_on_the_hubs_card(rig, gateway):
    command, deep = "echo " + "a" * 260 + " && touch x", {"id": 2**70}
    for _ in range(55):
        deep = {"in": deep}
    edit = e.asked("edit", permission="edit", metadata={"diff": "-hello\n+goodbye"}, input=deep)
    rig.send(e.asked("per", metadata={"command": command}), e.question("que"), edit, task_id="t")
    rig.settle()
    text = status_text(rpc(gateway, "GetTask", {"id": "t"}))
    for words in (command, "1. Yes — Go on", "2. No — Stop", "+goodbye", str(2**70)):
        assert words in text
    async with connect(gateway, "/hub") as client:
        stream = subscribe(client, "t")
        cards = [(await stream.asked())["details"]["display_message"] for _ in range(3)]
    assert command in cards[0]
    assert "| -hello\n  | +goodbye" in cards[2]


async def test_the_hub_shows_neither_a_retry_nor_a_missed_deadline_as_an_error(rig, gateway):
    rig.send(e.busy(), task_id="t")
    rig.settle()
    async with connect(gateway, "/hub") as client:
        await (stream := subscribe(client, "t")).next()
        rig.send(e.retry(message="Too many requests"))
        assert (
            status_text((await stream.next())["statusUpdate"]).strip()
            == "(Retrying: Too many requests)"
        )
        assert status_text(rpc(gateway, "GetTask", {"id": "t"})) == "Retrying: Too many requests"
        rig.send(e.busy(), e.asked("per"), e.expired("per"), e.idle())
        assert (await stream.finish())[-1] == "completed"
    assert (
        status_text(stream.seen[-1]["statusUpdate"]).strip().startswith("(A prompt went unanswered")
    )
    assert "unanswered" in status_text(rpc(gateway, "GetTask", {"id": "t"}))
