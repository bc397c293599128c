"""Sessions below a root."""

import pytest

from tests.lifecycle.harness import Bridge
from tests.support import events as e


@pytest.fixture
def bridge() -> Bridge:
    return Bridge(
        e.busy(),
        e.created("child", e.ROOT),
        e.created("sibling", e.ROOT),
        e.created("grandchild", "child", "Explore"),
    )


def test_a_subagent_at_any_depth_asks_in_the_task_of_its_root(bridge: Bridge) -> None:
    assert bridge.send(e.busy("grandchild"), e.asked("r", "grandchild")) == [
        "input-required asked r"
    ]
    assert len(bridge.task_ids) == 1
    assert bridge.updates[-1]["metadata"]["shared"]["session"]["id"] == e.ROOT
    assert bridge.interrupt["subagent"] == {"session_id": "grandchild", "title": "Explore"}


def test_session_updated_links_a_subagent_too(bridge: Bridge) -> None:
    bridge.send(e.created("new", e.ROOT) | {"type": "session.updated"}, e.asked("r", "new"))
    assert bridge.interrupt["subagent"] == {"session_id": "new"}


def test_a_subagent_neither_opens_nor_fails_nor_ends_a_task(bridge: Bridge) -> None:
    assert bridge.send(e.busy("child"), e.error("child")) == []
    assert bridge.send(e.retry("child"), e.idle("child")) == ["working"]  # It shows the reason.
    assert bridge.send(e.idle(), e.busy("child"), e.started("child")) == ["completed"]


def test_idle_expires_only_that_sessions_prompts(bridge: Bridge) -> None:
    bridge.send(e.asked("a"), e.asked("b", "child"), e.asked("c", "grandchild"))
    assert bridge.send(e.idle("child")) == [
        "working resolved b expired turn_ended",
        "input-required",
    ]


@pytest.mark.parametrize("stop", [e.abort("child"), e.deleted("child")])
def test_stopping_a_subagent_expires_its_and_its_descendants_prompts(
    bridge: Bridge, stop: e.Event
) -> None:
    bridge.send(e.asked("a", "sibling"), e.asked("b", "child"), e.asked("c", "grandchild"))
    assert bridge.send(stop) == [
        "working resolved b expired canceled",
        "working resolved c expired canceled",
        "input-required",
    ]


@pytest.mark.parametrize("end", [e.idle("grandchild"), e.abort("child"), e.deleted("grandchild")])
def test_an_idle_root_waits_for_a_busy_subagent(bridge: Bridge, end: e.Event) -> None:
    assert bridge.send(e.busy("grandchild"), e.idle()) == []
    assert bridge.send(end) == ["completed"]


def test_an_idle_root_waits_for_a_subagents_prompt(bridge: Bridge) -> None:
    assert bridge.send(e.asked("r", "child"), e.idle()) == ["input-required asked r"]
    assert bridge.send(e.replied("r")) == ["working resolved r replied once", "completed"]


@pytest.mark.parametrize("again", [[e.busy()], [e.asked("r"), e.replied("r")]])
def test_a_root_that_works_again_is_no_longer_idle(bridge: Bridge, again: list[e.Event]) -> None:
    bridge.send(e.busy("child"), e.idle(), *again)
    assert bridge.send(e.idle("child")) == []


def test_the_first_link_wins(bridge: Bridge) -> None:
    bridge.send(e.created("child", "another"), e.asked("r", "child"))
    assert (len(bridge.task_ids), bridge.dead) == (1, [])


@pytest.mark.parametrize("parent", [e.ROOT, "grandchild"])
def test_a_link_that_closes_a_cycle_is_a_dead_letter(bridge: Bridge, parent: str) -> None:
    assert bridge.send(e.created(e.ROOT, parent), e.idle()) == ["completed"]
    assert bridge.dead == ["properties.info.parentID: this link would close a cycle"]


def test_a_subagent_with_no_known_parent_counts_as_a_root(bridge: Bridge) -> None:
    assert bridge.send(e.asked("r", "orphan")) == ["input-required asked r"]
    assert bridge.updates[-1]["contextId"] == "orphan"
    assert "subagent" not in bridge.interrupt


def test_a_prompt_stays_in_its_task_when_the_link_comes_late(bridge: Bridge) -> None:
    bridge.send(e.asked("before", "late"), e.created("late", e.ROOT), e.asked("after", "late"))
    bridge.send(e.replied("before"), e.replied("after"))
    of_root, of_late = bridge.task_ids
    assert [u["taskId"] for u in bridge.updates[1:]] == [of_late, of_root, of_late, of_root]
    assert bridge.send(e.idle("late"), e.idle()) == ["completed", "completed"]


def test_stopping_the_root_also_cancels_a_task_that_was_linked_late(bridge: Bridge) -> None:
    bridge.send(e.asked("r", "late"), e.created("late", e.ROOT))
    assert bridge.send(e.abort()) == ["working resolved r expired canceled", "canceled", "canceled"]


def test_a_task_still_waits_for_its_subagents_once_it_is_linked(bridge: Bridge) -> None:
    bridge.send(e.busy("late"), e.created("below", "late"), e.busy("below"), e.idle("late"))
    assert bridge.send(e.created("late", e.ROOT)) == []
    assert bridge.send(e.idle("below")) == ["completed"]


@pytest.mark.parametrize("before", [e.started("late"), e.retry("late")])
def test_a_task_that_was_linked_late_still_hears_busy(bridge: Bridge, before: e.Event) -> None:
    bridge.send(before, e.created("late", e.ROOT), e.busy("late"))
    assert bridge.send(e.idle("late")) == ["completed"]


def test_a_session_stopped_before_its_link_does_not_hold_up_the_root(bridge: Bridge) -> None:
    bridge.send(e.busy("late"), e.deleted("late"), e.created("late", e.ROOT))
    assert bridge.send(e.idle()) == ["completed"]
