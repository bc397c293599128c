"""Signs that could be misread: a prompt is never said to have ended in a way that it did not."""

import asyncio
import os
import socket
import subprocess
import time
from contextlib import ExitStack, chdir

import pytest

from interrupt_bridge import errors
from interrupt_bridge.agents.claude_code import session_files
from tests.agents.claude_code.hooks import ASK, approve, asked, end, printed, tell
from tests.conformance.subject import SHORT_LEASE, SOON_LOST
from tests.support.waiting import until


@pytest.mark.live
def test_a_session_that_goes_on_during_a_restart_does_not_pass_its_lost_task_off_as_done(
    rig, hooks
):
    rig.worker()
    rig.env["BRIDGE_TEST_LEASE_SECONDS"] = 60
    first = hooks.connector()
    lost = hooks.start(ASK)
    asked(rig)
    first.kill()
    end(lost)
    second = rig.start("claude-code", "--runtime", "claude", *hooks.state)
    until(lambda: "standing by" in second.stderr)
    tell(hooks, "UserPromptSubmit")
    rig.set_lease("claude", 0)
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
    await approve(rig, hooks, request, hook)


def test_a_status_word_of_a_later_version_tells_nothing(hooks):
    hooks.set_status(1, "blocked", time.time())
    assert session_files.status(hooks.config, 1) is None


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


@pytest.mark.parametrize("runs", [True, False])
def test_a_plan_whose_start_was_missed_is_rejected_only_if_it_did_not_run(rig, hooks, runs):
    rig.worker()
    hooks.connector()
    call = {"tool_name": "ExitPlanMode", "tool_input": {"plan": "Ship it"}}
    hook = hooks.start(ASK | call)
    asked(rig)
    if runs:
        tell(hooks, "PostToolUse", tool_use_id="1", **call | {"tool_input": {}})
    tell(hooks, "PostToolBatch", tool_calls=[call | {"tool_use_id": "1", "tool_response": "told"}])
    (resolved,) = until(lambda: rig.interrupts("resolved"))
    assert resolved["reply"] == ("once" if runs else "reject")
    end(hook)


@pytest.mark.parametrize(("left", "ending"), [("shell", "completed"), ("subagent", "failed")])
def test_a_task_fails_if_claude_dies_while_its_subagents_work(rig, hooks, left, ending):
    rig.worker()
    hooks.connector()
    with subprocess.Popen(["sleep", "600"]) as claude:
        hooks.set_status(claude.pid, "busy", time.time())
        tell(hooks, "Stop", claude.pid, background_tasks=[{"type": left}])
        until(lambda: rig.briefs() == ["working"])
        claude.kill()
    until(lambda: rig.briefs()[1:])
    assert rig.briefs() == ["working", ending]


def test_only_a_message_of_another_turn_shows_that_a_turn_was_interrupted(rig, hooks):
    rig.worker()
    hooks.connector()
    hooks.set_status(pid := os.getpid(), "busy", time.time())
    for turn, message in (("1", "Paint it"), ("1", "In red"), ("2", "/review"), ("3", "Go on")):
        tell(hooks, "UserPromptSubmit", pid, prompt_id=turn, prompt=message)
    tell(hooks, "Stop", pid, prompt_id="3")
    tell(hooks, "UserPromptSubmit", pid, prompt_id="4", prompt="Thanks")
    until(lambda: rig.briefs()[-2:] == ["completed", "working"])
    assert rig.briefs() == ["working", "canceled", "working", "completed", "working"]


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


@pytest.mark.live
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


@pytest.mark.live
async def test_an_approval_that_leaves_the_dialog_open_is_no_success(rig, hooks):
    rig.worker()
    hooks.connector()
    hooks.set_status(os.getpid(), "waiting", time.time())
    tell(hooks, "PreToolUse", os.getpid(), tool_use_id="1")
    hook = hooks.start(ASK, CLAUDE_PID=str(os.getpid()))
    async with rig.client() as bridge:
        with pytest.raises(errors.AnswerUnconfirmed):
            await bridge.answer(asked(rig)[0], "once", timeout=30)
        first, second = asked(rig, 2)
        with pytest.raises(errors.AnswerNotOffered):
            await bridge.answer(second, "once")
    assert printed(hook)
    tell(hooks, "PostToolUse", os.getpid(), tool_use_id="1")
    until(lambda: len(rig.interrupts("resolved")) == 2)
    ends = {each["request_id"]: each for each in rig.interrupts("resolved")}
    assert (ends[first]["reason"], ends[second]["reply"]) == ("terminal_only", "once")


