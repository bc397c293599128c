"""What the connector leaves out or joins changes nothing that a subscriber sees."""

import threading

import pytest

from tests.support.agents.model import Streamed, ask, bash, choice, delegate
from tests.support.output import appended, text_of
from tests.support.waiting import until

ANSWER = " ".join(f"wörd{number}" for number in range(600))
NINE_MIB = "x" * 9 * 2**20
TOO_LARGE = [bash(f"echo {NINE_MIB}")]


def test_deltas_are_joined_and_the_text_is_whole(live):
    live.begin(ANSWER)
    assert live.story() == ["working", "completed"]
    assert text_of(live.rig) == ANSWER
    assert len(appended(live.rig, "message.part.delta")) < 200
    assert not appended(live.rig, "step-start") + appended(live.rig, "session.diff")


@pytest.mark.parametrize("back", ["in the part", "after the turn"])
def test_the_text_is_whole_across_a_reconnect(live, back):
    gates = {200: threading.Event(), 400: threading.Event()}
    live.begin(Streamed(ANSWER, lambda number: number in gates and gates[number].wait(60)))
    until(lambda: text_of(live.rig).endswith("wörd199 "), timeout=60)
    live.cut_events()
    gates[200].set()
    if back == "after the turn":
        gates[400].set()
        until(lambda: not live.call("GET", "/session/status"))
    live.mend_events()
    live.connector.wait_ready()
    gates[400].set()
    assert live.story() == ["working", "completed"]
    assert text_of(live.rig) == ANSWER


def test_a_command_that_prints_3000_lines_costs_little(live):
    live.configure(permission={"bash": "allow"})
    live.begin([bash("for n in $(seq 3000); do printf '%079d\\n' $n; sleep 0.001; done")])
    assert live.story() == ["working", "completed"]
    assert sum(map(len, appended(live.rig))) < 100_000
    updates = (entry["artifactUpdate"] for entry in live.rig.log() if "artifactUpdate" in entry)
    calls = [u["artifact"]["parts"][0]["data"] for u in updates if u["artifact"]["name"] != "text"]
    assert [each["status"] for each in calls] == ["pending", "running", "completed"]
    assert "0" * 70 in calls[-1]["output"]


def test_a_subagents_text_is_not_appended(live):
    live.begin([delegate(live.script("Only the parent hears this.").prompt)], "Over.")
    assert live.story() == ["working", "completed"]
    assert text_of(live.rig) == "Over."
    (result,) = appended(live.rig, "hears")
    assert b'"tool":"task"' in result


@pytest.mark.parametrize("missed", [False, True])
def test_a_permission_too_large_to_use_is_one_dead_letter_and_a_no(live, missed):
    if missed:
        live.cut_events()
    live.begin(TOO_LARGE)
    if missed:
        live.listed()
        live.mend_events()
    until(live.latest.results, timeout=60)
    # Its event repeats the command, and so is too large even to read.
    why = "8 MiB" if missed else "16 MiB"
    assert why in live.latest.results()[0]
    until(lambda: not live.call("GET", "/session/status"))
    (letter,) = until(live.rig.dead)
    assert why in str(letter)


def test_a_question_too_large_to_use_is_rejected(live):
    live.begin([ask(choice(NINE_MIB, "Yes"))])
    until(lambda: "completed" in live.rig.briefs(), timeout=60)
    assert len(live.rig.dead()) == 1
    assert live.call("GET", "/question") == []
    assert "The bridge declined a request" in text_of(live.rig)


def test_an_ask_whose_rejection_fails_is_not_appended_again(live):
    live.proxy.refuse = b"/reply"
    live.begin(TOO_LARGE)
    until(live.rig.dead, timeout=60)
    live.cut_events()
    live.mend_events()
    until(live.latest.results, timeout=60)
    assert len(live.rig.dead()) == 1
