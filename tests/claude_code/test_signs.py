"""Signs that could be misread: a prompt is never said to have ended in a way that it did not."""

import os
import socket
import time
from contextlib import chdir

import pytest

from interrupt_bridge import errors
from interrupt_bridge.runtimes.claude_code import signs
from tests.claude_code.hooks import ASK, Hooks, end, printed
from tests.support.waiting import until


@pytest.fixture
def hooks(rig, tmp_path):
    return Hooks(rig, tmp_path)


def asked(rig, count=1):
    until(lambda: sum(" asked " in line for line in rig.briefs()) == count)
    return [line.split()[-1] for line in rig.briefs() if " asked " in line]


def tell(hooks, kind, pid="", **fields):
    assert (
        printed(hooks.start(ASK | {"hook_event_name": kind} | fields, CLAUDE_PID=str(pid))) is None
    )


def test_a_session_that_goes_on_during_a_restart_does_not_pass_its_lost_task_off_as_done(
    rig, hooks
):
    rig.worker()
    first = hooks.connector(env={"BRIDGE_TEST_LEASE_SECONDS": "3"})
    lost = hooks.start(ASK)
    asked(rig)
    first.kill()
    assert printed(lost) is None
    second = rig.start("claude-code", "--runtime", "claude", *hooks.state)
    until(lambda: "standing by" in second.stderr)
    tell(hooks, "UserPromptSubmit")
    until(lambda: len(rig.briefs()) == 5)
    assert [line.split()[-1] for line in rig.briefs()[2:]] == ["runtime_lost", "failed", "working"]


async def test_another_terminal_on_the_session_does_not_end_a_prompt(rig, hooks):
    rig.worker()
    hooks.connector()
    hooks.set_status(os.getpid(), "waiting", time.time())
    hook = hooks.start(ASK, CLAUDE_PID=str(os.getpid()))
    (request,) = asked(rig)
    for kind in ("UserPromptSubmit", "Stop", "SessionEnd"):
        tell(hooks, kind, os.getppid())
    until(lambda: "completed" in rig.briefs())
    async with rig.client() as bridge:
        await bridge.answer(request, "once", timeout=30)
    assert printed(hook)["hookSpecificOutput"]["decision"] == {"behavior": "allow"}


def test_a_status_word_of_a_later_version_tells_nothing(hooks):
    hooks.set_status(1, "blocked", time.time())
    assert signs.status(hooks.config, 1) is None


def test_of_two_identical_calls_neither_is_guessed_to_be_the_one_that_ran(rig, hooks):
    rig.worker()
    hooks.connector()
    for call in "12":
        tell(hooks, "PreToolUse", tool_use_id=call)
    waiting = [hooks.start(ASK) for _ in "12"]
    asked(rig, 2)
    tell(hooks, "PostToolUse", tool_use_id="1")
    tell(hooks, "Stop")
    until(lambda: "completed" in rig.briefs())
    assert [line.split()[-1] for line in rig.briefs() if "resolved" in line] == ["replied"] * 2
    assert list(map(printed, waiting)) == [None, None]


def test_a_call_whose_end_was_lost_is_not_recorded_as_rejected(rig, hooks):
    rig.worker()
    hooks.connector()
    tell(hooks, "PreToolUse", tool_use_id="1")
    hook = hooks.start(ASK)
    (request,) = asked(rig)
    with socket.socket(socket.AF_UNIX) as cut_short, chdir(hooks.state[1] / "claude-code"):
        cut_short.connect("hooks.sock")
        cut_short.sendall(b"900000\0\0\0\0{")
    tell(hooks, "PostToolBatch", tool_calls=[{"tool_use_id": "1", "tool_response": "done"}])
    until(lambda: f"working resolved {request} replied" in rig.briefs())
    end(hook)


async def test_a_task_stays_open_while_its_subagents_answer_is_judged(rig, hooks):
    rig.worker()
    hooks.connector("--hidden-wait", "1m")
    hook = hooks.start(ASK | {"agent_id": "a1"})
    (request,) = asked(rig)
    async with rig.client() as bridge:
        with pytest.raises(errors.AnswerUnconfirmed):
            await bridge.answer(request, "reject", timeout=30)
    until(lambda: "completed" in rig.briefs())
    assert f"working resolved {request} replied" in rig.briefs()
    assert printed(hook)


def test_a_hidden_dialog_goes_back_to_the_terminal_if_nobody_can_see_it(hooks):
    hooks.connector("--hidden-wait", "1h", env={"BRIDGE_TEST_LEASE_SECONDS": "1"})
    assert printed(hooks.start(ASK | {"agent_id": "a1"})) is None
