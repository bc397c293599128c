"""How a root session's task begins and ends."""

import json

import pytest

from tests.lifecycle.harness import DAY, Bridge, lines, run
from tests.support import events as e
from tests.support.model import check_promise
from tests.support.paths import OPENCODE_RECORDINGS

EXPECTED = json.loads((OPENCODE_RECORDINGS / "expected.json").read_text())
VOID_ASK = ["input-required asked r", "working resolved r expired canceled", "canceled"]


def message(bridge: Bridge) -> object:
    return bridge.updates[-1]["status"]["message"]["parts"][0]["text"]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_recording_gives_its_updates_once_however_often_it_is_sent(name: str) -> None:
    recorded = [
        {"event": line} for line in (OPENCODE_RECORDINGS / name).read_bytes().split(b"\n") if line
    ]
    bridge = run(recorded * 2)
    check_promise(bridge.log)
    assert (lines(bridge.log), bridge.dead) == (EXPECTED[name], [])


@pytest.mark.parametrize("opening", [e.busy(), e.started()])
def test_work_opens_a_task_once(opening: e.Event) -> None:
    assert Bridge().send(opening, e.busy(), e.started()) == ["working"]


def test_busy_does_not_hide_a_pending_prompt() -> None:
    assert Bridge(e.asked("r")).send(e.busy()) == []


@pytest.mark.parametrize("idle", [e.idle(), e.status_idle()])
def test_idle_expires_the_prompts_and_completes_the_task_once(idle: e.Event) -> None:
    assert Bridge(e.busy(), e.asked("p"), e.question("q")).send(idle, idle) == [
        "working resolved p expired turn_ended",
        "working resolved q expired turn_ended",
        "completed",
    ]


@pytest.mark.parametrize("event", [e.idle(), e.error(), e.abort(), e.deleted(), e.ended("t")])
def test_an_ending_without_a_task_publishes_nothing(event: e.Event) -> None:
    assert Bridge().send(event) == []


def test_each_turn_is_a_new_task_in_the_context_of_its_session() -> None:
    bridge = Bridge(e.busy(), e.idle(), e.busy(), e.idle())
    assert len(bridge.task_ids) == 2
    assert {update["contextId"] for update in bridge.updates} == {e.ROOT}


def test_a_given_context_stays_with_the_session() -> None:
    bridge = Bridge()
    bridge.send(e.busy(), context_id="ctx")
    bridge.send(e.idle(), e.asked("r"))
    assert [update["contextId"] for update in bridge.updates] == ["ctx"] * 3


@pytest.mark.parametrize("trouble", [e.error(message="No luck"), e.retry(message="No luck")])
def test_an_error_fails_the_task_at_the_next_idle(trouble: e.Event) -> None:
    bridge = Bridge(e.busy(), trouble)
    assert "failed" not in lines(bridge.log)
    assert bridge.send(e.idle()) == ["failed"]
    assert message(bridge) == "No luck"


def test_a_retry_shows_each_reason_once_and_keeps_the_true_state() -> None:
    bridge = Bridge()
    assert bridge.send(e.retry(message="Too many requests")) == ["working", "working"]
    assert message(bridge) == "Retrying: Too many requests"
    assert bridge.send(e.busy(), e.retry(message="Too many requests")) == []
    bridge.send(e.asked("r"))
    assert bridge.send(e.retry(message="Overloaded")) == ["input-required"]
    assert message(bridge) == "Retrying: Overloaded"


@pytest.mark.parametrize("last", [[e.idle()], [e.error(), e.idle()], [e.abort()]])
def test_a_task_that_lost_a_prompt_to_its_deadline_says_so_as_it_ends(last: list[e.Event]) -> None:
    bridge = Bridge(e.busy(), e.asked("r"), e.expired("r"), *last)
    assert "A prompt went unanswered" in message(bridge)
    assert ("Boom" in message(bridge)) == (len(last) == 2)
    bridge.send(e.busy(), e.asked("s"), e.expired("s", "canceled"), e.idle())
    assert "message" not in bridge.updates[-1]["status"]


def test_a_compactions_summary_is_no_output() -> None:
    summary = e.event("message.updated", sessionID=e.ROOT, info={"id": "m1", "role": "assistant"})
    summary["properties"]["info"]["summary"] = True
    bridge = Bridge(e.busy(), summary, e.part("p1", "text", "m1", text=""), e.delta("p1", "Goal"))
    bridge.send(e.message("m2"), e.part("p2", "text", "m2", text="Done"))
    assert [update["artifact"]["parts"] for update in bridge.artifacts] == [[{"text": "Done"}]]


@pytest.mark.parametrize("trouble", [e.error(), e.retry()])
def test_busy_forgets_an_error(trouble: e.Event) -> None:
    assert Bridge(e.busy(), trouble, e.busy()).send(e.idle()) == ["completed"]


def test_an_error_between_turns_does_not_fail_the_next() -> None:
    assert Bridge(e.busy(), e.idle(), e.error(), e.asked("r")).send(e.idle())[-1] == "completed"


