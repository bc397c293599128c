"""Named tokens: what a token may not see does not exist for it, on any route."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import takewhile

import httpx
import pytest
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from prometheus_client import CollectorRegistry

from interrupt_bridge.gateway import access, app
from interrupt_bridge.gateway.a2a import extensions
from interrupt_bridge.serve import health
from interrupt_bridge.settings.services import GatewayOptions
from interrupt_bridge.store.tokens import Tokens, digest_of
from interrupt_contracts import api
from tests.agents.acp.support import scripted
from tests.faults.test_topologies import cluster  # noqa: F401
from tests.support import events as e
from tests.support.a2a import CARD, PERMISSION, message, send, shared, start_gateway
from tests.support.ports import LOCAL
from tests.support.redis_server import documented_users
from tests.support.rig import Rig
from tests.support.waiting import eventually, until

OPEN = {CARD, f"/hub{CARD}", "/healthz", "/readyz"}
ANSWERING = {*extensions.REPLY_METHODS.values(), "SendMessage", "SendStreamingMessage"}
ANSWERING |= {"message/send", "message/stream"}
CANCELING = {"CancelTask", "tasks/cancel"}
V03 = ["message/send", "message/stream", "tasks/get", "tasks/cancel", "tasks/resubscribe"]
METHODS = [*JsonRpcDispatcher.METHOD_TO_MODEL, *extensions.METHODS, *V03]
READING = re.compile(r".*(:subscribe|/pushNotificationConfigs.*|/(renew|pair|end-device|push-.*))")
"""Routes that a reader may use with another verb than GET."""
API_NEEDS = {
    "/api/v1/me": "token",
    **dict.fromkeys(("/api/v1/answer", "/api/v1/dismiss"), "answer"),
    **dict.fromkeys(("/api/v1/send", "/api/v1/cancel", "/api/v1/away"), "send"),
    **dict.fromkeys(("/api/v1/asks", "/api/v1/asks/bobs-task"), "ask"),
}
"""The API's other routes need `read`."""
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
    for route in app.routes(None, None, None, GatewayOptions(), None, checks):
        path = re.sub(r"\{runtime\S*?\}", "bobs-runtime", route.path)
        for verb in getattr(route, "methods", set()) - {"HEAD"}:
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
    sender = add(rig, "sender", "--can", "send")
    machine = add(rig, "machine", "--can", "connect", "--runtime", "bobs-*")
    script = add(rig, "script", "--can", "ask", "--runtime", "*")
    wrong = {"Authorization": "Bearer ibt_wrong"}
    assert {path for path, need in access.PATHS.items() if need == "nothing"} >= OPEN
    for verb, path in every_route():
        if access.of_path(path) == "nothing":
            assert path in OPEN or path.startswith(("/inbox", "/api/v1/sign-"))
            continue
        for headers in ({}, wrong):
            assert gateway.request(verb, path, json={}, headers=headers).status_code == 401, path
        refused = gateway.request(verb, path, json={}, headers=script).status_code == 403
        assert refused == (API_NEEDS.get(path) not in ("token", "ask")), path
        if path.startswith(api.PREFIX):
            statuses = [
                gateway.request(
                    verb, f"{path}?stream=x", json={"stream": "x"}, headers=who
                ).status_code
                for who in (machine, reader, answerer, sender)
            ]
            weaker = ["token", "read", "answer", "send", "ask"].index(API_NEEDS.get(path, "read"))
            assert [status == 403 for status in statuses] == [n < weaker for n in range(4)], path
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
    at_once = {"message": message("hi"), "configuration": {"returnImmediately": True}}
    call(gateway, sender, "SendMessage", at_once)
    assert [command["text"] for command in rig.commands("bobs-runtime")] == ["hi"]
    assert gateway.get("/metrics", headers=reader).status_code == 200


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
        if path.startswith(api.PREFIX):
            continue  # The next test has these.
        if verb == "GET" or path.startswith("/inbox"):
            found = gateway.request(verb, path, json={}, headers=ada)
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
    bob = add(rig, "bob", "--can", "read", "--runtime", "bobs-*")
    for method in ("GetTask", "ListTasks", "a2a.interrupt.list"):
        assert "bobs-command" in call(gateway, bob, method, params_for(method, bobs)).text
    assert "bobs-command" in gateway.get("/tasks/bobs-task", headers=bob | VERSION).text
    assert gateway.get(f"/runtimes/bobs-runtime{CARD}", headers=bob).status_code == 200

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
    assert "task" in send(gateway, metadata=shared(session="bobs-resting"))
    assert [command["session_id"] for command in rig.commands("bobs-runtime")] == ["bobs-resting"]


