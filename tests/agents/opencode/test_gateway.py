"""a2a-sdk's client drives the real OpenCode through gateway, Redis, worker and connector."""

import json
import signal
import threading

import pytest
from a2a import types
from a2a.client import A2AClientError

from tests.support.a2a import (
    BINDINGS,
    QUESTION,
    Stream,
    approve,
    connect,
    file,
    message,
    request,
    rpc,
    send,
    shared,
    start_gateway,
    state,
    subscribe,
)
from tests.support.agents.model import PIXEL, ask, bash, choice, delegate
from tests.support.waiting import until

TOUCH = [bash("touch marker")]


@pytest.fixture
def gateway(live):
    return start_gateway(live.rig, "--directory", live.directory)


@pytest.mark.parametrize("asker", ["root", "subagent"])
async def test_prompt_permission_answer_text_completed(live, gateway, asker):
    published = live.rig.listen()
    step = TOUCH if asker == "root" else [delegate(live.script(TOUCH).prompt)]
    script = live.script(step, "The file is there.")
    async with connect(gateway) as client:
        stream = Stream(client.send_message(request(script.prompt)))
        asked = await stream.asked()
        assert ("subagent" in asked) == (asker == "subagent")
        approve(gateway, asked)
        briefs = await stream.finish()
    name = asked["request_id"]
    assert briefs[-3:] == [
        f"input-required asked {name}",
        f"working resolved {name} replied once",
        "completed",
    ]
    assert stream.texts() == ["The file is there."]
    assert live.ran()
    tool, text = rpc(gateway, "GetTask", {"id": stream.task["id"]})["artifacts"]
    assert (tool["name"], tool["parts"][0]["data"]["status"]) == ("tool_call", "completed")
    assert text["parts"] == [{"text": "The file is there."}]
    assert published() == live.rig.statuses()


async def test_a_question_streamed_from_one_gateway_and_answered_on_another(live, gateway):
    other = start_gateway(live.rig)
    script = live.script([ask(choice("Database?", "Postgres", "SQLite"))], "Thanks.")
    async with connect(gateway) as client:
        stream = Stream(client.send_message(request(script.prompt)))
        answer = {"request_id": (await stream.asked())["request_id"], "answers": [["SQLite"]]}
        assert rpc(other, QUESTION, answer)["ok"]
        assert (await stream.finish())[-1] == "completed"
    assert stream.texts() == ["Thanks."]
    assert '="SQLite"' in script.results()[0]