def test_an_ask_after_idle_keeps_its_task_open() -> None:
    bridge = Bridge(e.busy(), e.idle(), e.asked("r"))
    assert bridge.send(e.replied("r")) == ["working resolved r replied once"]


@pytest.mark.parametrize("stop", [e.abort(), e.deleted()])
def test_stopping_the_root_expires_all_prompts_and_cancels(stop: e.Event) -> None:
    bridge = Bridge(e.busy(), e.created("child", e.ROOT), e.asked("p"), e.asked("q", "child"))
    assert bridge.send(stop, e.idle(), e.replied("p")) == [
        "working resolved p expired canceled",
        "working resolved q expired canceled",
        "canceled",
    ]


@pytest.mark.parametrize("asker", [e.ROOT, "child"])
@pytest.mark.parametrize("history", [[e.deleted()], [e.busy(), e.abort(), e.idle()]])
def test_an_ask_after_a_stop_can_never_be_approved(history: list[e.Event], asker: str) -> None:
    bridge = Bridge(e.created("child", e.ROOT), *history, e.replied("r"))
    assert bridge.send(e.asked("r", asker), e.replied("r")) == VOID_ASK


@pytest.mark.parametrize("opening", [e.busy(), e.started()])
def test_a_new_turn_may_ask_again_after_a_stop(opening: e.Event) -> None:
    assert Bridge(e.busy(), e.abort(), opening).send(e.asked("r")) == ["input-required asked r"]


def test_an_abort_in_a_task_that_saw_no_busy_does_not_void_later_asks() -> None:
    assert Bridge(e.asked("p"), e.abort()).send(e.asked("r")) == ["input-required asked r"]


@pytest.mark.parametrize("state", ["completed", "failed", "canceled"])
def test_task_ended_expires_the_prompts_and_gives_its_state(state: str) -> None:
    bridge = Bridge(e.asked("r"))
    ending = e.ended(bridge.task_ids[0], state=state, reason="lost")
    assert bridge.send(ending) == ["working resolved r expired lost", state]


def test_task_ended_for_an_earlier_task_changes_nothing() -> None:
    bridge = Bridge(e.busy(), e.idle(), e.asked("r"))
    assert bridge.send(e.ended(bridge.task_ids[0])) == []


@pytest.mark.parametrize(
    ("sign_of_life", "end"),
    [(e.busy(), "completed"), (e.asked("r"), "completed"), (e.error(), "failed")],
)
def test_a_started_task_ignores_idle_until_a_sign_of_life(sign_of_life: e.Event, end: str) -> None:
    bridge = Bridge(e.busy(), e.status_idle(), e.started())
    assert bridge.send(e.idle()) == []
    assert end not in bridge.send(sign_of_life)
    assert bridge.send(e.idle())[-1] == end


@pytest.mark.parametrize(
    ("event", "first"),
    [(e.asked("r"), "input-required asked r"), (e.busy(), "working"), (e.started(), "working")],
)
def test_another_task_id_ends_the_open_task(event: e.Event, first: str) -> None:
    bridge = Bridge()
    bridge.send(e.asked("p"), task_id="t1")
    assert bridge.send(event, task_id="t2") == [
        "working resolved p expired turn_ended",
        "completed",
        first,
    ]
    assert bridge.task_ids == ["t1", "t2"]


@pytest.mark.parametrize("session", [e.ROOT, "another"], ids=["ended", "of another root"])
def test_a_task_id_is_never_used_twice(session: str) -> None:
    bridge = Bridge()
    bridge.send(e.busy(), e.idle(session), task_id="t1")
    assert len(bridge.send(e.busy(session), e.asked("r", session), task_id="t1")) == 2
    assert len(bridge.task_ids) == 2
    assert "producer_task_id" not in bridge.updates[0]["metadata"]["bridge"]
    assert bridge.updates[-1]["metadata"]["bridge"]["producer_task_id"] == "t1"


@pytest.mark.parametrize(
    ("history", "published"), [([e.busy()], ["failed"]), ([e.asked("r"), e.replied("r")], [])]
)
def test_a_forgotten_task_fails_only_if_it_saw_a_busy(
    history: list[e.Event], published: list[str]
) -> None:
    bridge = Bridge(*history)
    bridge.now += DAY
    assert bridge.send(e.ended(bridge.task_ids[0], reason="abandoned")) == published
    bridge.send(e.asked("later"))
    assert len(bridge.task_ids) == 2


def test_a_task_with_a_prompt_is_not_forgotten() -> None:
    bridge = Bridge(e.busy(), e.asked("r"))
    bridge.now += 2 * DAY
    assert bridge.send(e.ended(bridge.task_ids[0], reason="abandoned")) == []


def test_a_task_with_a_recent_event_is_not_forgotten() -> None:
    bridge = Bridge(e.busy())
    bridge.now += DAY
    assert bridge.send(e.busy(), e.ended(bridge.task_ids[0], reason="abandoned")) == []
