"""Whatever a producer appends is applied or becomes a dead letter, and never meets a bug.

`FUZZ_EXAMPLES=50000` makes a long run, with a new seed each time.
"""

import json
import os

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from interrupt_bridge.events.envelope import HOLDERS
from interrupt_contracts.updates import LogEntry
from tests.events.test_fast_path import ODD, SAMPLES, SPELLINGS, objects_in
from tests.lifecycle.harness import Bridge
from tests.support import events as e
from tests.support.tiers import examples

LONG = int(os.environ.get("FUZZ_EXAMPLES", 0))
fuzz = settings(
    derandomize=not LONG,
    max_examples=LONG or examples(150),
    deadline=None,
    suppress_health_check=HealthCheck,
)

NAMES = st.sampled_from([*SPELLINGS, "command", "diff", "path", "change", "location", "payload"])
TEXT = st.text(st.characters(codec=None, exclude_categories=()), max_size=8)
VALUES = st.recursive(
    st.sampled_from([*ODD, e.ROOT, "p1", "nan", "1e999", 2**64, -(2**70), "\ud83d"])
    | st.floats()
    | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES | TEXT, inner, max_size=3),
    max_leaves=6,
)
FIELDS = [*HOLDERS, b"type", b"id", b"runtime", b"task_id", b"context_id", b"directory"]
SCRAPS = b"1e999", b"9" * 5000, b"\\ud800", b"\\u0000", b"[" * 70, b"NaN", b"\x89BIN\r\n\x1a\n"


@st.composite
def changed_events(draw):
    text = SAMPLES[draw(st.sampled_from(sorted(SAMPLES)))]
    event = json.loads(text)
    event["properties"]["sessionID"] = e.ROOT
    for _ in range(draw(st.integers(1, 4))):
        target = draw(st.sampled_from(objects_in(event)))
        name = draw(NAMES | st.sampled_from(sorted(target) or ["id"]))
        target[name] = json.loads(json.dumps(draw(VALUES)))
    return json.dumps(event).encode()


@st.composite
def damaged_events(draw):
    raw = draw(changed_events())
    start = draw(st.integers(0, len(raw)))
    inserted = draw(st.binary(max_size=4) | st.sampled_from(SCRAPS))
    return raw[:start] + inserted + raw[start + draw(st.integers(0, 8)) :]


def assert_survives(entries):
    bridge = Bridge()
    bridge.batch([e.entry(e.busy()), *entries, e.entry(e.asked("last", "another"))])
    assert not [letter for letter in bridge.dead if "internal error" in str(letter)]
    updates = [LogEntry.model_validate(update) for update in bridge.log]
    assert updates[-1].status_update.interrupt.request_id == "last"


@fuzz
@given(st.lists(changed_events(), min_size=1, max_size=3))
def test_events_with_odd_values(events):
    assert_survives({"event": raw} for raw in events)


@fuzz
@given(
    st.dictionaries(
        st.sampled_from(FIELDS).map(bytes.decode),
        damaged_events() | st.binary(max_size=30) | st.sampled_from(SCRAPS),
        min_size=1,
        max_size=3,
    )
)
def test_entries_with_odd_fields_and_damaged_bytes(fields):
    assert_survives([fields])