def test_calls_that_another_hook_rewrote_together_are_told_apart_as_they_end(rig, hooks):
    rig.worker()
    hooks.connector()
    for call in "12":
        tell(hooks, "PreToolUse", tool_use_id=call, tool_input={"command": call})
    rewritten = [{"tool_input": {"command": f"nice {call}"}} for call in "12"]
    waiting = [hooks.start(ASK | each) for each in rewritten]
    asked(rig, 2)
    tell(hooks, "PostToolUse", tool_use_id="2", **rewritten[1])
    (ended,) = until(lambda: rig.interrupts("resolved"))
    commands = {each["request_id"]: each["details"]["command"] for each in rig.interrupts("asked")}
    assert (commands[ended["request_id"]], ended["reply"]) == ("nice 2", "once")
    for hook in waiting:
        end(hook)


async def test_a_huge_or_stalled_event_costs_another_terminal_nothing(rig, hooks):
    rig.worker()
    connector = hooks.connector()
    hooks.set_status(os.getpid(), "waiting", time.time())
    huge = {"file_path": "/srv/big", "content": "x\n" * 12_000_000}
    with ExitStack() as stalled, chdir(hooks.state[1] / "claude-code"):
        for _ in range(30):  # One after the other, these would take a minute to time out.
            (connection := stalled.enter_context(socket.socket(socket.AF_UNIX))).connect(
                "hooks.sock"
            )
            connection.sendall(b"900\0%d\0\0\0{" % os.getppid())
        hook = hooks.start(ASK, CLAUDE_PID=str(os.getpid()))
        (request,) = asked(rig)
    write = ASK | {"session_id": "other", "tool_name": "Write", "tool_input": huge}
    assert printed(hooks.start(write)) is None
    until(lambda: "larger than 4 MiB" in connector.stderr)
    await approve(rig, hooks, request, hook)
    assert "4 MiB" in rig.interrupts("asked")[1]["details"]["display_message"]


def test_the_end_of_a_call_counts_however_large_its_result(rig, hooks):
    rig.worker()
    hooks.connector()
    tell(hooks, "PreToolUse", tool_use_id="1")
    hook = hooks.start(ASK)
    asked(rig)
    tell(hooks, "PostToolUse", tool_use_id="1", tool_response="x" * 5_000_000)
    assert until(lambda: rig.interrupts("resolved"))[0]["reply"] == "once"
    assert printed(hook) is None


async def test_a_file_that_appears_while_its_prompt_waits_is_asked_about_again(
    rig, hooks, tmp_path
):
    rig.worker()
    hooks.connector()
    hooks.set_status(os.getpid(), "waiting", time.time())
    write = {"tool_name": "Write", "tool_input": {"file_path": f"{tmp_path}/a", "content": "new"}}
    hook = hooks.start(ASK | write, CLAUDE_PID=str(os.getpid()))
    (request,) = asked(rig)
    (tmp_path / "a").write_text("mine")
    async with rig.client() as bridge:
        with pytest.raises(errors.RequestExpired, match="changed"):
            await bridge.answer(request, "once", timeout=30)
    assert "Replaces a file of 1 line" in str(rig.interrupts("asked")[1])
    await approve(rig, hooks, asked(rig, 2)[1], hook)


async def test_an_approval_that_is_only_presumed_is_recorded_so(rig, hooks):
    rig.worker()
    hooks.connector()
    hooks.set_status(os.getpid(), "waiting", time.time())
    hook = hooks.start(ASK, CLAUDE_PID=str(os.getpid()))
    await approve(rig, hooks, asked(rig)[0], hook)
    assert [(each["reply"], each["delivery"]) for each in rig.history()] == [("once", "presumed")]


@pytest.mark.live
async def test_an_approval_is_on_record_though_the_connector_dies_as_it_is_printed(rig, hooks):
    rig.env |= SHORT_LEASE | SOON_LOST
    rig.worker()
    connector = hooks.connector()
    hook = hooks.start(ASK)
    async with rig.client() as bridge:
        answer = bridge.answer(asked(rig)[0], "once", answered_by="ada", timeout=30)
        answering = asyncio.create_task(answer)
        assert await asyncio.to_thread(printed, hook)
        connector.kill()
        with pytest.raises(errors.AnswerUnconfirmed):
            await answering
    (record,) = until(rig.history)
    assert [record[name] for name in ("reply", "answered_by", "delivery")] == [
        "once",
        "ada",
        "unconfirmed",
    ]
