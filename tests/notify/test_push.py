"""A2A push notifications, with a2a-sdk's client."""

import pytest
from a2a import types
from google.protobuf.json_format import Parse

from interrupt_bridge.notify.allowed_urls import AllowedUrls
from tests.acp.support import scripted
from tests.gateway.test_heavy_tasks import AWKWARD, awkward_calls, inputs_in
from tests.gateway.test_tokens import add, call
from tests.support import events as e
from tests.support.a2a import CARD, connect, request, rpc, start_gateway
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
