"""Named tokens: what a token may not see does not exist for it, on any route."""

import asyncio
import json
import re
from pathlib import Path

import httpx
import pytest
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from prometheus_client import CollectorRegistry

from interrupt_bridge import health
from interrupt_bridge.gateway import access, app
from interrupt_bridge.gateway.a2a import extensions
from interrupt_bridge.settings import GatewayOptions
from tests.acp.support import scripted
from tests.support import events as e
from tests.support.a2a import CARD, PERMISSION, message, shared, start_gateway
from tests.support.rig import Rig
from tests.support.waiting import eventually, until

OPEN = {CARD, f"/hub{CARD}", "/healthz", "/readyz"}
ANSWERING = {*extensions.REPLY_METHODS.values(), "SendMessage", "SendStreamingMessage"}
ANSWERING |= {"message/send", "message/stream"}
CANCELING = {"CancelTask", "tasks/cancel"}
V03 = ["message/send", "message/stream", "tasks/get", "tasks/cancel", "tasks/resubscribe"]
METHODS = [*JsonRpcDispatcher.METHOD_TO_MODEL, *extensions.METHODS, *V03]
READING = re.compile(r".*(:subscribe|/pushNotificationConfigs.*)")
"""Routes of HTTP+JSON that a reader may use with another verb than GET."""
VERSION = {"A2A-Version": "1.0"}
SECRETS = "bobs-runtime", "bobs-task", "bobs-context", "bobs-command", "bobs-session"


def add(rig, name, *flags):
    done = rig.run("tokens", "add", name, *flags)
    assert done.returncode == 0, done.stderr
    return {"Authorization": f"Bearer {done.stdout.removesuffix(chr(10))}"}


def call(gateway, headers, method, params, path="/"):
    version = {} if "/" in method else {"A2A-Version": "1.0"}
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return gateway.post(path, json=body, headers=headers | version)


def about(task, request, context):
    """Params with which any method would find these, if it could."""
    said = message({"request_id": request, "reply": "once"}, taskId=task, contextId=context)
    said["messageId"] = "m1"
    ids = {"id": task, "taskId": task, "request_id": request, "contextId": context}
    return ids | {"message": said, "reply": "once", "answers": [["Yes"]]}


def params_for(method, everything):
    if method in ("SendMessage", "SendStreamingMessage"):
        return {"message": everything["message"]}
    if method.startswith("a2a."):
        return {name: everything[name] for name in ("request_id", "reply", "answers")}
    names = ["contextId"] if method == "ListTasks" else ["taskId"] if "Push" in method else ["id"]
    return {name: everything[name] for name in names}


def every_route():
    checks = health.health_routes([], CollectorRegistry())
    for route in app.routes(None, None, GatewayOptions(), None, checks):
        path = re.sub(r"\{runtime\S*?\}", "bobs-runtime", route.path)
        for verb in route.methods - {"HEAD"}:
            yield verb, re.sub(r"\{\S*?\}", "bobs-task", path)


@pytest.fixture
def bobs(rig, gateway):
    rig.connect_by_hand("bobs-runtime")
    ask = e.asked("bobs-request", "bobs-session", patterns=["bobs-command"])
    past = e.asked("old", "bobs-session", patterns=["bobs-command"]), e.replied("old")
    rig.send(*past, ask, runtime="bobs-runtime", task_id="bobs-task", context_id="bobs-context")
    rig.settle()
    return about("bobs-task", "bobs-request", "bobs-context")


def test_every_route_and_method_needs_a_token_and_its_level(rig, gateway, bobs):
    reader, answerer = add(rig, "reader", "--can", "read"), add(rig, "answerer")
    wrong = {"Authorization": "Bearer ibt_wrong"}
    assert {path for path, need in access.PATHS.items() if need == "nothing"} >= OPEN
    for verb, path in every_route():
        if access.of_path(path) == "nothing":
            assert path in OPEN or path.startswith("/inbox")
            continue
        for headers in ({}, wrong):
            assert gateway.request(verb, path, json={}, headers=headers).status_code == 401, path
        if verb != "GET":
            refused = gateway.request(verb, path, json={}, headers=reader).status_code == 403
            assert refused == (not READING.fullmatch(path)), path
        if access.rest_method(verb, path):
            # A route's body must not pass for a call of JSON-RPC that needs less.
            status = gateway.request(
                verb, path, json={"method": "GetTask"}, headers=answerer
            ).status_code
            assert (status == 403) == path.endswith(":cancel"), path
    for path in ("/", "/hub", "/runtimes/bobs-runtime", "/runtimes/bobs-runtime/hub/"):
        for method in METHODS:
            for headers, refused in ((reader, ANSWERING | CANCELING), (answerer, CANCELING)):
                status = call(gateway, headers, method, {}, path).status_code
                assert status == (403 if method in refused else 200), (path, method)
    begin = call(gateway, answerer, "SendMessage", {"message": message("hi")}).json()
    assert "can send" in begin["error"]["message"]
    begin = gateway.post(
        "/message:send", json={"message": message("hi")}, headers=answerer | VERSION
    )
    assert "can send" in begin.json()["error"]["message"]
    assert rig.commands("bobs-runtime") == []