def test_the_api_gives_a_runtime_to_its_own_token_alone(rig, gateway, bobs):
    ada = add(rig, "ada", "--can", "send", "--runtime", "ada-*")
    bob = add(rig, "bob", "--can", "send", "--runtime", "bobs-*")
    rig.send(e.part("a", "text", "m", "bobs-session", text="bobs-words"), runtime="bobs-runtime")
    rig.settle()
    wanted = {"request_id": "bobs-request", "task_id": "bobs-task", "reply": "once"}
    wanted |= {"runtime": "bobs-runtime", "stream": rig.stream, "after": "0-0"}

    def read(name, headers):
        url = f"{gateway.url}/api/v1/{name}"
        params = {} if name.startswith("history") else wanted  # There an id is a filter.
        with httpx.stream("GET", url, params=params, headers=headers, **LOCAL) as reply:
            lines = takewhile(
                lambda line: line not in ("event: ready", "event: alive"), reply.iter_lines()
            )
            # An error may repeat the id that was asked for.
            return reply.status_code, "bobs-" in "".join(lines).replace("bobs-request", "")

    reads = {"me": 200, "events": 200, "history": 200, "history.csv": 200, "history-names": 200}
    reads |= {"history.jsonl": 200, "pending": 200, "prompt": 404, "output": 404}
    for name, status in reads.items():
        assert (read(name, ada), read(name, bob)) == ((status, False), (200, True)), name

    del wanted["after"]
    wanted["session_id"] = "bobs-session"
    for name, status in {"sessions": 200, "session": 404}.items():
        for path in (name, f"{name}/events"):
            assert (read(path, ada), read(path, bob)) == ((status, False), (200, True)), path
            reads[path] = status
    wanted |= {"after": "0-0", "session_id": None}

    writes = {"answer": e.replied("bobs-request"), "cancel": e.abort("bobs-session")}
    for done, (name, effect) in enumerate(writes.items()):
        post = partial(gateway.post, f"/api/v1/{name}", json=wanted)
        assert post(headers=ada).status_code == 404
        assert len(rig.commands("bobs-runtime")) == done
        with ThreadPoolExecutor() as pool:
            reply = pool.submit(post, headers=bob)
            until(lambda: len(rig.commands("bobs-runtime")) > done)  # noqa: B023
            rig.send(effect, runtime="bobs-runtime")
            assert reply.result().status_code == 200

    rig.settle()
    assert (read("updates", ada), read("updates", bob)) == ((404, False), (200, True))
    assert read("completeness", bob) == (200, False)
    begin = partial(gateway.post, "/api/v1/send", json=wanted | {"text": "hi"})
    assert [begin(headers=who).status_code for who in (ada, bob)] == [409, 200]
    assert [command.get("text") for command in rig.commands("bobs-runtime")[2:]] == ["hi"]
    rig.connect_by_hand("bobs-runtime", problems=["is stuck"])
    assert (read("doubts", ada), read("doubts", bob)) == ((200, False), (200, True))

    away = partial(gateway.post, "/api/v1/away", json=wanted | {"on": True})
    assert [away(headers=who).status_code for who in (ada, bob)] == [400, 200]

    rig.connect_by_hand("bobs-runtime", until=1)
    reader = add(rig, "reader", "--can", "read")
    dismiss = partial(gateway.post, "/api/v1/dismiss", json=wanted)
    assert [dismiss(headers=who).status_code for who in (ada, reader, bob)] == [400, 403, 200]
    assert not rig.redis.hexists(rig.key("connectors"), "bobs-runtime")
    routes = {path for _, path in every_route() if path.startswith(api.PREFIX)}
    others = "updates", "completeness", "send", "doubts", "dismiss", "away", "sign-in", "sign-out"
    others += "renew", "pair", "devices", "end-device"  # These name no runtime.
    others += "asks", "asks/bobs-task"  # See test_asks.py.
    others += "push-key", "push-on", "push-off", "push-test"
    assert routes == {api.PREFIX + name for name in (*reads, *writes, *others)}


