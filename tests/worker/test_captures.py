"""Recordings of a real OpenCode, through a real worker and Redis."""

import json
from contextlib import ExitStack

import pytest
from a2a.compat.v0_3.types import TaskStatusUpdateEvent
from a2a.types import StreamResponse
from google.protobuf.json_format import ParseDict

from tests.support.model import check_promise
from tests.support.paths import OPENCODE_RECORDINGS
from tests.support.rig import Rig, brief

EXPECTED = json.loads((OPENCODE_RECORDINGS / "expected.json").read_text())


def entries(name):
    return [
        {"event": line} for line in (OPENCODE_RECORDINGS / name).read_bytes().split(b"\n") if line
    ]


@pytest.fixture(scope="module")
def rigs(redis_url):
    """One worker, with a stream for each recording."""
    with ExitStack() as stack:
        found = {name: stack.enter_context(Rig(redis_url)) for name in EXPECTED}
        first = next(iter(found.values()))
        for rig in found.values():
            rig.channel = first.channel
        first.worker(env={"BRIDGE_STREAM": ",".join(rig.stream for rig in found.values())})
        yield found


@pytest.mark.parametrize("name", EXPECTED)
def test_a_recording_gives_its_updates_once_however_often_it_is_sent(rigs, name):
    rig = rigs[name]
    published = rig.listen()
    for _ in range(2):
        rig.add(entries(name))
        rig.settle()
        assert rig.briefs() == EXPECTED[name]
        assert published() == rig.statuses()
    assert rig.dead() == []
    check_promise(rig.log())
    for update in rig.log():
        ParseDict(update, StreamResponse())


def test_events_that_arrive_one_at_a_time_give_the_same_updates(rig):
    rig.worker()
    for fields in entries("subagent-permission.jsonl"):
        rig.add([fields])
        rig.settle()
    assert rig.briefs() == EXPECTED["subagent-permission.jsonl"]


def test_version_0_3_changes_the_channel_and_not_the_log(rig):
    published = rig.listen()
    rig.worker("--a2a-version", "0.3")
    rig.add(entries("permission-once.jsonl") + entries("provider-error.jsonl"))
    rig.settle()
    parsed = [TaskStatusUpdateEvent.model_validate(update) for update in published()]
    assert [(update.status.state.value, update.final) for update in parsed] == [
        ("working", False),
        ("input-required", False),
        ("working", False),
        ("completed", True),
        ("working", False),
        ("failed", True),
    ]
    expected = EXPECTED["permission-once.jsonl"] + EXPECTED["provider-error.jsonl"]
    assert list(map(brief, rig.statuses())) == expected