def test_another_persons_runtime_is_like_one_that_does_not_exist(rig, gateway, bobs):
    ada = add(rig, "ada", "--can", "send", "--runtime", "ada-*")

    def unnamed(response):
        return response.status_code, re.sub("bobs|none", "", response.text)

    nobodys = json.loads(json.dumps(bobs).replace("bobs", "none"))
    for verb, path in every_route():
        if access.rest_method(verb, path) or path.endswith(":subscribe"):
            theirs, absent = (
                gateway.request(
                    verb,
                    path.replace("bobs", whose),
                    json={"message": params["message"]},
                    headers=ada | VERSION,
                )
                for whose, params in (("bobs", bobs), ("none", nobodys))
            )
            assert unnamed(theirs) == unnamed(absent), (verb, path)
            continue
        if verb == "GET" or path.startswith("/inbox"):
            body = {"request_id": "bobs-request", "task_id": "bobs-task", "reply": "once"}
            body |= {"runtime": "bobs-runtime", "stream": rig.stream}
            if not path.endswith("/events"):
                found = gateway.request(verb, path, json=body, headers=ada)
                assert not any(secret in found.text for secret in SECRETS), path
            continue
        for method in METHODS:
            theirs = call(gateway, ada, method, params_for(method, bobs), path)
            absent = call(
                gateway, ada, method, params_for(method, nobodys), path.replace("bobs", "none")
            )
            assert unnamed(theirs) == unnamed(absent), (path, method)
    assert call(gateway, ada, "ListTasks", {}).json()["result"]["totalSize"] == 0
    assert call(gateway, ada, "a2a.interrupt.list", {}).json()["result"] == {"items": []}
    assert gateway.get("/metrics", headers=ada).status_code == 403

    rig.connect_by_hand("ada-laptop~2")
    sent = {
        "message": message("hi", contextId="bobs-context"),
        "configuration": {"returnImmediately": True},
    }
    task = call(gateway, ada, "SendMessage", sent).json()["result"]["task"]
    assert task["metadata"]["bridge"]["runtime"] == "ada-laptop~2"
    rig.connect_by_hand("bobs-runtime", prompt_fields=["same_session"])
    rig.send(e.created("bobs-resting"), runtime="bobs-runtime", directory="/srv/app")
    rig.settle()
    refusals = {
        call(
            gateway, ada, "SendMessage", {"message": message("hi", metadata=shared(session=name))}
        ).text
        for name in ("bobs-session", "bobs-resting", "none")
    }
    assert ["names no session" in each for each in refusals] == [True]
    assert rig.commands("bobs-runtime") == []


async def test_a_revoked_token_stops_on_every_replica_and_its_streams_end(rig, gateway, bobs):
    second, ada = start_gateway(rig), add(rig, "ada")
    assert rig.run("tokens", "add", "ada").returncode == 2
    assert ada["Authorization"].split()[1] not in str(rig.redis.hgetall(rig.key("tokens")))
    assert json.loads(rig.run("tokens", "list", "--json").stdout)["can"] == "answer"
    body = {"jsonrpc": "2.0", "id": 1, "method": "SubscribeToTask", "params": {"id": "bobs-task"}}
    async with (
        httpx.AsyncClient(
            headers=ada | {"A2A-Version": "1.0"}, trust_env=False, timeout=30
        ) as http,
        http.stream("POST", second.url, json=body) as stream,
    ):
        assert "bobs-command" in await anext(lines := stream.aiter_lines())
        assert rig.run("tokens", "revoke", "ada").returncode == 0
        assert not any([line async for line in lines if line.startswith("data")])
    assert call(gateway, ada, "ListTasks", {}).status_code == 401
    assert rig.run("tokens", "revoke", "ada").returncode == 1


