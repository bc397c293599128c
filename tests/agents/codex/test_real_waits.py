"""The real Codex: each dialog of a turn is listed within 5 s, and each turn is a task."""

import pytest

from interrupt_bridge.agents.codex import checks
from tests.agents.codex.real import READY, patch
from tests.conformance.codex import DIALOG
from tests.support.agents.model import call
from tests.support.output import text_of
from tests.support.waiting import until

pytestmark = pytest.mark.live

PLAN = "<proposed_plan>\n1. Touch it.\n</proposed_plan>"
IMPLEMENT = "Implement this plan?"


def propose(subject, reply=PLAN):
    subject.send("/plan")
    subject.terminal.sees("Plan mode")
    subject.say(reply)


@pytest.mark.parametrize(
    ("words", "key", "tasks"), [("", "1", 2), ("", "2", 2), ("", "3", 1), ("Here.\n", "Escape", 1)]
)
def test_a_plan_waits_in_an_open_task_until_its_dialog_closes(subject, rig, words, key, tasks):
    propose(subject, words + PLAN)
    assert subject.listed(IMPLEMENT, terminal_only=True)["input"] == {"plan": "1. Touch it.\n"}
    assert "completed" not in rig.briefs()
    subject.terminal.press(key)
    until(lambda: rig.briefs().count("completed") == tasks)
    assert subject.outcome()[0] == ["replied"]


def test_a_plan_that_was_turned_down_unseen_is_resolved_by_the_next_key(subject, rig):
    subject.connector.pause()
    propose(subject)
    subject.choose("Escape", dialog=IMPLEMENT)
    until(lambda: IMPLEMENT not in subject.terminal.screen())
    subject.connector.resume()
    subject.asked(IMPLEMENT)
    subject.terminal.press("a")
    assert subject.outcome()[0] == ["replied"]


def test_a_plan_that_waits_is_shown_again_after_a_restart(subject, rig):
    propose(subject)
    subject.asked(IMPLEMENT)
    subject.terminal.press("Down")
    subject.terminal.sees("\u203a 2.")
    subject.connector.stop()
    subject.connector = None
    subject.connect()
    assert "Touch it." in subject.details(1)["display_message"]
    subject.terminal.press("Escape")
    assert subject.outcome()[0] == ["runtime_lost", "replied"]
    assert text_of(rig).count("Touch it.") == 1


def test_each_new_threads_first_turn_is_a_task_with_its_text_however_short(idle, rig):
    idle.connect()
    idle.agent.start(idle.agent.model.script("Turn 0.").prompt)
    for number in range(1, 6):
        until(lambda done=number: rig.briefs() == ["working", "completed"] * done)
        idle.send("/new")
        until(lambda: "• Turn" not in idle.terminal.screen())
        idle.terminal.sees(READY)
        idle.say(f"Turn {number}.")
    until(lambda: rig.briefs() == ["working", "completed"] * 6)
    assert text_of(rig) == "".join(f"Turn {number}." for number in range(6))


async def test_a_side_conversations_dialog_is_answered(subject, rig, bridge):
    subject.say("Hello.")
    until(lambda: "completed" in rig.briefs())
    subject.send("/side")
    subject.terminal.sees("Side")
    subject.want("marker")
    subject.listed(DIALOG)
    await bridge.answer(subject.asked(), "once", timeout=60)
    assert subject.outcome() == (["once"], {"marker"})


def test_a_form_with_a_number_is_terminal_only(idle):
    idle.agent.add_mcp_server()
    idle.start()
    idle.say([call("count", wall="north") | {"namespace": "mcp__shop"}])
    assert idle.listed("Allow the shop")["patterns"] == ["shop.count"]
    idle.terminal.press("Enter")
    until(lambda: idle.rig.interrupts("resolved"))
    assert (
        "How many coats?" in idle.listed("How many coats?", terminal_only=True)["display_message"]
    )
    idle.terminal.press("Escape")
    assert len(idle.outcome()[0]) == 2


def test_an_edits_summary_names_its_file(subject):
    subject.say(patch("*** Add File: notes.txt", "+new"))
    summary = subject.listed(DIALOG)["display_message"].splitlines()[0]
    assert summary == f"Allow edit: {subject.directory}/notes.txt"


def test_a_review_and_a_compaction_each_end(subject, rig):
    subject.say("Hello.")
    until(lambda: "completed" in rig.briefs())
    subject.send("/compact")
    until(lambda: rig.briefs() == ["working", "completed"] * 2)
    subject.send(f"/review {subject.agent.model.script('Looks fine.').prompt}")
    until(lambda: rig.briefs() == ["working", "completed"] * 3)
    assert text_of(rig).count("Looks fine.") == 1


async def test_the_check_finds_codex_open_and_closed(subject):
    found_open = await checks.check(subject.agent.config)
    subject.kill_agent()
    found_closed = await checks.check(subject.agent.config)
    assert (found_open.ok, "answers" in found_open.text) == (True, True)
    assert (found_closed.ok, "closed" in found_closed.text) == (True, True)
