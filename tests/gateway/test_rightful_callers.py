"""Each A2A call that a stranger is refused works, unchanged, for the owner of its task."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import pytest

from interrupt_bridge.gateway import access
from tests.gateway.test_tokens import METHODS, VERSION, add
from tests.support import events as e
from tests.support.a2a import message, start_gateway
from tests.support.ports import LOCAL
from tests.support.waiting import until

LISTS = "ListTasks", "a2a.interrupt.list", "opencode.permissions.list", "opencode.questions.list"
LISTS += ("opencode.sessions.list",)
CALLS = [(method, None) for method in METHODS] + [(m, route) for route, m in access.REST.items()]


def params_of(method, task, push_url):
    answer = {"request_id": f"{task}-permission", "reply": "once"}
    if method.startswith("message/"):
        old = {"kind": "message", "role": "user", "parts": [{"kind": "data", "data": answer}]}
        return {"message": message(taskId=task) | old, "configuration": {"blocking": False}}
    if method.startswith("Send"):
        at_once = {"returnImmediately": True}
        return {"message": message(answer, taskId=task), "configuration": at_once}
    if method in LISTS:
        return {}
    if ".sessions." in method:
        return {"session_id": task}
    if ".question." in method:
        return {"request_id": f"{task}-question", "answers": [["Yes"]]}
    if ".permission." in method:
        return answer
    if "Push" not in method:
        return {"id": task}
    more = {} if method.startswith("List") else {"id": "push"}
    return {"taskId": task} | more | ({"url": push_url} if method.startswith("Create") else {})


@pytest.fixture
def push_url():
    """Nothing listens there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/"


@pytest.fixture
def http():
    with httpx.Client(**LOCAL, timeout=30) as client:
        yield client


def test_a_task_is_its_owners_alone_by_every_method_and_route(rig, http, push_url):
    rig.worker()
    gateway = start_gateway(rig, "--push-allow", push_url)
    ada, bob = (add(rig, n, "--can", "send", "--runtime", f"{n}s") for n in ("ada", "bob"))
    rig.connect_by_hand("bobs")
    carried_out, numbers = [], count()

    def call(headers, method, route, task):
        """The status and the body, or a stream's first event."""
        params = params_of(method, task, push_url)
        verb, path = route or ("POST", "/")
        body = params if route else {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        url = gateway.url + path.format(id=task, push_id="push")
        headers = headers | ({} if "/" in method else VERSION)
        with http.stream(
            verb, url, headers=headers, json=body if verb == "POST" else None
        ) as reply:
            lines = (line for line in reply.iter_lines() if "{" in line)
            return reply.status_code, next(lines, "").replace(task, "TASK")

    def carry_out(task):
        for command in rig.commands("bobs")[len(carried_out) :]:
            carried_out.append(command)
            if command["kind"] == "cancel":
                event = e.abort(task)
            elif command["type"] == "permission":
                event = e.replied(command["request_id"])
            else:
                event = (e.answered if command.get("answers") else e.rejected)(f"{task}-question")
            rig.send(event, runtime="bobs")

    for method, route in CALLS:
        if method == "GetExtendedAgentCard":  # There is none, for anyone.
            continue
        task = f"bobs-{next(numbers):02}"
        asks = e.asked(f"{task}-permission", task), e.question(f"{task}-question", task)
        rig.send(*asks, e.typed("Go on", task), runtime="bobs", task_id=task)
        rig.settle()
        if "Push" in method:
            assert "error" not in call(bob, "CreateTaskPushNotificationConfig", None, task)[1]

        refused = call(ada, method, route, task)
        assert refused == call(ada, method, route, "nobodys"), (method, route)
        assert "TASK" not in refused[1] if method in LISTS else '"error"' in refused[1]
        assert rig.commands("bobs") == carried_out

        with ThreadPoolExecutor() as pool:
            reply = pool.submit(call, bob, method, route, task)
            until(lambda: carry_out(task) or reply.done())  # noqa: B023
        status, text = reply.result()
        assert status == 200, (method, route, text)
        assert "error" not in json.loads(re.sub("^data:", "", text)), (method, route, text)
        assert "TASK" in text or method.startswith("Delete"), (method, route, text)
