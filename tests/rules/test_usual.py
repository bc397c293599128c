"""The quick way to read an event must never differ from the contract's models."""

import json
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AliasChoices, BaseModel

from interrupt_bridge.worker import usual
from interrupt_contracts import events as contract
from tests.rules.harness import run
from tests.support import events as e

CAPTURES = Path(__file__).parents[1] / "captures"
RECORDED = [line for p in sorted(CAPTURES.glob("*.jsonl")) for line in p.read_bytes().splitlines()]
QUICK = [raw for raw in RECORDED if usual.read(raw) and b'"payload"' not in raw]
SAMPLES = {json.loads(raw)["type"]: raw for raw in QUICK} | {
    event["type"]: json.dumps(event).encode()
    for event in (
        e.event("request.expired", requestID="r", reason="deadline"),
        e.event("task.started", sessionID="s"),
        e.event("task.ended", sessionID="s", taskID="t", state="failed", message="m"),
    )
}
SPELLINGS = sorted(
    {
        spelling
        for model in vars(contract).values()
        if isinstance(model, type) and issubclass(model, BaseModel)
        for name, field in model.model_fields.items()
        for spelling in (field.validation_alias or AliasChoices(name)).choices
    }
)
ODD = [None, True, 0, 1.5, "", "a", "once", "é" * 512, "é" * 513, "x" * 4097, [], ["a"], [1], {}]


def assert_same(model, struct):
    for name, value in model:
        if isinstance(value, BaseModel):
            assert_same(value, getattr(struct, name))
        else:
            assert repr(getattr(struct, name)) == repr(value), name


def assert_read_as_the_model_does(event):
    if found := usual.read(json.dumps(event).encode()):
        model = contract.PROPERTIES[event["type"]]
        assert_same(model.model_validate_json(json.dumps(event["properties"])), found.properties)
    return found is not None


def objects_in(properties):
    return [properties, *(value for value in properties.values() if isinstance(value, dict))]


def assert_same_either_way(entries):
    quick = run(entries)
    with patch.object(usual, "read", return_value=None):
        slow = run(entries)
    assert quick.log
    assert (quick.log, quick.store, quick.dead) == (slow.log, slow.store, slow.dead)


@pytest.mark.parametrize("capture", ["permission-non-ascii", "global-event-envelope"])
def test_opencodes_frequent_events_take_the_quick_way(capture):
    frequent = {"permission.asked", "permission.replied", "session.status", "session.updated"}
    frequent |= {"message.updated", "message.part.updated", "message.part.delta"}
    lines = (CAPTURES / f"{capture}.jsonl").read_bytes().splitlines()
    kinds = [event.get("payload", event)["type"] for event in map(json.loads, lines)]
    assert frequent <= set(kinds)
    assert all(usual.read(raw) for raw, kind in zip(lines, kinds, strict=True) if kind in frequent)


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


@settings(derandomize=True, max_examples=500, deadline=None)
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
    assert usual.read(raw)
    assert usual.read(raw.replace(b"HERE", b"\xff")) is None
