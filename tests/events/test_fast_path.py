"""The fast path's structs must never differ from the contract's models."""

import json
from typing import get_args
from unittest.mock import patch

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AliasChoices, BaseModel, Field

from interrupt_bridge.events import fast_path
from interrupt_bridge.events.structs import STRUCTS, to_struct
from interrupt_bridge.lifecycle.rules import RULES
from interrupt_contracts import events as contract
from tests.lifecycle.harness import run
from tests.support import events as e
from tests.support.paths import OPENCODE_RECORDINGS
from tests.support.tiers import examples

RECORDED = [
    line
    for p in sorted(OPENCODE_RECORDINGS.glob("*.jsonl"))
    for line in p.read_bytes().splitlines()
]
FAST = [raw for raw in RECORDED if fast_path.read(raw) and b'"payload"' not in raw]
SAMPLES = {json.loads(raw)["type"]: raw for raw in FAST} | {
    event["type"]: json.dumps(event).encode()
    for event in (
        e.event("request.expired", requestID="r", reason="deadline"),
        e.event("session.error", sessionID="s", error={"name": "E", "data": {"message": "m"}}),
        e.part("p", "tool", "m", tool="bash", callID="c", state={"status": "running"}),
        e.event("session.message", sessionID="s", id="m", text="Go on", delivery="sent"),
        e.event("task.started", sessionID="s"),
        e.event("task.ended", sessionID="s", taskID="t", state="failed", message="m"),
    )
}


def spellings(name, info):
    alias = info.validation_alias or name
    return alias.choices if isinstance(alias, AliasChoices) else [alias]


SPELLINGS = sorted(
    {s for model in STRUCTS for field in model.model_fields.items() for s in spellings(*field)}
)
ODD = [None, True, 0, 1.5, "", "a", "once", "é" * 512, "é" * 513, "x" * 4097, [], ["a"], [1], {}]


def assert_same(expected, found):
    if isinstance(expected, BaseModel):
        assert type(found) is STRUCTS[type(expected)]
        for name, value in expected:
            assert_same(value, getattr(found, name))
    elif isinstance(expected, list):
        assert type(found) is list
        for pair in zip(expected, found, strict=True):
            assert_same(*pair)
    else:
        assert repr(found) == repr(expected)


def assert_read_as_the_model_does(event):
    if found := fast_path.read(json.dumps(event).encode()):
        model = contract.PROPERTIES[event["type"]]
        validated = model.model_validate_json(json.dumps(event["properties"]))
        assert_same(validated, found.properties)
        assert to_struct(validated) == found.properties
    return found is not None


def objects_in(value):
    """Every JSON object in it, at any depth."""
    if isinstance(value, dict):
        return [value, *objects_in(list(value.values()))]
    return [found for item in value for found in objects_in(item)] if type(value) is list else []


