"""Asks and resolutions."""

import pytest

from tests.lifecycle.harness import Bridge
from tests.support import events as e

RESOLUTIONS = pytest.mark.parametrize(
    ("ask", "resolution", "outcome"),
    [
        (e.asked("r"), e.replied("r"), "replied once"),
        (e.asked("r"), e.replied("r", e.ROOT, "reject"), "replied reject"),
        (e.question("r"), e.answered("r"), "replied"),
        (e.question("r"), e.rejected("r"), "rejected"),
        (e.asked("r"), e.expired("r"), "expired deadline"),
        (e.question("r"), e.expired("r", "runtime_lost"), "expired runtime_lost"),
    ],
)
ASKED = "input-required asked r"
REPLIED = "working resolved r replied once"


def test_a_new_ask_opens_a_task_with_no_separate_working() -> None:
    assert Bridge().send(e.asked("r")) == [ASKED]


def test_an_ask_joins_the_open_task() -> None:
    bridge = Bridge(e.busy())
    assert bridge.send(e.asked("r")) == [ASKED]
    assert len(bridge.task_ids) == 1


def test_an_ask_for_a_pending_id_publishes_nothing() -> None:
    assert Bridge(e.asked("r")).send(e.asked("r")) == []


def test_an_ask_for_a_closed_id_does_not_reopen_it() -> None:
    bridge = Bridge(e.asked("r"), e.replied("r"))
    assert bridge.send(e.asked("r")) == []
    assert bridge.send(e.idle(), e.asked("r")) == ["completed"]


@RESOLUTIONS
def test_a_resolution_says_working(ask: e.Event, resolution: e.Event, outcome: str) -> None:
    assert Bridge(ask).send(resolution) == [f"working resolved r {outcome}"]


@RESOLUTIONS
def test_a_closed_id_is_not_resolved_again(ask: e.Event, resolution: e.Event, outcome: str) -> None:
    bridge = Bridge(ask, resolution)
    assert bridge.send(e.replied("r"), e.answered("r"), e.rejected("r"), e.expired("r")) == []
    assert bridge.dead == []


@RESOLUTIONS
def test_an_early_resolution_follows_its_ask(
    ask: e.Event, resolution: e.Event, outcome: str
) -> None:
    bridge = Bridge()
    assert bridge.send(resolution) == []
    assert bridge.send(ask) == [ASKED, f"working resolved r {outcome}"]


def test_only_the_first_early_resolution_is_remembered() -> None:
    bridge = Bridge(e.replied("r"), e.replied("r", reply="reject"))
    assert bridge.send(e.asked("r")) == [ASKED, REPLIED]


@pytest.mark.parametrize("early", [e.answered("r"), e.replied("r", "another")])
def test_an_early_resolution_of_another_type_or_session_is_not_used(early: e.Event) -> None:
    bridge = Bridge(early)
    assert bridge.send(e.asked("r")) == [ASKED]
    assert bridge.send(e.replied("r")) == [REPLIED]


def test_input_required_follows_a_resolution_while_others_wait() -> None:
    bridge = Bridge(e.asked("r"), e.asked("other"))
    assert bridge.send(e.replied("r")) == [REPLIED, "input-required"]
    assert "interrupt" not in bridge.updates[-1]["metadata"]["shared"]


def test_input_required_follows_an_early_resolution_while_others_wait() -> None:
    bridge = Bridge(e.asked("other"), e.replied("r"))
    assert bridge.send(e.asked("r")) == [ASKED, REPLIED, "input-required"]


def test_an_event_id_is_applied_once() -> None:
    first = e.with_id("evt_1", e.busy())
    assert Bridge(first, e.idle()).send(first, e.with_id("evt_1", e.asked("r"))) == []


def test_a_dead_letter_does_not_count_as_applied() -> None:
    bridge = Bridge(e.asked("r"), e.with_id("evt_1", e.answered("r")))
    assert bridge.send(e.with_id("evt_1", e.replied("r"))) == [REPLIED]


@pytest.mark.parametrize(
    ("misfit", "reason"),
    [
        (e.asked("r", "another"), "properties.id: this request id belongs to another session"),
        (e.question("r"), "properties.id: this request id belongs to a permission"),
        (e.replied("r", "another"), "properties.requestID: this request id belongs to another"),
        (e.answered("r"), "properties.requestID: this request id belongs to a permission"),
        (e.rejected("r"), "properties.requestID: this request id belongs to a permission"),
    ],
)
def test_a_misfit_is_a_dead_letter_and_leaves_the_prompt(misfit: e.Event, reason: str) -> None:
    bridge = Bridge(e.asked("r"))
    before = dict(bridge.store)
    assert bridge.send(misfit) == []
    assert [letter[: len(reason)] for letter in bridge.dead] == [reason]
    assert bridge.store == before
    assert bridge.send(e.replied("r")) == [REPLIED]


def test_ids_are_unique_only_within_a_runtime() -> None:
    ask = e.with_id("evt_1", e.asked("r"))
    bridge = Bridge(ask)
    assert bridge.send(ask, e.replied("r"), runtime="second") == [ASKED, REPLIED]
    assert bridge.send(e.replied("r")) == [REPLIED]
    assert len(bridge.task_ids) == 2


@pytest.mark.parametrize(
    ("fields", "session"), [({"context_id": "c", "task_id": "t"}, "c"), ({"task_id": "t"}, "t")]
)
def test_an_ask_without_a_session_uses_the_context_else_the_task(
    fields: dict[str, str], session: str
) -> None:
    bridge = Bridge()
    assert bridge.send(e.asked("r", None), **fields) == [ASKED]
    assert bridge.send(e.replied("r")) == [REPLIED]
    assert bridge.updates[0]["metadata"]["shared"]["session"]["id"] == session


def test_the_interrupt_events_are_enough_without_any_session_event() -> None:
    bridge = Bridge(e.asked("r"), e.replied("r"), e.question("q"), e.answered("q"))
    assert bridge.send(e.question("s"), e.rejected("s")) == [
        "input-required asked s",
        "working resolved s rejected",
    ]
    assert len(bridge.task_ids) == 1


@RESOLUTIONS
def test_v2_events_follow_the_same_rules(ask: e.Event, resolution: e.Event, outcome: str) -> None:
    def v2(event: e.Event) -> e.Event:
        family, action = event["type"].split(".")
        return event if family == "request" else event | {"type": f"{family}.v2.{action}"}

    sent = v2(ask), v2(ask), v2(resolution), v2(resolution)
    assert Bridge().send(*sent) == [ASKED, f"working resolved r {outcome}"]
