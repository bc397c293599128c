"""What may be forgotten, and tasks too large for one record or one commit."""

import pytest

from interrupt_bridge.lifecycle import records, retention, tasks
from interrupt_bridge.lifecycle.loaded_state import State
from tests.lifecycle.harness import DAY, Bridge, lines, run
from tests.support import events as e
from tests.support.model import check_promise, expected_updates, normalize
from tests.support.tiers import short_and_full
from tests.support.workload import workload

LONG_TEXT = e.part("p", "text", "m", text="x" * 1000)


def judge(bridge: Bridge, horizon: int) -> tuple[State, list[str], list[str]]:
    """As the sweep does, for the keys that the journal would give."""
    due = {key for key in bridge.store if bridge.record(key).at <= horizon}
    state = bridge.load(retention.to_load(due))
    return state, *retention.judge(state, due, horizon)


def forget(bridge: Bridge, after: int = 2 * DAY) -> set[str]:
    """Let time pass, drop what may go, and return the kinds of record that are left."""
    bridge.now += after
    for key in judge(bridge, bridge.now - DAY)[1]:
        del bridge.store[key]
    return {records.KINDS[key[0]].__name__ for key in bridge.store}


def test_nothing_is_left_of_finished_work() -> None:
    bridge = run(workload(0, 500))
    for key in [key for key in bridge.store if key.startswith("s")]:
        session = bridge.record(key)
        bridge.batch([e.entry(e.deleted(session.id), runtime=session.runtime)])
    bridge.send(e.busy(), LONG_TEXT, e.idle(), e.replied("never asked"))
    assert forget(bridge) == set()


def test_pending_prompts_outlive_the_window_with_their_routes() -> None:
    bridge = Bridge(e.busy(), e.created("child", e.ROOT), e.created("grandchild", "child"))
    bridge.batch(e.entry(e.asked(f"r{n}", "grandchild")) for n in range(100))
    assert forget(bridge) == {"Session", "Task", "Request", "Page"}
    assert bridge.send(e.replied("r0"))[0] == "working resolved r0 replied once"
    assert len(bridge.send(e.abort("child"))) == 99


def test_a_closed_id_is_forgotten_although_its_task_is_open() -> None:
    assert forget(Bridge(e.with_id("evt", e.asked("r")), e.replied("r"))) == {"Session", "Task"}


def test_output_stays_as_long_as_its_task() -> None:
    bridge = Bridge(e.busy(), LONG_TEXT)
    assert "Chunk" in forget(bridge)
    bridge.send(e.idle())
    assert forget(bridge, after=DAY // 2) >= {"Chunk", "Task"}
    assert forget(bridge) == set()


def test_a_submission_stays_while_its_task_is_open() -> None:
    bridge = run([e.entry(e.asked("r"), task_id="t")])
    submission = records.Submission(bridge.now, "t", "default", "context")
    bridge.store[records.submission_key("t")] = records.encode_record(submission)
    assert "Submission" in forget(bridge)
    bridge.send(e.abort())
    assert forget(bridge) == set()


def test_a_link_in_use_is_not_forgotten() -> None:
    bridge = Bridge(e.created("child", e.ROOT), e.created("grandchild", "child"))
    for _ in range(4):
        forget(bridge, after=DAY // 2)
        bridge.send(e.idle("grandchild"))
    bridge.send(e.asked("r", "grandchild"))
    assert bridge.updates[0]["contextId"] == e.ROOT


@pytest.mark.parametrize(
    ("history", "abandoned"),
    [([e.busy()], True), ([e.asked("r")], False), ([e.busy(), e.idle()], False)],
)
def test_only_an_open_task_without_prompts_can_be_abandoned(
    history: list[e.Event], abandoned: bool
) -> None:
    bridge = Bridge(*history)
    state, _, kept = judge(bridge, bridge.now)
    found = [task.id for task in retention.abandoned(state, kept)]
    assert found == (bridge.task_ids if abandoned else [])


@pytest.mark.parametrize(
    "ending",
    [
        e.entry(e.with_id("evt", e.idle())),
        e.entry(e.abort()),
        e.entry(e.ended("t1")),
        e.entry(e.asked("next"), task_id="t2"),
    ],
    ids=["idle", "abort", "task.ended", "new task"],
)
@pytest.mark.parametrize("count", short_and_full(1100, 2500))
def test_thousands_of_prompts_expire_in_order_over_several_commits(
    ending: e.Entry, count: int
) -> None:
    asks = [e.entry(e.asked(f"r{n}"), task_id="t1") for n in range(count)]
    replies = [e.entry(e.replied(f"r{n}")) for n in (*range(64, 128), 0, count - 1)]
    bridge = run(asks + replies, batch_size=500)
    assert max(map(len, bridge.store.values())) < 4096

    bridge.batch([ending])
    check_promise(bridge.log)
    assert normalize(bridge.log) == expected_updates([*asks, *replies, ending])
    assert sum(" expired " in line for line in lines(bridge.log)) == count - len(replies)
    assert max(bridge.commit_sizes) == tasks.MAX_UPDATES
    assert not [key for key in bridge.store if records.KINDS[key[0]] is records.Page]