def test_revoke_says_what_the_person_still_holds(server):
    server.client.execute_command("ACL SETUSER blind on >pw ~* +@all -scan")
    blind = {"BRIDGE_REDIS_URL": f"redis://blind:pw@127.0.0.1:{server.port}"}
    with Rig(server.url, stream="a") as rig:
        add(rig, "bob", "--stream", "a", "--stream", "b")
        add(rig, "bob", "--stream", "x{c}", "--can", "send", "--runtime", "ci-*")
        add(rig, "ada", "--stream", "d")
        assert rig.run("tokens", "revoke", "bob").stdout.splitlines() == [
            "Revoked bob on a.",
            "bob can still answer on b, for runtimes *.",
            "bob can still send on x{c}, for runtimes ci-*.",
            "To end that too: interrupt-bridge tokens revoke bob --stream b --stream 'x{c}'",
        ]
        missed = rig.run("tokens", "revoke", "bob")
        assert (missed.returncode, "can still answer on b" in missed.stdout) == (1, True)
        last = rig.run("tokens", "revoke", "bob", "--stream", "b", "--stream", "x{c}")
        assert last.stdout == "Revoked bob on b, x{c}.\n"

        add(rig, "eve", "--stream", "a", "--stream", "b")
        said = rig.run("tokens", "revoke", "eve", env=blind).stdout
        assert "can still answer on b" in said
        assert "cannot search every stream" in said


@pytest.mark.live
def test_revoke_and_reset_find_the_streams_of_every_node_of_a_cluster(cluster):  # noqa: F811
    with Rig(cluster[0].url, stream="a") as rig:
        for stream in "abc":  # Each is on another node.
            add(rig, "bob", "--stream", stream)
        assert "--stream b --stream c" in rig.run("tokens", "revoke", "bob").stdout
        assert rig.run("tokens", "reset").stdout.endswith("on a, b, c.\n")


async def test_a_revoked_token_stops_on_every_replica_and_its_streams_end(rig, gateway, bobs):
    second, ada = start_gateway(rig), add(rig, "ada")
    assert rig.run("tokens", "add", "ada").returncode == 2
    assert ada["Authorization"].split()[1] not in str(rig.redis.hgetall(rig.key("tokens")))
    assert json.loads(rig.run("tokens", "list", "--json").stdout)["can"] == "answer"
    body = {"jsonrpc": "2.0", "id": 1, "method": "SubscribeToTask", "params": {"id": "bobs-task"}}
    async with (
        httpx.AsyncClient(headers=ada | {"A2A-Version": "1.0"}, **LOCAL, timeout=30) as http,
        http.stream("POST", second.url, json=body) as stream,
    ):
        lines = stream.aiter_lines()
        assert "bobs-command" in await anext(lines)
        assert rig.run("tokens", "revoke", "ada").returncode == 0
        # A clean end would pass for the end of the task.
        with pytest.raises(httpx.RemoteProtocolError):
            await anext(line async for line in lines if line.startswith("data"))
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
        assert "result" in call(gateway, add(rig, "bob"), "GetTask", {"id": "bobs-task"}).json()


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


