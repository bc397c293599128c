"""What holds for JSON-RPC and HTTP+JSON alike, and what is the latter's own."""

import json

import pytest
from a2a import types
from a2a.client import ClientCallContext
from a2a.utils import errors

from tests.support import events as e
from tests.support.a2a import BEARER, BINDINGS, CARD, Stream, connect, message, request, rpc, send

HEADERS = BEARER | {"A2A-Version": "1.0"}
HINTS = "urn:opencode-a2a:extension:stream-hints:v1"
MODELS = "urn:opencode-a2a:extension:model-selection:v1"


@pytest.mark.parametrize("binding", BINDINGS)
@pytest.mark.parametrize("prefix", ["", "/runtimes/team%2Fone"])
async def test_the_sdks_client_begins_follows_reads_and_cancels(rig, gateway, binding, prefix):
    rig.connect_by_hand("team/one")
    async with connect(gateway, prefix, binding=binding) as client:
        stream = Stream(client.send_message(request("go")))
        task = (await stream.next())["task"]
        ids = {"taskId": task["id"], "contextId": task["contextId"]}
        turn = e.busy(), e.retry(), e.asked("p"), e.replied("p"), e.step("s", input=3), e.error()
        rig.send(
            *turn, e.idle(), runtime="team/one", task_id=task["id"], context_id=ids["contextId"]
        )
        assert (await stream.finish())[-1] == "failed"
        statuses = [event["statusUpdate"]["status"] for event in stream.seen[1:]]
        messages = [status["message"] for status in statuses if "message" in status]
        assert [ids.items() <= each.items() for each in messages] == [True] * 3
        assert stream.seen[-1]["statusUpdate"]["metadata"]["shared"]["usage"]["total_tokens"] == 3

        ended = await client.get_task(types.GetTaskRequest(id=task["id"]))
        assert (ended.status.message.task_id, ended.history[0].parts[0].text) == (task["id"], "go")
        assert ended.metadata["shared"]["usage"]["input_tokens"] == 3
        failed = types.ListTasksRequest(status=types.TaskState.TASK_STATE_FAILED)
        assert [each.id for each in (await client.list_tasks(failed)).tasks] == [task["id"]]
        with pytest.raises(errors.TaskNotFoundError):
            await client.get_task(types.GetTaskRequest(id="none"))

        queued = Stream(client.send_message(request("again")))
        await client.cancel_task(types.CancelTaskRequest(id=(await queued.next())["task"]["id"]))
        assert (await queued.finish())[-1] == "canceled"


def test_a_filter_that_is_no_state_is_invalid(rig, gateway):
    rig.send(e.asked("p"))
    rig.settle()
    for status in ("input-required", "TASK_STATE_NONE", 99, "99", True, 1.5):
        assert rpc(gateway, "ListTasks", {"status": status})["code"] == -32602
        assert gateway.get("/tasks", params={"status": status}, headers=HEADERS).status_code == 400
    for status, count in (("TASK_STATE_INPUT_REQUIRED", 1), (6, 1), ("TASK_STATE_WORKING", 0)):
        listed = gateway.get("/tasks", params={"status": status}, headers=HEADERS).json()
        assert listed == rpc(gateway, "ListTasks", {"status": status})
        assert listed["totalSize"] == count


def test_the_extensions_in_effect_are_echoed(rig, gateway):
    def echoed(header="A2A-Extensions"):
        headers = HEADERS | {header: f"{MODELS},urn:unknown, {HINTS}"}
        call = {"jsonrpc": "2.0", "id": 1, "method": "ListTasks"}
        replies = (
            gateway.post("/", json=call, headers=headers),
            gateway.get("/tasks", headers=headers),
        )
        (both,) = {reply.headers[header] for reply in replies}
        return both

    rig.connect_by_hand()
    assert echoed() == echoed("X-A2A-Extensions") == HINTS
    rig.connect_by_hand(prompt_fields=["model"])
    assert echoed() == f"{HINTS}, {MODELS}"
    assert "A2A-Extensions" not in gateway.get("/tasks", headers=HEADERS).headers


