"""Entries as producers really write them, and entries that cannot be used."""

import asyncio
import json
from codecs import BOM_UTF8
from typing import Any

import pytest
from faststream.redis.parser import BinaryMessageFormatV1
from hypothesis import given, settings
from hypothesis import strategies as st

from interrupt_bridge.events.entries import decode
from interrupt_contracts.events import PROPERTIES
from tests.lifecycle.harness import Bridge, run
from tests.support import events as e
from tests.support.model import check_promise
from tests.support.tiers import examples

MIB = 1024 * 1024
SECRET = "hunter2"
TURN = [
    e.with_id(str(n), event)
    for n, event in enumerate(
        [e.busy("7"), e.asked("42", "7", patterns=["ls é\u2028"]), e.replied("42", "7")], 1
    )
]


def dump(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()


def faststream(message: Any) -> bytes:
    encoding = BinaryMessageFormatV1.encode(
        message=message, reply_to=None, headers={"trace": "1"}, correlation_id="c"
    )
    return asyncio.run(encoding)


def respelled(event: e.Event, suffix: str) -> e.Entry:
    names = {"id": "request", "requestID": "request", "sessionID": "session"}
    body = {names[k] + suffix if k in names else k: v for k, v in event["properties"].items()}
    return e.entry(event | {"properties": body})


def numeric(event: e.Event) -> e.Entry:
    body = {k: int(v) if str(v).isdigit() else v for k, v in event["properties"].items()}
    return e.entry(event | {"id": int(event["id"]), "properties": body})


def with_nulls(event: e.Event) -> e.Entry:
    nulls = dict.fromkeys(("always", "metadata", "tool", "answeredBy", "id"))
    return e.entry(event | {"directory": None, "properties": nulls | event["properties"]})


def flat(event: e.Event, holder: str) -> e.Entry:
    return {"id": event["id"], "type": event["type"], holder: dump(event["properties"])}


VARIANTS: dict[str, Any] = {
    "data field": lambda event: {"data": dump(event)},
    "payload field": lambda event: {"payload": dump(event)},
    "flat properties": lambda event: flat(event, "properties"),
    "flat data": lambda event: flat(event, "data"),
    "FastStream object": lambda event: {"__data__": faststream(event)},
    "FastStream text": lambda event: {"__data__": faststream(json.dumps(event))},
    "global envelope": lambda event: e.entry({"project": "p", "payload": event}),
    "api envelope": lambda v: e.entry({"id": v["id"], "type": v["type"], "data": v["properties"]}),
    "requestID": lambda event: respelled(event, "ID"),
    "requestId": lambda event: respelled(event, "Id"),
    "request_id": lambda event: respelled(event, "_id"),
    "numeric ids": numeric,
    "BOM": lambda event: {"event": BOM_UTF8 + dump(event)},
    "nulls": with_nulls,
    "unknown fields": lambda event: e.entry(event | {"new": [1]}, other="x"),
    "empty fields": lambda event: e.entry(event, runtime="", task_id="", context_id=""),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_same_updates_as_a_clean_event(variant: str) -> None:
    bridge, clean = run([VARIANTS[variant](event) for event in TURN]), Bridge(*TURN)
    assert (bridge.dead, len(bridge.log)) == ([], 3)
    assert (bridge.log, bridge.stored) == (clean.log, clean.stored)


def test_null_in_a_question_counts_as_absent() -> None:
    full = {"question": "Go?", "header": None, "multiple": None, "options": [{"label": "Yes"}]}
    bare = {"question": "Go?", "options": ["Yes"]}
    first, second = (Bridge(e.question("q", questions=[asked])) for asked in (full, bare))
    assert first.interrupt == second.interrupt


@pytest.mark.parametrize(
    "fields",
    [
        {b"event": dump(e.busy()), b"directory": b"/srv"},
        {b"event": dump({"directory": "/srv", "payload": e.busy()})},
        {b"event": dump(e.busy() | {"location": {"directory": "/srv"}})},
    ],
)
def test_the_directory_comes_from_the_entry_or_the_envelope(fields: dict[bytes, bytes]) -> None:
    event = decode("1-0", fields)
    assert event is not None
    assert event.directory == "/srv"


@pytest.mark.parametrize("event", [e.event("server.heartbeat"), e.event("session.error")])
def test_an_event_that_nobody_waits_behind_is_skipped(event: e.Event) -> None:
    assert decode("1-0", {b"event": dump(event)}) is None


def nested(depth: int) -> e.Entry:
    """An ask whose JSON has this many levels."""
    inside = "[" * (depth - 2) + f'"{SECRET}"' + "]" * (depth - 2)
    return {"event": json.dumps(e.asked("r", extra="HERE")).replace('"HERE"', inside)}


def ask(**properties: Any) -> e.Entry:
    return e.entry(e.event("permission.asked", **{"id": "r", "sessionID": "s"} | properties))


BAD: dict[str, tuple[e.Entry, str]] = {
    "no event": ({"note": SECRET}, "event: "),
    "empty": ({"event": ""}, "event: invalid JSON"),
    "invalid UTF-8": ({"event": dump(e.asked(SECRET))[:-4] + b'\xff"]}}'}, "event: invalid UTF-8"),
    "broken JSON": ({"event": dump(e.asked(SECRET))[:-1]}, "event: invalid JSON"),
    "broken data": ({"data": SECRET}, "data: invalid JSON"),
    "broken flat": ({"type": "permission.asked", "properties": SECRET}, "properties: invalid"),
    "broken FastStream": ({"__data__": faststream(e.asked(SECRET))[:20]}, "__data__: "),
    "not an object": ({"event": dump([SECRET])}, "event: not a JSON object"),
    "no type": (e.entry({"properties": {"id": SECRET}}), "type: "),
    "unknown permission": (e.entry(e.event("permission.new", id=SECRET)), "type: "),
    "unknown question": (e.entry(e.event("question.new", id=SECRET)), "type: "),
    "event id": (e.entry(e.asked("r") | {"id": [SECRET]}), "id: "),
    "properties": (e.entry(e.asked("r") | {"properties": SECRET}), "properties: "),
    "no request id": (ask(id=None, patterns=[SECRET]), "properties.id: "),
    "empty request id": (ask(id=""), "properties.id: "),
    "long request id": (ask(id=SECRET * 100), "properties.id: "),
    "no resolved id": (e.entry(e.event("question.replied")), "properties.requestID: "),
    "no session": (ask(sessionID=None), "properties.sessionID: "),
    "patterns": (ask(patterns={SECRET: 1}), "properties.patterns: "),
    "reply": (e.entry(e.replied("r", reply=SECRET)), "properties.reply: "),
    "runtime": (e.entry(e.asked("r"), runtime=f"{SECRET}\x1f"), "runtime: "),
    "task id": (e.entry(e.asked("r")) | {"task_id": b"\xff"}, "task_id: "),
    "65 levels": (nested(65), "event: nested deeper than 64"),
    "100,000 levels": (nested(100_000), "event: nested deeper than 64"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_dead_letter_names_the_field_quotes_nothing_and_stalls_nothing(name: str) -> None:
    entry, start = BAD[name]
    bridge = run([entry, e.entry(e.asked("behind"))])
    (reason,) = bridge.dead
    assert reason.startswith(start)
    assert SECRET not in reason
    assert [len(bridge.log), bridge.interrupt["request_id"]] == [1, "behind"]


@pytest.mark.parametrize("entry", [nested(64), ask(patterns=['\\"[{' * 100, "\\", "[" * 100])])
def test_64_levels_and_brackets_in_strings_are_not_too_deep(entry: e.Entry) -> None:
    assert run([entry]).interrupt["request_id"] == "r"


@pytest.mark.parametrize("metadata", [None, {"diff": "+a"}, {"diff": "+" * MIB}])
def test_an_entry_over_8_mib_is_a_dead_letter(metadata: dict[str, str] | None) -> None:
    bridge = run([ask(patterns=["x" * 8 * MIB], metadata=metadata)])
    assert bridge.dead == ["event: larger than 8 MiB"]


@pytest.mark.parametrize(
    ("line", "size"), [("+", 64 * 1024 + 1), ("+€\n", MIB), ("+a\n", 9 * MIB), ("+€", 9 * MIB)]
)
def test_a_huge_diff_is_cut_and_marked(line: str, size: int) -> None:
    diff = line * (size // len(line.encode()))
    details = run([ask(metadata={"diff": diff})]).interrupt["details"]
    assert details["diff_truncated"] is True
    assert diff.startswith(details["diff"])
    assert 64 * 1024 - 4 < len(details["diff"].encode()) <= 64 * 1024


def test_a_diff_of_64_kib_is_whole() -> None:
    details = run([ask(metadata={"diff": "+" * 64 * 1024})]).interrupt["details"]
    assert (len(details["diff"]), "diff_truncated" in details) == (64 * 1024, False)


@pytest.mark.parametrize("half", [chr(0xD83D), chr(0xDE00), chr(0xD83D) * 2])
@pytest.mark.parametrize("shape", ["clean", "global", "flat"])
def test_half_a_surrogate_pair_becomes_a_replacement_character(half: str, shape: str) -> None:
    event = e.asked("r", metadata={"command": f"echo 😀{half}"})
    entry = {
        "clean": e.entry(event),
        "global": e.entry({"payload": event}),
        "flat": {"type": event["type"], "properties": json.dumps(event["properties"])},
    }[shape]
    assert run([entry]).interrupt["details"]["command"] == "echo 😀" + "\ufffd" * len(half)


NAMES = ("id", "type", "sessionID", "requestID", "status", "info", "part", "error", "metadata")
names = st.sampled_from((*NAMES, "diff", "questions", "parentID", "payload", "data", "text"))
scalars = st.sampled_from(
    [None, True, 0, 10**30, 1e308, float("nan"), "", "a", "busy", "tool", "\ud800", "\x00"]
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner), max_leaves=6
)
odd_events = st.builds(
    lambda kind, properties, outside: json.dumps(
        {"type": kind, "properties": {"id": "r", "sessionID": "s"} | properties} | outside
    ).encode(),
    st.sampled_from(sorted(PROPERTIES)),
    st.dictionaries(names, values, max_size=3),
    st.dictionaries(names, values, max_size=1),
)
damaged = st.builds(
    lambda whole, at, noise, length: whole[:at] + noise + whole[at + length :],
    st.sampled_from([dump(TURN[1]), faststream(TURN[1])]),
    st.integers(0, 200),
    st.binary(max_size=3),
    st.sampled_from([0, 1, 3, 1000]),
)
odd_entries = st.builds(
    lambda holder, body, others: others | {holder: body},
    st.sampled_from(["event", "event", "__data__", "data", "payload", "properties"]),
    odd_events | damaged | st.binary(),
    st.dictionaries(st.sampled_from(["type", "id", "runtime", "task_id"]), st.binary(), max_size=1),
)


@settings(derandomize=True, max_examples=examples(500), deadline=None)
@given(odd_entries)
def test_any_entry_is_applied_skipped_or_a_dead_letter(entry: e.Entry) -> None:
    # The harness fails on any error but `Unusable`.
    bridge = run([e.entry(e.busy("s")), entry, e.entry(e.asked("behind", "other"))])
    check_promise(bridge.log)
    assert bridge.interrupt["request_id"] == "behind"
    assert all(": " in reason for reason in bridge.dead)
