"""Whatever a caller sends gets an error of the protocol, and no fault of the gateway's own."""

import json
import os
import socket
from contextlib import ExitStack
from copy import deepcopy
from uuid import uuid4

import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from interrupt_bridge.gateway import access
from tests.support import events as e
from tests.support.a2a import (
    BEARER,
    CARD,
    PERMISSION,
    QUESTION,
    REJECT,
    file,
    message,
    shared,
    sign_in,
    start_gateway,
)
from tests.support.ports import LOCAL
from tests.support.waiting import until

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 0))
"""For a longer run, with new examples each time."""
fuzzing = settings(
    derandomize=not EXAMPLES,
    max_examples=EXAMPLES or 100,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
INVALID_REQUEST, INVALID_PARAMS, INTERNAL = -32600, -32602, -32603
JSON = {"Content-Type": "application/json"}
HOOK = "http://127.0.0.1:{}/hook"


def nested(depth):
    return json.loads('{"a":' * depth + "0" + "}" * depth)


ODD = [
    *("", " ", "\0", "\x1f", "\ud83d", "é", "x" * 513, "t", "p", "q", "/srv/app/\0", "/" * 5000),
    *("0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "MTIz", "once", "reject", "default"),
    *(-1, 0, 0.5, 2**31, 2**63, 10**300, 10**400, float("nan"), float("inf"), None, True, False),
    *([], {}, [[]], [None], [["Yes"]], nested(25), nested(55)),
]
VALUES = st.sampled_from(ODD) | st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


def calls(url):
    """A valid call of each method. Push goes to `url`."""
    login = {"scheme": "Bearer", "credentials": "c"}
    push = {"taskId": "done", "id": "c", "url": url, "token": "x", "authentication": login}
    where = {"opencode": {"directory": "/srv/app"}}
    old_push = {"id": "c", "url": url, "authentication": {"schemes": ["Bearer"]}}
    old = {"messageId": "m", "role": "user", "metadata": where, "contextId": "old"}
    old_parts = [{"kind": "text", "text": "hi"}, {"kind": "data", "data": {"reply": "once"}}]
    said = {"request_id": "p", "reply": "once", "message": "m"}
    messages = [
        message("hi", metadata=where, messageId="m", extensions=["x"], referenceTaskIds=["t"]),
        message(said, taskId="t", contextId=e.ROOT, messageId="m"),
        message({"request_id": "q", "answers": [["Yes"]]}, taskId="t", messageId="m"),
        message(
            "hi",
            {"a": 1},
            file(b"hi", "text/plain", "a"),
            metadata=shared("a/b", "s"),
            messageId="m",
        ),
        message(messageId="m") | {"parts": [{"raw": "aGk=", "mediaType": "a/b", "metadata": {}}]},
    ]
    listing = {"pageSize": 1, "pageToken": "", "contextId": "c", "status": "TASK_STATE_WORKING"}
    listing |= {"statusTimestampAfter": "2020-01-01T00:00:00Z", "includeArtifacts": True}
    one = {"id": "done", "pushNotificationConfigId": "c"}
    table = [
        *(
            (method, {"message": each, "configuration": {"historyLength": 1}, "tenant": ""})
            for method in ("SendMessage", "SendStreamingMessage")
            for each in messages
        ),
        *((m, {"id": "t", "historyLength": 1}) for m in ("GetTask", "tasks/get")),
        *((m, {"id": "t", "metadata": {}}) for m in ("CancelTask", "tasks/cancel")),
        *((m, {"id": "t"}) for m in ("SubscribeToTask", "tasks/resubscribe")),
        ("ListTasks", listing),
        *((f"{verb}TaskPushNotificationConfig", push) for verb in ("Create", "Get", "Delete")),
        ("ListTaskPushNotificationConfigs", {"taskId": "done", "pageSize": 1}),
        *((m, {}) for m in ("GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard")),
        *((m, {"message": old | {"parts": old_parts}}) for m in ("message/send", "message/stream")),
        (
            "message/send",
            {"message": old | {"parts": [{"kind": "file", "file": {"bytes": "aGk="}}]}},
        ),
        (
            "tasks/pushNotificationConfig/set",
            {"taskId": "done", "pushNotificationConfig": old_push},
        ),
        *((f"tasks/pushNotificationConfig/{verb}", one) for verb in ("get", "list", "delete")),
        (PERMISSION, said | {"runtime": "default", "answered_by": "me"}),
        (QUESTION, {"request_id": "q", "answers": [["Yes"]]}),
        (REJECT, {"request_id": "q"}),
        ("a2a.interrupt.list", {}),
    ]
    return [{"jsonrpc": "2.0", "id": 1, "method": m, "params": params} for m, params in table]


def places(value):
    """Each container in it, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@st.composite
def damaged(draw, originals):
    holder = [deepcopy(draw(st.sampled_from(originals)))]
    for _ in range(draw(st.integers(1, 2))):
        container, key = draw(st.sampled_from(list(places(holder))[::-1]))
        if container is not holder and draw(st.integers(0, 5)) == 5:
            del container[key]
        else:
            container[key] = deepcopy(draw(VALUES))
    return holder[0]


def without_waiting(call):
    """No runtime begins these tasks, so a blocking call would never return."""
    if isinstance(call, dict) and isinstance(params := call.get("params"), dict):
        given = params.get("configuration")
        kept = given if isinstance(given, dict) else {}
        params["configuration"] = kept | {"returnImmediately": True, "blocking": False}
    return call


@pytest.fixture
def hook():
    """A port of the test's own, on which nothing answers."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield HOOK.format(held.getsockname()[1])


@pytest.fixture
def http(rig, hook):
    rig.start("worker")
    gateway = start_gateway(rig, "--directory", "/srv/app", "--push-allow", hook)
    # It takes neither answers nor cancels, so nothing waits for a confirmation.
    rig.connect_by_hand(
        commands=["prompt"], prompt_fields=["model", "same_session"], media_types=["*/*"]
    )
    rig.send(e.asked("p"), e.question("q"), task_id="t")
    rig.send(e.busy("s"), e.idle("s"), task_id="done", directory="/srv/app")
    rig.settle()
    with httpx.Client(base_url=gateway.url, headers=BEARER | JSON, **LOCAL, timeout=30) as h:
        yield h


def first_reply(http, body, version="1.0", path="/"):
    with http.stream("POST", path, content=body, headers={"A2A-Version": version}) as response:
        assert response.status_code == 200
        if "event-stream" not in response.headers["content-type"]:
            return json.loads(response.read())
        return json.loads(next(x for x in response.iter_lines() if x.startswith("data:"))[5:])


def check(http, call, path="/"):
    old = isinstance(call, dict) and "/" in str(call.get("method"))
    # A new id each time, or the call would be taken for a repeat.
    body = json.dumps(without_waiting(call)).replace('Id": "m"', f'Id": "{uuid4()}"')
    reply = first_reply(http, body, "0.3" if old else "1.0", path)
    assert ("result" in reply) != ("error" in reply)
    if reply.get("error", {}).get("code") == INTERNAL:
        assert "no connector that takes answers" in reply["error"]["message"]
    return reply


def test_a_damaged_call_gets_a_result_or_an_error_of_the_protocol(http, hook):
    @fuzzing
    @given(damaged(calls(hook)), st.sampled_from(["/", "/hub", "/runtimes/default"]))
    def run(call, path):
        check(http, call, path)

    run()


def test_a_damaged_call_by_http_and_json_is_no_fault_of_the_server(http, hook):
    routes = {method: route for route, method in access.REST.items()}

    @fuzzing
    @given(st.sampled_from([c for c in calls(hook) if c["method"] in routes]), st.data())
    def run(call, data):
        verb, path = routes[call["method"]]
        sent = without_waiting({"params": data.draw(damaged([call["params"]]))})["params"]
        task_id = data.draw(st.sampled_from(["t", "done", "%00", "%ff", "x" * 600]))
        how = {"content": json.dumps(sent).replace('Id": "m"', f'Id": "{uuid4()}"')}
        how = how if verb == "POST" else {"params": as_query(sent)}
        path = path.format(id=task_id, push_id="c")
        with http.stream(verb, path, headers={"A2A-Version": "1.0"}, **how) as response:
            if not response.is_success:
                error = json.loads(response.read())["error"]
                assert error["code"] == response.status_code
                assert error["code"] < 500 or "no connector that takes" in error["message"]

    run()


def as_query(sent):
    return {
        name: v if isinstance(v, str) and v.isprintable() else json.dumps(v)
        for name, v in (sent.items() if isinstance(sent, dict) else ())
    }


def test_params_that_fail_only_in_conversion_are_the_callers_fault(http):
    part = {"kind": "file", "file": {"bytes": "t"}}
    broken = {"message": {"messageId": "m", "role": "user", "parts": [part]}}
    for call in (
        {"id": True, "method": "a2a.interrupt.list"},
        {"method": "ListTasks", "params": {"status": -1}},
        {"method": "tasks/get", "params": {"id": "t", "historyLength": 2**31}},
        {"method": "message/send", "params": broken},
        {"method": "message/stream", "params": broken},
    ):
        assert check(http, {"jsonrpc": "2.0", "id": 1} | call)["error"]["code"] in (
            INVALID_REQUEST,
            INVALID_PARAMS,
        )
    part["file"]["bytes"] = "aGk="
    for method, params in (
        ("tasks/get", {"id": "t", "historyLength": 1}),
        ("message/send", broken),
    ):
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        assert "result" in check(http, call)


def test_a_damaged_request_to_the_inbox_is_no_fault_of_the_server(rig, http):
    prompt = {"request_id": "p", "runtime": "default", "stream": rig.stream}
    task = {"task_id": "t", "stream": rig.stream}
    search = {"text": "x", "runtime": "", "outcome": "", "days": 1, "before": {rig.stream: "1-1"}}
    routes = [
        ("POST", "answer", prompt | {"reply": "once", "message": "m"}),
        ("POST", "answer", prompt | {"request_id": "q", "answers": [["Yes"]]}),
        ("POST", "cancel", task),
        ("POST", "sign-in", {"token": "x"}),
        ("GET", "prompt", prompt),
        ("GET", "output", task),
        ("GET", "history", search),
        ("GET", "history.csv", search),
    ]

    @fuzzing
    @given(st.sampled_from(routes), st.data())
    def run(route, data):
        verb, path, usual = route
        sent = data.draw(damaged([usual]))
        if verb == "POST":
            response = http.post(f"/api/v1/{path}", content=json.dumps(sent))
        else:
            response = http.get(f"/api/v1/{path}", params=as_query(sent))
        assert response.status_code < 500

    run()


def test_odd_headers_and_paths_are_no_fault_of_the_server(http):
    names = "Host", "Authorization", "Cookie", "Origin", "A2A-Version", "A2A-Extensions"
    paths = (
        CARD,
        f"/runtimes/%ff%00{CARD}",
        "/inbox/",
        "/api/v1/me",
        "/inbox/static/%00",
        "/tasks/t?A2A-Version=%ff",
    )
    call = {"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": "t"}}
    for name in names:
        for value in (b"[", b"Bearer \xff", b"bridge_sign_in=\xff.\xfe", b"9" * 5000):
            replies = [http.get(path, headers={name: value}) for path in paths]
            for path in ("/", "/runtimes/%ff%00", "/api/v1/sign-out"):
                replies.append(http.post(path, json=call, headers={name: value}))
            assert [(name, value[:20], r.url) for r in replies if r.status_code >= 500] == []


def test_a_call_past_a_limit_is_told_the_limit(rig, http):
    def error(metadata, call_id=7):
        params = {"message": message("hi", metadata={"x": metadata})}
        call = {"jsonrpc": "2.0", "id": call_id, "method": "SendMessage", "params": params}
        reply = first_reply(http, json.dumps(without_waiting(call)))
        return "error" in reply and (reply["id"], reply["error"]["code"], reply["error"]["message"])

    assert error([0] * 100_000) == (7, INVALID_PARAMS, "a request holds at most 5,000 JSON values")
    assert error(nested(29)) == (7, INVALID_PARAMS, "a request is nested at most 32 deep")
    for value in ("\ud83d", {"\ud83d": 0}, float("nan"), float("-inf"), 10**400):
        assert error(value)[:2] == (7, INVALID_PARAMS)
    assert error(0, call_id="\ud83d")[:2] == (None, INVALID_REQUEST)
    for body in (b"", b"\xff", b"[" * 100_000, b"9" * 5000):
        assert first_reply(http, body)["error"]["code"] == -32700
    assert rig.commands() == []
    assert not error(nested(28))
    assert not error([0] * 4900)
    answer = {"request_id": "q", "runtime": "default", "stream": rig.stream}
    refused = http.post("/api/v1/answer", json=answer | {"answers": [[]] * 100_000})
    assert (refused.status_code, "5,000" in refused.text) == (400, True)


@pytest.mark.live
def test_a_request_that_is_never_finished_is_dropped(rig):
    rig.env["BRIDGE_TEST_REQUEST_SECONDS"] = 1
    gateway = start_gateway(rig)
    whole = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"
    no_body = b"POST /api/v1/sign-in HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n"
    no_body += b"Content-Type: application/json\r\n\r\n"
    with ExitStack() as stack:
        files = []
        for sent in (b"", whole[:-2], whole + whole[:-2], no_body):
            connection = socket.create_connection(("127.0.0.1", gateway.port), timeout=30)
            stack.enter_context(connection).sendall(sent)
            files.append(stack.enter_context(connection.makefile("rb")))
        assert [file.read()[9:12] for file in files] == [b"", b"", b"200", b"408"]
    assert sign_in(gateway)


def test_wrong_tokens_are_all_counted_and_seldom_logged(rig):
    gateway = start_gateway(rig)
    for n in range(50):
        assert gateway.post("/", headers={"Authorization": f"Bearer no{n}"}).status_code == 401
    assert gateway.metric("bridge_gateway_refused_total", headers=BEARER, status="401") == 50
    assert len(until(lambda: gateway.logged("a wrong token"))) < 5
    assert gateway.post("/", headers=BEARER).status_code == 200