async def test_a_client_of_opencode_a2a_finds_its_lists_and_its_hints(rig, gateway):
    call = e.part("call", "tool", "m", tool="bash", callID="c", state={"status": "running"})
    rig.send(e.asked("p"), e.question("q"), call, task_id="t")
    rig.settle()
    offered = {e["uri"]: e for e in gateway.get(CARD).json()["capabilities"]["extensions"]}
    methods = offered["urn:opencode-a2a:extension:interrupt-recovery:v1"]["params"]["methods"]
    lists = [
        rpc(gateway, methods[name], {})["items"] for name in ("list_permissions", "list_questions")
    ]
    assert lists == [[item] for item in rpc(gateway, "a2a.interrupt.list", {})["items"]]
    async with connect(gateway) as client:
        context = ClientCallContext(service_parameters={"A2A-Extensions": HINTS})
        stream = Stream(client.subscribe(types.SubscribeToTaskRequest(id="t"), context=context))
        (tool,) = (await stream.next())["task"]["artifacts"]
        rig.send(e.part("text", "reasoning", "m", text="Hm"), e.abort())
        await stream.finish()
    assert tool["parts"][0]["data"]["call_id"] == "c"
    artifacts = tool, stream.seen[1]["artifactUpdate"]["artifact"]
    kinds = [artifact["metadata"]["shared"]["stream"]["block_type"] for artifact in artifacts]
    assert kinds == ["tool_call", "reasoning"]


def test_http_and_json_has_the_same_limits_and_errors_of_its_own_shape(rig, gateway):
    def error(body, path="/message:send", headers=HEADERS):
        content = body if isinstance(body, bytes) else json.dumps(body)
        response = gateway.post(path, content=content, headers=headers)
        assert response.headers["content-type"] == "application/a2a+json"
        found = response.json()["error"]
        assert found["code"] == response.status_code
        return found["code"], found["message"]

    def holding(value):
        return {"message": message("hi", metadata={"x": value})}

    assert error(holding(0))[0] == 503
    rig.connect_by_hand()
    deep = json.loads('{"a":' * 29 + "0" + "}" * 29)
    for value in ([0] * 5001, deep, "\ud83d", float("nan")):
        assert error(holding(value)) == (400, rpc_text(gateway, holding(value)))
    for body in (b"", b"\xff", b"[" * 100_000, b"[]", "{}".encode("utf-16"), b'{"a":1,"a":2}'):
        assert error(body)[0] == 400
    assert error(b" " * (2**20 + 1))[0] == 413
    assert error(holding(0), headers={})[0] == 401
    assert error(holding(0), headers=BEARER)[0] == 400
    assert error(holding(0), headers=BEARER | {"A2A-Version": "1" * 5000})[0] == 400
    assert rpc(gateway, "ListTasks", {}, version="1" * 5000)["code"] == -32009
    assert error({}, "/tasks/none:cancel?A2A-Version=1.0", BEARER)[0] == 404
    assert error(holding(0), headers=HEADERS | {"Content-Type": "text/plain"})[0] == 415
    plain = gateway.get("/tasks", headers=HEADERS | {"Accept": "application/json"})
    assert plain.headers["content-type"] == "application/json"
    assert rig.commands() == []
    assert "task" in send(gateway, metadata={"x": deep["a"]})
    body = holding(0) | {"configuration": {"returnImmediately": True}}
    assert "task" in gateway.post("/message:send", json=body, headers=HEADERS).json()
    for path in ("/hub/tasks", "/tenant/tasks"):
        assert gateway.get(path, headers=HEADERS).status_code == 404


def rpc_text(gateway, params):
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params})
    return gateway.post("/", content=call, headers=HEADERS).json()["error"]["message"]