def models_in(annotation):
    """Every model that a value of this type can hold, at any depth."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        inner = [field.annotation for field in annotation.model_fields.values()]
        return {annotation}.union(*map(models_in, inner))
    return set().union(*map(models_in, get_args(annotation)))


def differences(model, struct):
    """How the struct's fields, JSON names and defaults differ from the model's."""
    fields = {field.name: field for field in msgspec.structs.fields(struct)}
    refused = {field.encode_name for name, field in fields.items() if name.startswith("_")}
    found = [f"the model lacks {n}" for n in fields if n[0] != "_" and n not in model.model_fields]
    for name, info in model.model_fields.items():
        if name not in fields:
            found.append(f"the struct lacks {name}")
            continue
        field = fields[name]
        first, *others = spellings(name, info)
        if field.encode_name != first:
            found.append(f"{name} must be read from {first}")
        if field.required != info.is_required():
            found.append(f"only one of the two requires {name}")
        elif not field.required:
            default = field.default_factory() if callable(field.default_factory) else field.default
            if default != info.get_default(call_default_factory=True):
                found.append(f"{name} has another default")
            found += [f"{other} must be refused" for other in others if other not in refused]
    return found


def assert_same_either_way(entries):
    fast = run(entries)
    with patch.object(fast_path, "read", return_value=None):
        slow = run(entries)
    assert fast.log
    assert (fast.log, fast.stored, fast.dead) == (slow.log, slow.stored, slow.dead)


def test_every_model_has_its_struct_and_every_event_its_rule():
    assert set().union(*map(models_in, contract.PROPERTIES.values())) == set(STRUCTS)
    assert all(model.__name__ == struct.__name__ for model, struct in STRUCTS.items())
    assert {STRUCTS[model] for model in contract.PROPERTIES.values()} == set(RULES)


@pytest.mark.parametrize("model", STRUCTS)
def test_a_struct_has_the_fields_spellings_and_defaults_of_its_model(model):
    assert differences(model, STRUCTS[model]) == []


def test_a_field_or_a_spelling_that_only_the_model_has_is_noticed():
    class Grown(contract.Status):
        message: str | None = Field(None, validation_alias=AliasChoices("message", "text"))
        attempt: int | None = None

    expected = ["text must be refused", "the struct lacks attempt"]
    assert differences(Grown, STRUCTS[contract.Status]) == expected


def test_the_samples_cover_every_kind_of_event():
    assert {contract.PROPERTIES[kind] for kind in SAMPLES} == set(contract.PROPERTIES.values())


@pytest.mark.parametrize("capture", ["permission-non-ascii", "global-event-envelope"])
def test_opencodes_frequent_events_take_the_fast_path(capture):
    frequent = {"permission.asked", "permission.replied", "session.status", "session.updated"}
    frequent |= {"message.updated", "message.part.updated", "message.part.delta"}
    lines = (OPENCODE_RECORDINGS / f"{capture}.jsonl").read_bytes().splitlines()
    kinds = [event.get("payload", event)["type"] for event in map(json.loads, lines)]
    assert frequent <= set(kinds)
    assert all(
        fast_path.read(raw) for raw, kind in zip(lines, kinds, strict=True) if kind in frequent
    )


def test_the_recordings_give_the_same_updates_and_state_either_way():
    assert_same_either_way([{"event": raw} for raw in RECORDED])


@pytest.mark.parametrize("name", ["id", "type", "directory", "location", "data", "payload"])
def test_an_odd_envelope_gives_the_same_updates_and_state_either_way(name):
    entries = []
    for value in (*ODD, "session.idle", {"directory": "/elsewhere"}, e.busy("other")):
        plain, inside, outside, flat = (e.busy(f"s{len(entries) + n}") for n in range(4))
        entries += (
            e.entry(plain | {name: value}),
            e.entry({"directory": "/srv", "payload": inside | {name: value}}),
            e.entry({"directory": "/srv", "payload": outside} | {name: value}),
            e.entry({"directory": "/srv", "payload": flat}, **{name: str(value)}),
        )
    assert_same_either_way(entries)


@pytest.mark.parametrize("kind", SAMPLES)
def test_any_one_odd_value_is_refused_or_read_as_the_model_does(kind):
    event, taken = json.loads(SAMPLES[kind]), set()
    for target in objects_in(event["properties"]):
        original = dict(target)
        for name in SPELLINGS:
            for value in ODD:
                target[name] = value
                taken.add(assert_read_as_the_model_does(event))
            del target[name]
            target.update(original)
    assert taken == {True, False}


@settings(derandomize=True, max_examples=examples(500), deadline=None)
@given(st.sampled_from(sorted(SAMPLES)), st.data())
def test_a_value_under_another_spelling_is_not_taken_for_absent(kind, data):
    event = json.loads(SAMPLES[kind])
    target = data.draw(st.sampled_from([o for o in objects_in(event["properties"]) if o]))
    name = data.draw(st.sampled_from(sorted(target)))
    value = target.pop(name)
    for spelling in data.draw(st.lists(st.sampled_from(SPELLINGS), max_size=20)):
        target.setdefault(spelling, value)
    assert_read_as_the_model_does(event)


def test_invalid_text_in_a_field_that_nothing_reads_is_refused():
    raw = json.dumps(e.asked("r", unread="HERE")).encode()
    assert fast_path.read(raw)
    assert fast_path.read(raw.replace(b"HERE", b"\xff")) is None
