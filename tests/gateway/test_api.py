"""The API as a program uses it, and against its OpenAPI document."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from interrupt_bridge.gateway.api.table import ENDPOINTS
from tests.gateway.test_tokens import add
from tests.support import events as e
from tests.support.a2a import BEARER
from tests.support.paths import ROOT

OPENAPI = ROOT / "contracts" / "openapi.json"
# An event stream never ends. A schema cannot say all that an answer or a search must satisfy.
SCHEMATHESIS = """
[parameters]
"query.request_id" = "waits"
"query.task_id" = "ended"
"query.wait" = 0
"body.wait" = 0
[checks]
positive_data_acceptance.enabled = false
negative_data_rejection.expected-statuses = ["400", "401", "404", "405", "409", "414"]
[[operations]]
include-path-regex = "/events$"
enabled = false
"""


@pytest.fixture
def prompts(rig, gateway):
    rig.connect_by_hand(commands=["prompt"])
    rig.send(e.asked("old", "s1"), e.replied("old"), e.abort("s1"), task_id="ended")
    rig.send(e.asked("waits", "s2"))
    rig.settle()


def test_each_reply_and_each_line_fits_the_document(rig, gateway, prompts):
    document = json.loads(OPENAPI.read_text())
    query = {"request_id": "waits", "task_id": "ended", "runtime": "default", "session_id": "s1"}
    script = add(rig, "ci", "--can", "ask")
    gateway.post("/api/v1/asks", json={"id": "k", "text": "Go?"}, headers=script)
    for path in (each.path for each in ENDPOINTS if each.verb == "GET" and each.reply is not str):
        offset = {"after": "0-0"} if path.endswith("/updates") else {}
        who = script if "/asks/" in path else BEARER
        reply = gateway.get(path.format(id="k"), params=query | offset, headers=who)
        described = document["paths"][path]["get"]["responses"]["200"]["content"]
        content = described[reply.headers["content-type"]]
        schema = content.get("schema") or content["x-itemSchema"]
        values = [json.loads(line) for line in reply.content.splitlines()]
        for value in values:
            Draft202012Validator(schema | {"components": document["components"]}).validate(value)
        if "x-itemSchema" in content:
            assert (len(values) > 1, values[-1]) == (True, {"end": True}), path


def test_a_bearer_token_needs_no_content_type_and_every_refusal_is_json(rig, gateway, prompts):
    def post(headers, body=b'{"text": "hi"}'):
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        reply = gateway.post("/api/v1/send", content=body, headers=headers | form)
        return reply.status_code, reply.json().get("error")

    assert post({}) == (401, "SignedOut")
    assert post(add(rig, "ada")) == (403, "Forbidden")
    assert post(BEARER, b"text=hi") == (400, "SettingError")
    assert post(BEARER, b'{"text": " "}') == (400, "SettingError")
    assert rig.commands() == []
    assert post(BEARER) == (200, None)
    assert [(each["text"], each["directory"]) for each in rig.commands()] == [("hi", "/srv/app")]


def test_a_message_works_only_in_the_gateways_directories(rig, gateway):
    def send(**fields):
        return gateway.post("/api/v1/send", json={"text": "hi"} | fields, headers=BEARER)

    rig.connect_by_hand()
    rig.send(e.created("elsewhere"), directory="/home/ada")
    rig.settle()
    for fields in (
        {"directory": "/etc"},
        {"directory": "/srv/app/.."},
        {"context_id": "elsewhere"},
    ):
        assert "not among those allowed" in send(**fields).json()["text"]
    assert send(directory="/srv/lib/x").status_code == 200
    assert [command["directory"] for command in rig.commands()] == ["/srv/lib/x"]


def test_a_list_that_cannot_begin_has_an_errors_status(gateway, prompts):
    for status, query in (
        (404, "pending?stream=other"),
        (404, "updates?task_id=none&after=0-0"),
        (409, "updates?task_id=ended&after=1-99"),
        (400, "history.jsonl?since=2026"),
        (200, "history.jsonl?since=2026-01-01T00:00:00Z"),
    ):
        assert gateway.get(f"/api/v1/{query}", headers=BEARER).status_code == status, query


@pytest.mark.live
@pytest.mark.parametrize("asking", [False, True])
def test_schemathesis_finds_no_fault(rig, gateway, prompts, tmp_path, asking):
    token = add(rig, "ci", "--can", "ask", "--runtime", "*") if asking else BEARER
    (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS)
    command = [Path(sys.executable).with_name("schemathesis"), "run", OPENAPI, "--url", gateway.url]
    command += "--header", f"Authorization: {token['Authorization']}", "--no-color"
    command += "--include-path-regex" if asking else "--exclude-path-regex", "/asks"
    command += "--seed", "1", "--max-examples", "20", "--phases", "coverage,fuzzing"
    done = subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    finite = [each for each in ENDPOINTS if each.media_type != "text/event-stream"]
    assert f"Tested: {sum((each.need == 'ask') == asking for each in finite)}" in done.stdout
    assert rig.dead() == []
    assert "Traceback" not in gateway.stderr