async def test_a_context_keeps_its_session_and_a_blocking_call_returns_at_a_prompt(live, gateway):
    first, second = live.script("Remember me."), live.script(TOUCH)
    async with connect(gateway, streaming=False) as client:
        done = (await Stream(client.send_message(request(first.prompt))).next())["task"]
        again = request(second.prompt, contextId=done["contextId"])
        waiting = (await Stream(client.send_message(again)).next())["task"]
    assert done["status"]["state"] == "TASK_STATE_COMPLETED"
    assert done["artifacts"][0]["parts"] == [{"text": "Remember me."}]
    assert waiting["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
    assert waiting["id"] != done["id"]
    assert "Remember me." in str(second.requests[0]["messages"])


@pytest.mark.parametrize("moment", ["at a prompt", "while the model thinks", "at once"])
async def test_a_cancel(live, gateway, moment):
    never = threading.Event()
    script = live.script(TOUCH if moment == "at a prompt" else never)
    async with connect(gateway) as client:
        stream = Stream(client.send_message(request(script.prompt)))
        await (stream.asked() if moment == "at a prompt" else stream.next())
        while moment == "while the model thinks" and not script.requests:
            await client.get_task(types.GetTaskRequest(id=stream.task["id"]))
        canceled = await client.cancel_task(types.CancelTaskRequest(id=stream.task["id"]))
        assert canceled.status.state == types.TaskState.TASK_STATE_CANCELED
        assert (await stream.finish())[-1] == "canceled"
    assert state(gateway, stream.task["id"]) == "CANCELED"
    assert live.call("GET", "/session/status") == {}
    never.set()
    assert live.story().count("canceled") == 1
    assert not live.ran()


async def test_a_gateway_killed_in_the_middle_of_a_prompt_loses_nothing(live, gateway):
    script = live.script(TOUCH, "Still here.")
    async with connect(gateway) as client:
        lost = Stream(client.send_message(request(script.prompt)))
        asked = await lost.asked()
        gateway.kill()
        with pytest.raises(A2AClientError):
            await lost.finish()
    restarted = start_gateway(live.rig)
    async with connect(restarted) as client:
        stream = subscribe(client, lost.task["id"])
        assert (await stream.next())["task"]["metadata"]["shared"]["interrupts"] == [asked]
        approve(restarted, asked)
        assert (await stream.finish())[-1] == "completed"
    assert stream.texts() == ["Still here."]
    assert live.story() == ["working", "asked", "resolved replied once", "completed"]


def test_a_turn_begun_in_opencodes_terminal_is_listed_and_canceled(live, gateway):
    live.begin_v2(TOUCH)
    live.asked()
    (task,) = rpc(gateway, "ListTasks", {"contextId": live.session})["tasks"]
    assert (
        rpc(gateway, "CancelTask", {"id": task["id"]})["status"]["state"] == "TASK_STATE_CANCELED"
    )
    assert live.story() == ["asked", "resolved expired canceled", "canceled"]


def test_a_continued_session_keeps_its_agent_and_its_directory(live, gateway):
    agents = {"careful": {"mode": "primary", "permission": {"bash": "deny"}}}
    (live.directory / "opencode.json").write_text(json.dumps({"agent": agents}))
    session = live.call("POST", "/session", {})["id"]
    parts = [{"type": "text", "text": "Hello"}]
    live.call("POST", f"/session/{session}/message", {"agent": "careful", "parts": parts})
    live.story()
    elsewhere = {"opencode": {"directory": str(live.directory / "sub")}}
    assert "another directory" in send(gateway, contextId=session, metadata=elsewhere)["message"]
    script = live.script()
    send(gateway, script.prompt, contextId=session)
    until(lambda: script.requests)
    assert "bash" not in script.tools()


def test_a_prompt_does_not_break_into_a_turn_that_the_bridge_has_yet_to_see(live, gateway):
    live.begin("Hello.")
    live.story()
    live.worker.send(signal.SIGSTOP)
    live.opencode.prompt(live.script(TOUCH), live.session, live.directory)
    live.listed()
    task = send(gateway, contextId=live.session)["task"]["id"]
    until(lambda: live.connector.metric("bridge_connector_commands_total", outcome="failed"))
    live.worker.send(signal.SIGCONT)
    until(lambda: state(gateway, task) == "FAILED")
    approve(gateway, live.asked())
    until(live.ran)


def test_a_prompt_that_opencode_refuses_fails_its_task(live, gateway):
    plugin = live.directory / ".opencode/plugins/refuse.js"
    plugin.parent.mkdir(parents=True)
    hook = 'async (_, { parts }) => { if (parts[0].text === "no") throw new Error("Refused") }'
    plugin.write_text(f'export const Refuse = async () => ({{ "chat.message": {hook} }})')
    for text, outcome in (("yes", "COMPLETED"), ("no", "FAILED")):
        task = rpc(gateway, "SendMessage", {"message": message(text, contextId="c")})["task"]
        assert task["status"]["state"] == f"TASK_STATE_{outcome}"
    assert "Refused" in task["status"]["message"]["parts"][0]["text"]


@pytest.mark.parametrize("binding", BINDINGS)
async def test_a_model_files_an_answer_by_message_and_the_usage(live, gateway, binding):
    script = live.script([delegate(live.script(TOUCH).prompt)], "Read.")
    parts = file(b"quince,7", "text/csv", "fruit.csv"), {"pears": 2}, file(PIXEL, "image/png")
    async with connect(gateway, streaming=False, binding=binding) as client:
        first = request(script.prompt, *parts, metadata=shared("test/gpt-test"))
        waiting = (await Stream(client.send_message(first)).next())["task"]
        answer = request({"reply": "once"}, taskId=waiting["id"])
        done = (await Stream(client.send_message(answer)).next())["task"]
    assert (done["status"]["state"], live.ran()) == ("TASK_STATE_COMPLETED", True)
    assert script.requests[0]["model"] == "gpt-test"
    for content in ("fruit.csv", "quince,7", '{"pears": 2}', "data:image/png;base64,"):
        assert content in str(script.requests[0]["messages"])
    assert len(done["history"][0]["parts"]) == 4
    # The root and its subagent have each asked the model twice.
    usage = done["metadata"]["shared"]["usage"]
    assert (usage["input_tokens"], usage["output_tokens"], usage["cost"]) == (400, 40, 0.6)


def test_a_named_session_is_continued_or_its_task_fails(live, gateway):
    def run(text, **fields):
        return rpc(gateway, "SendMessage", {"message": message(text, **fields)})["task"]

    live.begin(
        "I will remember the word quince.", model={"providerID": "test", "modelID": "gpt-test"}
    )
    live.story()
    script, named = live.script(), shared(session=live.session)
    task = run(script.prompt, contextId="new", metadata=named)
    assert (task["contextId"], task["metadata"]["shared"]["session"]["id"]) == ("new", live.session)
    assert "quince" in str(script.history)
    assert script.requests[0]["model"] == "gpt-test"
    live.call("DELETE", f"/session/{live.session}")
    assert "no longer has the session" in str(run("Hi", contextId="new", metadata=named)["status"])
    unknown = run("Hi", metadata=shared("test/none"))["status"]
    assert (unknown["state"], "test/none" in str(unknown)) == ("TASK_STATE_FAILED", True)
