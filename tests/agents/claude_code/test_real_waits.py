"""The real Claude Code: each of its dialogs is listed within 5 s, and resolved when it closes."""

import shlex
import shutil
import sys

import pytest

from tests.agents.claude_code.test_terminal import PATIENT, bash, delegate
from tests.conformance.claude_code import DIALOG
from tests.support.agents import mcp_server
from tests.support.agents.model import call
from tests.support.output import text_of
from tests.support.waiting import until

pytestmark = pytest.mark.live


def python_hook(event, program):
    command = shlex.join([sys.executable, "-c", f"import json, sys, time\n{program}"])
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}}


def test_each_slash_commands_dialog_shows_and_its_end_too(start, rig):
    subject = start()
    for command in ("/model", "/permissions", "/resume", "/memory", "/status"):
        subject.send(command)
        assert "dialog open" in subject.listed("esc to c")["display_message"]
        subject.insist("Escape", "esc to c")
        until(lambda: rig.briefs()[-1] == "completed")
    assert subject.outcome()[0] == ["replied"] * 5


def test_commands_that_ask_nothing_leave_no_task_open(start, rig):
    subject = start()
    subject.say("One")
    until(lambda: rig.briefs() == ["working", "completed"], 60)
    subject.send("/compact")
    subject.terminal.sees("Compacted")
    subject.send("/clear")
    until(lambda: "Compacted" not in subject.terminal.screen())
    subject.say([call("Bash", command="sleep 60", run_in_background=True)], "Two")
    until(lambda: rig.briefs() == ["working", "completed"] * 2, 60)
    assert text_of(rig) == "OneTwo"


@pytest.mark.parametrize(("wait", "ends"), [("1", ["deadline", "once"]), ("off", ["once"])])
@pytest.mark.usefixtures("waits_for_signs")
def test_a_background_subagents_dialog_is_terminal_only_in_an_open_task(start, rig, wait, ends):
    subject = start("--hidden-wait", wait)
    delegate(subject, bash("touch marker"))
    assert subject.listed(DIALOG, terminal_only=True)["command"] == "touch marker"
    assert "completed" not in rig.briefs()
    subject.insist("1", DIALOG)
    assert subject.outcome() == (ends, {"marker"})
    assert rig.briefs().count("completed") == 1


def test_a_form_with_a_number_is_terminal_only(start):
    program = {"command": sys.executable, "args": [mcp_server.__file__]}
    allowed = {"permissions": {"allow": ["mcp__painter"]}}
    subject = start(mcp_servers={"painter": program}, settings=allowed)
    subject.say(bash("sleep 1"), [call("mcp__painter__count", wall="north")])
    shown = subject.listed("How many coats?", terminal_only=True)
    assert shown["display_message"].startswith("How many coats?")
    subject.insist("Escape", "How many coats?")
    assert subject.outcome()[0] == ["replied"]


def test_the_sandboxs_question_shows_until_its_last_host_is_settled(start, rig):
    if not all(map(shutil.which, ("bwrap", "socat", "curl"))):
        pytest.skip("Claude Code's sandbox needs bubblewrap and socat, and this test curl")
    subject = start(settings={"sandbox": {"enabled": True, "autoAllowBashIfSandboxed": True}})
    port = subject.agent.model.server_port
    subject.say(*(bash(f"curl -s --noproxy '' http://{name}.localhost:{port}/") for name in "ab"))
    shown = subject.listed("Allow b.localhost in the sandbox?", terminal_only=True)
    assert shown["patterns"] == ["a.localhost", "b.localhost"]
    assert "completed" not in rig.briefs()
    subject.terminal.press("C-x", "o")
    until(lambda: rig.interrupts("resolved"))
    assert subject.listed("Allow a.localhost in the sandbox?")["patterns"] == ["a.localhost"]
    subject.terminal.press("C-x", "d")
    assert subject.outcome()[0] == ["replied", "replied"]


def test_another_stop_hook_sends_claude_back_to_work(start, rig):
    program = """
if json.load(sys.stdin)["last_assistant_message"] == "Draft":
    time.sleep(2)
    print(json.dumps({"decision": "block", "reason": "Go on"}))"""
    subject = start(settings=python_hook("Stop", program))
    subject.say("Draft", bash("echo checked"), "Final")
    until(lambda: "completed" in rig.briefs(), 60)
    assert (rig.briefs(), text_of(rig)) == (["working", "completed"], "Final")


@pytest.mark.usefixtures("waits_for_signs")
def test_another_hook_that_approves_is_not_held_up(start):
    program = """
time.sleep(1)
output = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
print(json.dumps({"hookSpecificOutput": output}))"""
    subject = start(settings=python_hook("PermissionRequest", program))
    subject.want("marker")
    subject.asked()
    assert subject.outcome() == (["once"], {"marker"})


@pytest.mark.parametrize("in_subagent", [False, True])
async def test_dialogs_are_answered_after_restarts_of_the_connector(start, bridge, in_subagent):
    subject = start("--hidden-wait", "5m")
    steps = bash("touch marker1"), bash("touch marker2")
    delegate(subject, *steps) if in_subagent else subject.say(*steps)
    for number, reply in ((0, "reject"), (2, "once")):
        subject.details(number)
        subject.connector.stop()
        subject.connector = None
        subject.start()
        subject.details(number + 1)
        await bridge.answer(subject.rig.interrupts("asked")[-1]["request_id"], reply, **PATIENT)
    assert subject.outcome() == (["runtime_lost", "reject", "runtime_lost", "once"], {"marker2"})
    assert "Done." in text_of(subject.rig)


def test_with_hooks_turned_off_a_dialog_still_shows_and_status_says_why(start, rig):
    subject = start(project_settings={"disableAllHooks": True})
    subject.want("marker")
    assert "permission prompt" in subject.listed(DIALOG, terminal_only=True)["display_message"]
    until(lambda: "disableAllHooks" in rig.run("status").stdout)
    subject.insist("1", DIALOG)
    assert subject.outcome()[0] == ["replied"]
