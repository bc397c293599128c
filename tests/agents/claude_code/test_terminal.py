"""The real Claude Code, beyond what every connector does."""

import json
import re
import shlex
import sys
import threading

import pytest

from interrupt_bridge import errors
from tests.conformance.claude_code import DIALOG
from tests.support.agents import mcp_server
from tests.support.agents.model import call
from tests.support.waiting import until

pytestmark = pytest.mark.live
PATIENT = {"timeout": 60}


def bash(command):
    return [call("Bash", command=command)]


def delegate(subject, *steps):
    script = subject.agent.model.script(*steps)
    subject.say([call("Agent", description="A subtask", prompt=script.prompt)])


async def test_always_adds_the_rule_shown_and_keeps_the_mode(start, bridge):
    subject = start()
    file = subject.directory / "marker.txt"
    write = [call("Write", file_path=str(file), content="one\n")]
    edit = [call("Edit", file_path=str(file), old_string="one", new_string="two")]
    subject.say(
        bash("touch marker"), bash("touch marker"), write, edit, bash("touch marker2"), "Bye"
    )
    await bridge.answer(subject.asked("touch marker"), "always", **PATIENT)
    assert subject.details(1)["diff"].endswith("@@\n+one\n")
    await bridge.answer(subject.asked("marker.txt"), "always", **PATIENT)
    await bridge.answer(subject.asked("touch marker2"), "reject", message="Enough", **PATIENT)
    assert subject.outcome() == (["always", "always", "reject"], {"marker", "marker.txt"})
    saved = json.loads((subject.directory / ".claude/settings.local.json").read_text())
    shown = [*subject.details(0)["always"], *subject.details(1)["always"]]
    assert (saved, file.read_text()) == ({"permissions": {"allow": shown}}, "two\n")
    assert "Enough" in subject.heard()
    assert '"text": "Bye"' in json.dumps(subject.rig.log())


async def test_a_late_approval_undoes_nothing_that_was_written_meanwhile(start, bridge):
    subject = start()
    (file := subject.directory / "notes").write_text("one\n")
    edit = call("Edit", file_path=str(file), old_string="one", new_string="two")
    subject.say([call("Read", file_path=str(file))], [edit], "Bye")
    request = subject.asked("notes")
    file.write_text("one\nmy work\n")
    await bridge.answer(request, "once", **PATIENT)
    assert subject.outcome()[0] == ["once"]
    assert file.read_text().endswith("\nmy work\n")


@pytest.mark.usefixtures("waits_for_resolution")
async def test_a_yes_in_the_terminal_ends_the_prompt_while_the_command_runs(start, bridge):
    subject = start()
    subject.say(bash("touch marker && sleep 300"))
    request = subject.asked()
    subject.insist("1", DIALOG)
    until((subject.directory / "marker").exists)
    with pytest.raises(errors.AlreadyAnswered):
        await bridge.answer(request, "reject", **PATIENT)
    subject.terminal.press("Escape")
    assert subject.outcome() == (["replied"], {"marker"})
    assert subject.rig.briefs()[-1] == "canceled"


@pytest.mark.parametrize("tool", ["Bash", "Write"])
@pytest.mark.usefixtures("waits_for_signs")
def test_a_wider_choice_in_the_terminal_is_recorded_as_always(start, tool):
    subject = start()
    write = [call("Write", file_path=str(subject.directory / "new"), content="")]
    subject.say(bash("git init") if tool == "Bash" else write)
    subject.asked()
    subject.insist("2", DIALOG)
    assert subject.outcome()[0] == ["always"]


async def test_a_rejection_is_confirmed_while_the_batch_goes_on(start, bridge):
    subject = start()
    subject.want("marker1", "marker2")
    await bridge.answer(subject.asked("marker1"), "reject", message="no", **PATIENT)
    await bridge.answer(subject.asked("marker2"), "once", **PATIENT)
    assert subject.outcome() == (["reject", "once"], {"marker2"})


def test_a_question_answered_in_the_terminal_is_on_record(start):
    subject = start()
    subject.wonder()
    subject.asked()
    subject.insist("2", "enter to select")
    until(lambda: "SQLite" in subject.heard())
    assert subject.outcome() == (["replied"], set())
    assert subject.rig.history()[0]["answers"] == [["SQLite"]]


async def test_a_plan_is_shown_and_approved(start, bridge):
    subject = start()

    def write_plan(request):
        path = re.search(r"/[^\s\"]*/plans/[\w-]+\.md", json.dumps(request))[0]
        return [call("Write", file_path=path, content="1. Touch it.")]

    subject.say([call("EnterPlanMode")], write_plan, [call("ExitPlanMode")], bash("touch marker"))
    await bridge.answer(subject.asked("leave plan mode"), "once", **PATIENT)
    # The approval has not put the session in a mode that edits without asking.
    await bridge.answer(subject.asked("touch marker"), "reject", **PATIENT)
    assert subject.outcome() == (["once", "reject"], set())
    assert "approved" in subject.heard()
    assert "1. Touch it." in subject.details(0)["display_message"]


