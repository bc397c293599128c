"""What the agent wrote just before a prompt."""

import pytest

from interrupt_bridge.display.prompt_text import REASON_GIVEN
from tests.lifecycle.harness import Bridge
from tests.support import events as e

WARNING = "This loses your seed data."


def call(name, status, message_id="later"):
    return e.part(name, "tool", message_id, tool="bash", callID=name, state={"status": status})


def reason(*history):
    return Bridge(e.busy(), *history).interrupt["details"].get("reason_given")


def test_it_is_the_text_before_the_ask_and_is_set_apart_from_the_request():
    streamed = (
        e.part("b", "text", "m", text=""),
        e.delta("b", WARNING),
        e.delta("b", "\nPattern: x"),
    )
    details = Bridge(e.busy(), e.text("a", "Earlier."), *streamed, e.asked("p")).interrupt[
        "details"
    ]
    assert details["reason_given"] == f"{WARNING}\nPattern: x"
    assert details["display_message"].endswith(f"{REASON_GIVEN}:\n  | {WARNING}\n  | Pattern: x")


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        ([call("1", "running")], WARNING),
        ([call("1", "running"), call("2", "running"), call("1", "completed")], WARNING),
        ([call("1", "completed", "m"), call("2", "running", "m")], WARNING),
        ([call("1", "completed"), call("2", "running")], None),
        ([e.idle(), e.busy()], None),
        ([e.part("r", "reasoning", "m", text="Hmm"), e.text("blank", "\n")], WARNING),
    ],
)
def test_text_that_introduced_an_earlier_step_is_not_shown(between, expected):
    assert reason(e.text("a", WARNING), *between, e.asked("p")) == expected


def test_a_subagent_is_not_given_its_parents_words():
    before = e.text("a", WARNING), e.created("child", e.ROOT)
    assert reason(*before, e.asked("p", "child")) is None
    assert reason(*before, e.asked("p", "child", reasonGiven="Its own.")) == "Its own."


def test_an_ask_may_bring_its_own_words_or_none_and_long_ones_keep_their_end():
    assert reason(e.text("a", WARNING), e.question("q", reasonGiven="")) is None
    kept = reason(e.question("q", reason_given="x" * 5000 + WARNING))
    assert (len(kept), kept[0], kept.endswith(WARNING)) == (2000, "…", True)