# What a connector's Redis user was given before there was `connect`. It must go on working.
READ_AND_WRITTEN = "connectors commands:* context:* directory:* submitted state meta"
CONNECTOR = (
    "user connector on >PASSWORD ~runtime-events"
    + "".join(f" ~{{runtime-events}}:{key}" for key in READ_AND_WRITTEN.split())
    + " %R~{runtime-events}:pending %R~{runtime-events}:open +eval +evalsha +time +xadd +xread"
    + " +xrange +xdel +get +set +hget +hmget +hset +hdel +zscore +zrangebyscore +zadd +zrem"
)


def test_the_documented_redis_users_and_a_direct_connector(start_redis, tmp_path):
    server = start_redis(*documented_users(), CONNECTOR)

    def user(name):
        url = f"redis://{name}:PASSWORD@127.0.0.1:{server.port}"
        return {"BRIDGE_REDIS_URL": url, "BRIDGE_STREAM": "", "BRIDGE_CHANNEL": ""}

    with Rig(server.url, stream="runtime-events") as rig:
        rig.env = user("bridge")
        worker = rig.worker("--interrupt-ttl", "1h")
        ada, grace = add(rig, "ada", "--can", "send"), add(rig, "grace", "--runtime", "build")
        gateway = rig.start("gateway", "--directory", tmp_path).wait_ready()
        connector = rig.start("acp", "--", *scripted(tmp_path), env=user("connector"))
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
        reply = call(gateway, ada, PERMISSION, said).json()
        assert reply.get("result", {}).get("ok"), (reply, server.client.acl_log())
        until(lambda: sum("asked" in brief for brief in rig.briefs()) == 2)
        assert "error" not in call(gateway, ada, "CancelTask", {"id": task["id"]}).json()
        assert (tmp_path / "marker").exists()
        assert connector.stop() == 0

        audited = rig.run("history", "--json", "--by", "ada", env=user("auditor"))
        assert json.loads(audited.stdout)["verified"] is True
        assert server.client.acl_log() == []
        assert worker.metric("bridge_failures_total") == 0
        for forbidden in (("history",), ("tokens", "list")):
            assert "permissions" in rig.run(*forbidden, env=user("connector")).stderr
            assert rig.run(*forbidden).returncode == 0


def test_a_token_expires_and_shows_its_last_use(rig, gateway):
    def listed():
        rows = map(json.loads, rig.run("tokens", "list", "--json").stdout.splitlines())
        return {row["name"]: row for row in rows}

    ada, brief = add(rig, "ada", "--expires", "90d"), add(rig, "bob", "--expires", "0.001s")
    assert listed()["ada"]["last_used"] is None
    assert [call(gateway, who, "ListTasks", {}).status_code for who in (ada, brief)] == [200, 401]
    rows = listed()
    assert rows["ada"]["created"] <= rows["ada"]["last_used"] < rows["ada"]["expires"]
    assert (rows["bob"]["expired"], rows["bob"]["last_used"]) == (True, None)
    assert "expired" in rig.run("tokens", "list").stdout
    assert call(gateway, add(rig, "bob"), "ListTasks", {}).status_code == 200
    for flags in (("--expires", "6M"), ("--can", "connect")):
        assert rig.run("tokens", "add", "eve", *flags).returncode == 2


async def test_a_use_that_is_noted_after_the_revocation_leaves_nothing(rig, bridge):
    keyring, store = bridge.scope.keyring(), Tokens(bridge._connection, rig.stream)
    secrets = {name: await keyring.add(name, "read", ("*",)) for name in ("ada", "bob")}
    await keyring.revoke("bob")
    for name, secret in secrets.items():
        await store.note_use(digest_of(secret), name)
    assert list(await store.last_uses()) == ["ada"]