async def test_a_request_that_a_revocation_cuts_short_is_not_said_to_have_had_no_effect(
    rig, gateway
):
    rig.connect_by_hand()
    rig.send(e.asked("p"))
    rig.settle()
    said = gateway, add(rig, "ada"), PERMISSION, {"request_id": "p", "reply": "once"}
    calling = asyncio.create_task(asyncio.to_thread(call, *said))
    await eventually(rig.commands)
    rig.redis.hdel(rig.key("tokens"), *filter(None, rig.redis.hkeys(rig.key("tokens"))))
    assert ((response := await calling).status_code, "may have" in response.text) == (503, True)


def test_a_record_grants_only_the_stream_that_holds_it(rig, bobs):
    with Rig(rig.url) as other:
        both = {"BRIDGE_STREAM": f"{rig.stream},{other.stream}"}
        ada = add(other, "ada", "--can", "send")
        gateway = rig.start("gateway", env=both).wait_ready()
        assert call(gateway, ada, "GetTask", {"id": "bobs-task"}).json()["error"]["code"] == -32001


async def test_only_a_delivered_answer_under_a_named_token_is_verified(rig, gateway):
    rig.connect_by_hand()
    rig.send(*map(e.asked, ("named", "master", "overtaken", "forged")))
    rig.settle()
    ada, master = add(rig, "ada"), {"Authorization": "Bearer test-token"}
    for request, headers, event in (
        ("named", ada, {"answeredBy": "ada"}),
        ("master", master, {"answeredBy": "grace"}),
        ("overtaken", ada, {}),
    ):
        said = {"request_id": request, "reply": "once", "answered_by": "grace"}
        calling = asyncio.create_task(asyncio.to_thread(call, gateway, headers, PERMISSION, said))
        await eventually(lambda: request in str(rig.commands()))  # noqa: B023
        reply = "once" if event else "reject"
        rig.send(e.event("permission.replied", requestID=request, reply=reply, **event))
        await calling
    rig.send(e.event("permission.replied", requestID="forged", answeredBy="ada", verified=True))
    rig.settle()
    assert [(r["answered_by"], r["verified"]) for r in rig.history()] == [
        ("ada", True),
        ("grace", False),
        (None, False),
        ("ada", False),
    ]


def test_the_documented_set_up_for_a_team(start_redis, tmp_path):
    server = start_redis()
    page = (Path(__file__).parents[2] / "docs/teams.md").read_text()
    for rule in re.findall(r"^ACL SETUSER .*", page, re.MULTILINE):
        server.client.execute_command(*rule.split())

    def user(name, streams):
        url = f"redis://{name}:PASSWORD@127.0.0.1:{server.port}"
        return {"BRIDGE_REDIS_URL": url, "BRIDGE_STREAM": streams, "BRIDGE_CHANNEL": ""}

    with Rig(server.url, stream="ada") as rig:
        rig.env = user("bridge", "ada,build")
        worker = rig.worker("--interrupt-ttl", "1h")
        ada, grace = add(rig, "ada", "--can", "send"), add(rig, "grace", "--stream", "build")
        gateway = rig.start("gateway", "--directory", tmp_path).wait_ready()
        connector = rig.start("acp", "--", *scripted(tmp_path), env=user("ada-connector", "ada"))
        until(connector.ready)

        steps = json.dumps([["touch", "marker"], ["touch", "second"]])
        task = call(gateway, ada, "SendMessage", {"message": message(steps)}).json()["result"][
            "task"
        ]
        said = {
            "request_id": task["metadata"]["shared"]["interrupt"]["request_id"],
            "reply": "once",
        }
        assert call(gateway, grace, PERMISSION, said).json()["error"]["code"] == -32044
        assert call(gateway, ada, PERMISSION, said).json()["result"]["ok"]
        until(lambda: sum("asked" in brief for brief in rig.briefs()) == 2)
        assert "error" not in call(gateway, ada, "CancelTask", {"id": task["id"]}).json()
        assert (tmp_path / "marker").exists()
        assert connector.stop() == 0

        audited = rig.run("history", "--json", "--by", "ada", env=user("auditor", "ada,build"))
        assert json.loads(audited.stdout)["verified"] is True
        assert server.client.acl_log() == []
        assert worker.metric("bridge_failures_total") == 0
        for forbidden in (("history",), ("tokens", "list"), ("pending", "--stream", "build")):
            assert "permissions" in rig.run(*forbidden, env=user("ada-connector", "ada")).stderr