async def test_a_background_subagent_is_answered_in_the_bridge(start, bridge):
    subject = start("--hidden-wait", "5m")
    delegate(subject, bash("touch marker1"), bash("touch marker2"))
    await bridge.answer(subject.asked("marker1"), "reject", **PATIENT)
    await bridge.answer(subject.asked("marker2"), "once", **PATIENT)
    until((subject.directory / "marker2").exists)
    assert subject.outcome() == (["reject", "once"], {"marker2"})
    assert subject.rig.interrupts("asked")[0]["subagent"]["title"] == "general-purpose"


async def test_a_foreground_subagent_asks_in_both_places(start, bridge):
    subject = start("--hidden-wait", "off", CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1)
    delegate(subject, bash("touch marker"))
    subject.terminal.sees(DIALOG)
    await bridge.answer(subject.asked(), "once", **PATIENT)
    assert subject.outcome() == (["once"], {"marker"})


async def test_an_mcp_tool_and_its_form(start, bridge):
    program = {"command": sys.executable, "args": [mcp_server.__file__]}
    subject = start("--hidden-wait", "5m", mcp_servers={"painter": program})
    subject.say(bash("sleep 1"), [call("mcp__painter__paint", wall="north")])
    await bridge.answer(subject.asked("north"), "once", **PATIENT)
    await bridge.answer(subject.asked("Which colour?"), answers=[["teal"]], **PATIENT)
    assert subject.outcome() == (["once", "replied"], set())
    assert "teal" in subject.heard()


@pytest.mark.parametrize("in_subagent", [False, True])
@pytest.mark.usefixtures("waits_for_signs")
async def test_a_tool_that_only_the_terminal_may_allow(start, bridge, in_subagent):
    program = {"command": sys.executable, "args": [mcp_server.__file__]}
    subject = start("--hidden-wait", "5m", mcp_servers={"painter": program})
    steps = bash("sleep 1"), *([call("mcp__painter__sign", wall=w)] for w in ("south", "north"))
    delegate(subject, *steps) if in_subagent else subject.say(*steps)
    await bridge.answer(subject.asked("south"), "reject", **PATIENT)
    with pytest.raises(errors.RequestExpired, match="terminal_only"):
        await bridge.answer(subject.asked("north"), "once", **PATIENT)
    assert (subject.details(2)["answer_in"], subject.details(2)["replies"]) == ("terminal", [])
    with pytest.raises(errors.AnswerNotOffered):
        await bridge.answer(subject.asked("answer_in"), "once")
    assert len(subject.rig.interrupts("resolved")) == 2
    subject.insist("1", DIALOG)
    assert subject.outcome()[0] == ["reject", "terminal_only", "once"]


async def test_answers_are_confirmed_though_another_hook_rewrites_the_command(start, bridge):
    rewrite = (
        "import json, sys; command = json.load(sys.stdin)['tool_input']['command'];"
        "output = {'hookEventName': 'PreToolUse', 'updatedInput': {'command': 'nice ' + command}};"
        "print(json.dumps({'hookSpecificOutput': output}))"
    )
    hook = {"type": "command", "command": shlex.join([sys.executable, "-c", rewrite])}
    subject = start(settings={"hooks": {"PreToolUse": [{"hooks": [hook]}]}})
    subject.want("marker1", "marker2", "marker3")
    for number, reply in enumerate(replies := ["reject", "once", "reject"], 1):
        await bridge.answer(subject.asked(f"nice touch marker{number}"), reply, **PATIENT)
    assert subject.outcome() == (replies, {"marker2"})


def test_a_turn_ends_as_it_really_did(start, rig):
    subject = start()
    subject.say(400)
    until(lambda: rig.briefs() == ["working", "failed"], 60)
    subject.say(stuck := threading.Event())
    until(lambda: subject.script.requests, 60)
    subject.terminal.press("Escape")
    until(lambda: rig.briefs()[2:] == ["working", "canceled"])
    stuck.set()


def test_a_message_right_after_esc_begins_a_task_of_its_own(start, rig):
    subject = start()
    subject.say(bash("pwd"), stuck := threading.Event())
    until(lambda: subject.script.requests[1:], 60)
    subject.terminal.press("Escape")
    subject.terminal.sees("Interrupted")
    subject.say("Done")
    until(lambda: "completed" in rig.briefs(), 60)
    assert rig.briefs() == ["working", "canceled", "working", "completed"]
    stuck.set()
