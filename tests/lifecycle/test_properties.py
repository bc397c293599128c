"""Any order of events keeps the promise, and gives what the reference model gives."""

from typing import Any
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from interrupt_bridge.lifecycle import tasks
from tests.lifecycle.harness import Bridge, run
from tests.support import events as e
from tests.support.model import check_promise, expected_updates, normalize
from tests.support.tiers import examples
from tests.support.workload import workload

seeded = settings(
    derandomize=True,
    max_examples=examples(150),
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

SESSIONS = ("root", "root", "child", "grandchild", "other")
LINKS = [e.entry(e.created("child", "root")), e.entry(e.created("grandchild", "child"))]


def vocabulary() -> list[e.Event]:
    """Events over so few names that they often collide."""
    found = []
    for index, session in enumerate(SESSIONS):
        for request in (f"a{index}", f"b{index}", f"c{index}"):
            found += [e.asked(request, session), e.replied(request, session)]
        request = f"q{index}"
        found += [e.question(request, session), e.answered(request), e.rejected(request, session)]
        found += [e.asked("shared", session), e.replied("shared", session), e.expired(f"a{index}")]
        found += [e.question(f"a{index}", session), e.answered(f"b{index}")]
        simple = (e.busy, e.busy, e.idle, e.status_idle, e.retry, e.error, e.abort, e.started)
        found += [build(session) for build in simple]
        found += [e.deleted(session), e.ended("t1", session), e.ended("t2", session, "canceled")]
        found += [e.created(session, parent) for parent in ("root", "child")]
        found += [e.part(f"p{index}", "text", "m", session), e.delta(f"p{index}", "x", session)]
    return found


FIELDS: list[dict[str, str]] = [
    *[{}] * 10,
    {"task_id": "t1"},
    {"task_id": "t2"},
    {"task_id": "t1", "context_id": "c1"},
    {"context_id": "c2"},
    {"runtime": "second"},
]
EVENT_IDS = (*[None] * 8, "e1", "e2", "e3")


def build_entry(event: e.Event, event_id: str | None, fields: dict[str, str]) -> e.Entry:
    return e.entry(e.with_id(event_id, event) if event_id else event, **fields)


entries = st.builds(
    build_entry, st.sampled_from(vocabulary()), st.sampled_from(EVENT_IDS), st.sampled_from(FIELDS)
)
histories = st.builds(
    list.__add__, st.sampled_from([LINKS, []]), st.lists(entries, min_size=15, max_size=50)
)


@seeded
@given(histories)
def test_any_history_keeps_the_promise_and_agrees_with_the_model(history: list[e.Entry]) -> None:
    log = run(history, batch_size=1).log
    check_promise(log)
    assert normalize(log) == expected_updates(history)


@seeded
@given(histories, st.integers(2, 60), st.integers(1, 4))
def test_the_result_does_not_depend_on_batches_commits_pages_or_the_cache(
    history: list[e.Entry], batch_size: int, limit: int
) -> None:
    whole, cut = run(history, len(history)), run(history, batch_size)
    assert (cut.log, cut.dead, cut.stored) == (whole.log, whole.dead, whole.stored)
    with patch.multiple(tasks, MAX_UPDATES=limit, PAGE_SIZE=limit):
        cramped, cached = run(history, batch_size), run(history, batch_size, one_worker=True)
    assert (cramped.log, cramped.dead) == (whole.log, whole.dead)
    assert (cached.log, cached.dead, cached.stored) == (cramped.log, cramped.dead, cramped.stored)


@seeded
@given(histories)
def test_once_every_session_is_deleted_every_task_has_ended(history: list[e.Entry]) -> None:
    ending = [e.entry(e.deleted(s), runtime=r) for s in SESSIONS for r in ("default", "second")]
    log = run(history + ending).log
    check_promise(log)
    last_states = {update["task"]: update["state"] for update in normalize(log)}
    assert set(last_states.values()) <= {"completed", "failed", "canceled"}


@settings(seeded, max_examples=examples(30))
@given(st.integers(0, 1000), st.permutations(range(80)))
def test_reordered_traffic_sent_twice_gives_its_updates_once(seed: int, order: list[int]) -> None:
    traffic = workload(seed, len(order))
    history = [traffic[index] for index in order]
    log = run(history + traffic, batch_size=7).log
    check_promise(log)
    assert normalize(log) == expected_updates(history)


@pytest.mark.parametrize("seed", range(3))
def test_interleaved_sessions_agree_with_the_model(seed: int) -> None:
    traffic = workload(seed, 3000)
    bridge = run(traffic)
    check_promise(bridge.log)
    assert normalize(bridge.log) == expected_updates(traffic)
    assert {"completed", "failed", "canceled"} < {u["state"] for u in normalize(bridge.log)}
    assert bridge.dead == []


@pytest.mark.parametrize(
    "kept",
    [(0, 1, 3), (0, 2, 3), (0, 1, 1, 2, 3), (0, 1, 2, 2, 3), (0, 1, 3, 2), (0, 1, 2, 3, 0)],
    ids=["unresolved", "unasked", "asked twice", "resolved twice", "resolved late", "reopened"],
)
def test_the_checker_notices_a_broken_promise(kept: tuple[int, ...]) -> None:
    log: list[dict[str, Any]] = []
    for n, index in enumerate(kept, 1):
        log.append(Bridge(e.busy(), e.asked("p"), e.replied("p"), e.idle()).log[index])
        metadata = log[-1]["statusUpdate"]["metadata"]
        metadata["bridge"]["offset"] = f"1-{n}"
        metadata["shared"]["stream"] = {"event_id": str(n), "sequence": n}
    with pytest.raises(AssertionError):
        check_promise(log)
