"""The published schemas: current, valid, and true to what runtimes really send."""

import ast
import json
import re
import sys
from functools import cache

import pytest
from jsonschema import Draft7Validator
from pydantic import AliasChoices

from contracts import generate
from interrupt_contracts import events, updates
from tests.support.paths import OPENCODE_RECORDINGS

CONTRACTS = generate.HERE
CAPTURES = sorted(OPENCODE_RECORDINGS.glob("*.jsonl"))
ENVELOPES = {
    "plain": lambda kind, body: {"id": "evt_1", "type": kind, "properties": body},
    "data": lambda kind, body: {"type": kind, "data": body, "location": {"directory": "/srv"}},
    "payload": lambda kind, body: {
        "directory": "/srv",
        "payload": {"type": kind, "properties": body},
    },
}


@cache
def validator(name):
    return Draft7Validator(json.loads((CONTRACTS / "schemas" / f"{name}.json").read_text()))


def references(document):
    return re.findall(r'"\$ref": "([^"]+)"', json.dumps(document))


def test_generated_files_are_current():
    on_disk = [*CONTRACTS.glob("*.json"), *(CONTRACTS / "schemas").iterdir()]
    assert {path: path.read_text() for path in on_disk} == generate.render(), "run `make schemas`"


@pytest.mark.parametrize("name", generate.schemas())
def test_schema_is_valid(name):
    schema = validator(name).schema
    Draft7Validator.check_schema(schema)
    assert set(references(schema)) == {f"#/definitions/{d}" for d in schema.get("definitions", {})}


def test_asyncapi_refers_to_every_schema_and_channel():
    document = json.loads((CONTRACTS / "asyncapi.json").read_text())
    # The history is read through the client, and the link is no channel of Redis.
    assert {*references(document), "./schemas/history-record.json"} == {
        *(f"./schemas/{name}.json" for name in generate.schemas() if "link-" not in name),
        *(f"#/channels/{name}" for name in document["channels"]),
    }


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: path.stem)
def test_recorded_events_validate(capture):
    known = 0
    for line in capture.read_bytes().splitlines():
        event = json.loads(line)
        validator("event").validate(event)
        known += event.get("payload", event)["type"] in events.PROPERTIES
    assert known


@pytest.mark.parametrize("envelope", ENVELOPES)
@pytest.mark.parametrize(
    ("kind", "body", "valid"),
    [
        ("permission.asked", {"id": "per_1", "sessionID": "ses_1", "new": 1}, True),
        ("permission.asked", {"request_id": "per_1"}, True),
        ("permission.asked", {"sessionID": "ses_1"}, False),
        ("permission.asked", {"requestId": ""}, False),
        ("permission.asked", {"id": "p" * (events.MAX_ID_LENGTH + 1)}, False),
        ("permission.v2.asked", {"id": "per_1", "resources": "ls"}, False),
        ("permission.replied", {"requestID": "per_1", "reply": "once"}, True),
        ("permission.replied", {"requestID": "per_1", "reply": "maybe"}, False),
        ("permission.replied", {"id": "per_1"}, False),
        ("question.asked", {"id": "que_1", "questions": [{"header": "Which?"}]}, False),
        ("task.ended", {"sessionID": "ses_1", "task_id": "t", "state": "failed"}, True),
        ("task.ended", {"sessionID": "ses_1", "task_id": "t", "state": "working"}, False),
        ("session.status", {"sessionID": "ses_1"}, False),
        ("file.edited", {"anything": []}, True),
        ("permission.revoked", {"id": "per_1"}, False),
    ],
)
def test_event_schema_checks_the_body_in_every_envelope(envelope, kind, body, valid):
    assert validator("event").is_valid(ENVELOPES[envelope](kind, body)) == valid


@pytest.mark.parametrize(
    "event", [[], {}, {"type": ""}, {"type": 1}, {"payload": {}}, {"type": "question.asked"}]
)
def test_event_schema_refuses_what_is_no_event(event):
    assert not validator("event").is_valid(event)


@pytest.mark.parametrize("kind", events.PROPERTIES)
def test_every_spelling_is_listed(kind):
    model = events.PROPERTIES[kind]
    listed = validator("event").schema["definitions"][model.__name__]["properties"]
    for name, field in model.model_fields.items():
        alias = field.validation_alias
        assert set(alias.choices if isinstance(alias, AliasChoices) else [name]) <= set(listed)


def test_entry_fields_schema():
    assert validator("entry-fields").is_valid({"event": "{}", "runtime": "a", "task_id": "t"})
    assert not validator("entry-fields").is_valid({"runtime": "a\tb"})


def test_update_schemas_tell_the_versions_apart():
    update = {
        "taskId": "t",
        "contextId": "ses_1",
        "metadata": {
            "shared": {
                "session": {"id": "ses_1", "provider": "opencode"},
                "stream": {"event_id": "t:1", "sequence": 1},
            },
            "bridge": {"stream": "runtime-events", "runtime": "default", "offset": "1-1"},
        },
    }
    at = {"timestamp": "2026-01-01T00:00:00.000Z"}
    newer = update | {"status": at | {"state": "TASK_STATE_WORKING"}}
    older = update | {"status": at | {"state": "working"}, "kind": "status-update", "final": False}

    entry = updates.LogEntry.model_validate({"statusUpdate": newer})
    validator("log-entry").validate(entry.to_wire())
    validator("status-update-0.3").validate(updates.StatusUpdateV03.model_validate(older).to_wire())
    assert not validator("log-entry").is_valid({"statusUpdate": older})
    assert not validator("status-update-0.3").is_valid(newer)


def test_contracts_import_nothing_but_pydantic():
    imported = set()
    for path in (CONTRACTS / "interrupt_contracts").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    packages = {name.partition(".")[0] for name in imported}
    assert packages - sys.stdlib_module_names - {"interrupt_contracts"} == {"pydantic"}
