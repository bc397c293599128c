"""A2A push notifications, with a2a-sdk's client."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from a2a import types
from google.protobuf.json_format import Parse

from interrupt_bridge.notify.allowed_urls import AllowedUrls
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.pushes import Push, Pushes
from tests.agents.acp.support import scripted
from tests.gateway.test_answering import answered
from tests.gateway.test_heavy_tasks import AWKWARD, awkward_calls, inputs_in
from tests.gateway.test_tokens import add, call
from tests.support import events as e
from tests.support.a2a import BEARER, CARD, TOKEN, connect, message, request, rpc, start_gateway
from tests.support.rig import brief
from tests.support.waiting import until

CREATE = "CreateTaskPushNotificationConfig"


@pytest.fixture
def gateway(rig, receiver):
    rig.worker()
    rig.env["BRIDGE_TEST_LEASE_SECONDS"] = 2
    return start_gateway(rig, "--push-allow", f"{receiver.url}/a2a")


@pytest.fixture
def task(rig, gateway):
    rig.send(e.asked("p1"), task_id="t")
    rig.settle()


def finished(rig):
    until(lambda: not rig.redis.exists(rig.key("pushes")))


async def test_a_configuration_on_a_send_gets_all_of_its_task(rig, gateway, receiver, tmp_path):
    assert gateway.get(CARD).json()["capabilities"]["pushNotifications"] is True
    until(rig.start("acp", "--", *scripted(tmp_path)).ready)
    sent = request("hi")
    config = sent.configuration.task_push_notification_config
    config.url, config.token = f"{receiver.url}/a2a/x", "mine"
    config.authentication.scheme, config.authentication.credentials = "Bearer", "hunter2"
    async with connect(gateway, streaming=False) as client:
        await anext(client.send_message(sent))
    finished(rig)
    assert [each.json for each in receiver.taken] == rig.log()
    assert (
        Parse(receiver.taken[-1].body, types.StreamResponse()).status_update.status.state
        == types.TaskState.TASK_STATE_COMPLETED
    )
    headers = receiver.taken[0].headers
    assert (headers["authorization"], headers["x-a2a-notification-token"]) == (
        "Bearer hunter2",
        "mine",
    )
    assert headers["content-type"] == "application/a2a+json"


@pytest.mark.usefixtures("task")
async def test_the_four_methods_and_nothing_is_sent_after_a_delete(rig, gateway, receiver):
    async with connect(gateway) as client:
        for name in ("kept", "deleted"):
            given = types.TaskPushNotificationConfig(
                task_id="t", id=name, url=f"{receiver.url}/a2a/{name}"
            )
            assert await client.create_task_push_notification_config(given) == given
        receiver.wait(2)
        one = {"task_id": "t", "id": "deleted"}
        assert (
            await client.get_task_push_notification_config(
                types.GetTaskPushNotificationConfigRequest(**one)
            )
            == given
        )
        for _ in range(2):
            await client.delete_task_push_notification_config(
                types.DeleteTaskPushNotificationConfigRequest(**one)
            )
        listed = await client.list_task_push_notification_configs(
            types.ListTaskPushNotificationConfigsRequest(task_id="t")
        )
    assert [config.id for config in listed.configs] == ["kept"]
    assert (
        rpc(gateway, "GetTaskPushNotificationConfig", {"taskId": "t", "id": "deleted"})["code"]
        == -32001
    )
    assert rpc(gateway, CREATE, {"taskId": "none", "url": given.url})["code"] == -32001
    assert rpc(gateway, CREATE, {"taskId": "t", "url": f"{receiver.url}/other"})["code"] == -32602
    assert (
        rpc(gateway, CREATE, {"taskId": "t", "url": given.url, "token": "a\r\nX: y"})["code"]
        == -32602
    )
    rig.send(e.replied("p1"), e.step("s", input=3), e.idle())
    finished(rig)
    assert sorted(each.path for each in receiver.taken) == ["/a2a/deleted", *["/a2a/kept"] * 3]

    rpc(gateway, CREATE, {"taskId": "t", "url": f"{receiver.url}/a2a/late"})
    task = receiver.wait(5).json["task"]
    assert task["status"]["state"] == "TASK_STATE_COMPLETED"
    assert task["metadata"]["shared"]["usage"]["input_tokens"] == 3


@pytest.mark.usefixtures("task")
def test_another_gateway_takes_over_from_one_that_is_killed(rig, gateway, receiver):
    receiver.down = 503, {}
    rpc(gateway, CREATE, {"taskId": "t", "url": f"{receiver.url}/a2a"})
    until(lambda: receiver.attempts)
    start_gateway(rig, "--push-allow", f"{receiver.url}/a2a")
    gateway.kill()
    rig.send(e.replied("p1"), e.idle())
    receiver.down = None
    finished(rig)
    assert [brief(each.json) for each in receiver.taken][-2:] == rig.briefs()[-2:]


@pytest.mark.usefixtures("task")
def test_configurations_follow_the_tasks_access_rules_and_end_with_their_token(
    rig, gateway, receiver
):
    ada, grace, stranger = add(rig, "ada"), add(rig, "grace"), add(rig, "eve", "--runtime", "hers")
    config = {"taskId": "t", "id": "c", "url": f"{receiver.url}/a2a", "token": "hunter2"}
    assert call(gateway, stranger, CREATE, config).json()["error"]["code"] == -32001
    assert call(gateway, ada, CREATE, config).json()["result"] == config
    one = {"taskId": "t", "id": "c"}
    assert "hunter2" not in call(gateway, grace, "GetTaskPushNotificationConfig", one).text
    assert "can send" in call(gateway, grace, "DeleteTaskPushNotificationConfig", one).text
    receiver.wait()
    rig.run("tokens", "revoke", "ada")
    rig.send(e.replied("p1"))
    finished(rig)
    assert len(receiver.attempts) == 1
    assert "hunter2" not in gateway.stderr


@pytest.mark.usefixtures("task")
async def test_a_send_whose_configuration_is_refused_answers_nothing(rig, gateway, receiver):
    def approving(push_id):
        push = {"id": push_id, "url": f"{receiver.url}/a2a"}
        configuration = {"returnImmediately": True, "taskPushNotificationConfig": push}
        return {"message": message({"reply": "once"}, taskId="t"), "configuration": configuration}

    rig.connect_by_hand()
    configs = [{"taskId": "t", "id": f"c{n}", "url": f"{receiver.url}/a2a"} for n in range(20)]
    with ThreadPoolExecutor(20) as pool:
        replies = list(pool.map(partial(rpc, gateway, CREATE), configs))
    made = [reply["id"] for reply in replies if "id" in reply]
    assert len(made) == 10
    assert "at most 10" in rpc(gateway, "SendMessage", approving("eleventh"))["message"]
    assert "can send" in call(gateway, add(rig, "ada"), "SendMessage", approving(made[0])).text
    assert rig.commands() == []

    call(gateway, BEARER, "DeleteTaskPushNotificationConfig", {"taskId": "t", "id": made[0]})
    refused_answer = approving("never") | {"message": message({"reply": "maybe"}, taskId="t")}
    assert rpc(gateway, "SendMessage", refused_answer)["code"] == -32602
    _, result = await answered(rig, e.replied("p1"), gateway, "SendMessage", approving("tenth"))
    assert result["task"]["id"] == "t"
    listed = rpc(gateway, "ListTaskPushNotificationConfigs", {"taskId": "t"})["configs"]
    assert {config["id"] for config in listed} == {*made[1:], "tenth"}


def test_a_send_begins_no_task_on_a_stream_that_has_its_500(rig, gateway, receiver):
    rig.connect_by_hand()
    held = {json.dumps({"name": f"n{n}", "task": "other"}): 2**50 for n in range(500)}
    rig.redis.zadd(rig.key("push:reserved"), held)
    push = {"taskPushNotificationConfig": {"url": f"{receiver.url}/a2a"}}
    params = {"message": message("hi"), "configuration": push | {"returnImmediately": True}}
    assert "at most 500" in rpc(gateway, "SendMessage", params)["message"]
    assert rig.commands() == []
    rig.redis.zpopmin(rig.key("push:reserved"))
    assert "task" in rpc(gateway, "SendMessage", params)


@pytest.fixture
def sender_to_come(rig, receiver):
    """Makes a configuration while no sender runs. The function returned starts one."""
    rig.worker()
    rig.send(e.asked("p1"), e.asked("p2"), task_id="t")
    rig.settle()
    flags = "--push-allow", f"{receiver.url}/a2a"
    # Its sender looks for new configurations once at its start, and not again in time.
    slow = {"BRIDGE_GATEWAY_TOKEN": TOKEN, "BRIDGE_TEST_SWEEP_SECONDS": 600}
    gateway = rig.start("gateway", *flags, env=slow).wait_ready()
    assert "id" in rpc(gateway, CREATE, {"taskId": "t", "url": f"{receiver.url}/a2a"})
    return partial(start_gateway, rig, *flags)


def test_every_update_after_the_call_is_pushed(rig, receiver, sender_to_come):
    before = len(rig.log())
    rig.send(e.replied("p1"), e.asked("p3"), e.replied("p3"))
    rig.settle()
    sender_to_come()
    expected = rig.log()[before - 1 :]  # From p2, which still waits.
    receiver.wait(len(expected))
    assert [each.json for each in receiver.taken] == expected


@pytest.mark.live
def test_a_receiver_is_told_of_a_gap_in_the_log(rig, receiver, sender_to_come):
    rig.send(e.replied("p1"), e.replied("p2"))
    rig.settle()
    rig.redis.xtrim(rig.key("updates"), 0, approximate=False)
    sender_to_come()
    assert receiver.wait().json["task"]["metadata"]["bridge"] == {"updates_missed": True}


async def test_a_sender_that_is_ending_does_not_end_a_configuration_made_anew(rig):
    async with Connection(rig.url) as connection:
        store, push = (
            Pushes(connection, rig.stream),
            Push(task_id="t", id="c", url="u", after="1-1"),
        )
        await store.put(push)
        first = await store.get(push.name)
        await store.put(push.model_copy(update={"url": "moved", "after": "2-2"}))
        assert await store.get(push.name) == first.model_copy(update={"url": "moved"})
        await store.delete("t", "c")
        await store.put(push)
        await store.finish(push.name, first.run)
        assert await store.active() == {push.name}
        await store.finish(push.name, (await store.get(push.name)).run)
        assert await store.active() == set()


@pytest.mark.usefixtures("task")
def test_large_output_is_pushed_thin_and_a_receiver_that_is_gone_is_deleted(rig, gateway, receiver):
    receiver.judge = lambda request: (413, {}) if len(request.body) > 10_000 else None
    rpc(gateway, CREATE, {"taskId": "t", "id": "c", "url": f"{receiver.url}/a2a"})
    receiver.wait()
    rig.send(e.part("text", "text", "m", text="x" * 20_000))
    thin = Parse(receiver.wait(2).body, types.StreamResponse()).artifact_update
    assert (thin.artifact.artifact_id, thin.metadata["bridge"]["thin"]) == ("text", True)
    receiver.down = 410, {}
    rig.send(e.replied("p1"), e.asked("p2"))
    finished(rig)
    assert len(receiver.attempts) == 4
    read = rpc(gateway, "GetTaskPushNotificationConfig", {"taskId": "t", "id": "c"})
    assert read["code"] == -32001


def test_urls_are_compared_by_their_parts():
    allowed = AllowedUrls(["https://hooks.example.com/a2a/"])
    for url in ("https://hooks.example.com/a2a", "HTTPS://Hooks.Example.com:443/a2a/x?y=../z"):
        assert url in allowed
    for rest in (
        *(
            ".evil.test/a2a",
            "@evil.test/a2a",
            ":444/a2a",
            "/a2abc",
            "/",
            "/a2a/../admin",
            "/a2a/%2e%2e/admin",
        ),
        *(
            "/a2a/..;/admin",
            "/a2a/%252e%252e/x",
            "/a2a/..%2fadmin",
            "/a2a\\..\\x",
            "#@evil.test/a2a",
            "/a2a/\n",
        ),
    ):
        assert f"https://hooks.example.com{rest}" not in allowed
    assert "http://hooks.example.com/a2a" not in allowed
    assert "https://user@hooks.example.com/a2a" not in allowed


@pytest.mark.usefixtures("task")
def test_an_input_that_protobuf_cannot_carry_is_pushed_as_json_text(rig, gateway, receiver):
    rpc(gateway, CREATE, {"taskId": "t", "url": f"{receiver.url}/a2a"})
    receiver.wait(1)
    rig.send(*awkward_calls("p-"), e.abort())
    finished(rig)
    for each in receiver.taken:
        Parse(each.body, types.StreamResponse())
    assert inputs_in([each.json for each in receiver.taken])[::2] == AWKWARD
