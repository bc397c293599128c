"""No wait goes unseen, and a waiting dialog outlasts trouble on the bridge's side."""

import json
import os
import socket
import time
from contextlib import chdir

import psutil
import pytest

from interrupt_bridge import errors
from interrupt_bridge.agents.claude_code import hook as hook_script
from interrupt_bridge.agents.claude_code import session_files, sessions
from tests.agents.claude_code.hooks import ASK, approve, asked, printed, tell
from tests.support.output import text_of
from tests.support.waiting import until

PID = os.getpid()


def ask(hooks, **fields):
    hooks.set_status(PID, "waiting", time.time())
    return hooks.start(ASK | fields, CLAUDE_PID=str(PID))


async def test_a_dialog_that_opens_before_the_connector_or_outlasts_it_is_answered(rig, hooks):
    rig.worker()
    hook = ask(hooks)
    first = hooks.connector()
    asked(rig)
    first.stop()
    hooks.connector()
    await approve(rig, hooks, asked(rig, 2)[1], hook)


@pytest.mark.live
@pytest.mark.parametrize("asker", [{}, {"agent_id": "a1"}], ids=["shown", "hidden"])
async def test_a_prompt_outlasts_a_pause_of_the_connector(rig, hooks, asker):
    rig.worker()
    connector = hooks.connector("--hidden-wait", "1m")
    hook = hooks.start(ASK | asker, CLAUDE_PID=str(PID))
    hooks.set_status(PID, "busy" if asker else "waiting", time.time())
    (request,) = asked(rig)
    connector.pause()
    time.sleep(2 * hook_script.SILENCE_SECONDS)
    connector.resume()
    await approve(rig, hooks, request, hook)


@pytest.mark.live
@pytest.mark.parametrize("then", ["busy", "waiting"])
def test_a_hook_ends_once_its_dialog_is_answered_while_the_connector_is_away(hooks, then):
    with chdir(hooks.state[1] / "claude-code"), socket.socket(socket.AF_UNIX) as connector:
        connector.bind(hook_script.SOCKET)
        connector.listen()
        hook = ask(hooks)
        connector.accept()[0].close()  # The hook's clock has started.
    time.sleep(hook_script.APPEAR_SECONDS + 1)
    assert hook.poll() is None
    hooks.set_status(PID, then, time.time())
    assert printed(hook) is None


async def test_a_hidden_dialog_becomes_terminal_only_and_keeps_its_task_open(rig, hooks):
    rig.worker()
    hooks.connector("--hidden-wait", "0.5")
    tell(hooks, "PreToolUse", agent_id="a1", tool_use_id="1")
    assert printed(hooks.start(ASK | {"agent_id": "a1"})) is None
    request = asked(rig, 2)[1]
    details = rig.interrupts("asked")[1]["details"]
    assert (details["answer_in"], details["replies"], details["command"]) == ("terminal", [], "ls")
    async with rig.client() as bridge:
        with pytest.raises(errors.AnswerNotOffered):
            await bridge.answer(request, "once")
    assert "completed" not in rig.briefs()
    tell(hooks, "PostToolUse", agent_id="a1", tool_use_id="1")
    until(lambda: rig.briefs()[-2:] == [f"working resolved {request} replied once", "completed"])


def test_a_form_that_cannot_be_shown_says_what_is_known(rig, hooks):
    rig.worker()
    hooks.connector()
    secret = {"properties": {"key": {"type": "string", "format": "password", "default": "hunter2"}}}
    forms = {"url": "https://example.com/in", "mode": "url"}, {"requested_schema": secret}
    for form in forms:
        event = {"hook_event_name": "Elicitation", "session_id": "s", "message": "Sign in"}
        assert printed(hooks.start(event | form)) is None
    asked(rig, 2)
    link, key = (each["details"]["display_message"] for each in rig.interrupts("asked"))
    assert link.startswith("Sign in\nAnswer this in the agent's terminal")
    assert ("example.com/in" in link, "a secret" in key, "hunter2" in key) == (True, True, False)


@pytest.mark.live
def test_a_wait_with_no_hook_shows_until_it_ends(rig, hooks):
    rig.worker()
    hooks.connector()
    about = {"sessionId": "s", "entrypoint": "cli", "cwd": "/srv/shop"}
    hooks.set_status(PID, "waiting", time.time(), waitingFor="dialog open", **about)
    (request,) = asked(rig)
    details = rig.interrupts("asked")[0]["details"]
    assert "dialog open" in details["display_message"]
    assert (details["answer_in"], details["directory"]) == ("terminal", "/srv/shop")
    hooks.set_status(PID, "idle", time.time(), **about)
    until(lambda: rig.briefs()[-2:] == [f"working resolved {request} replied", "completed"])


@pytest.mark.parametrize(
    "other",
    [
        pytest.param({"procStart": "1"}, marks=pytest.mark.linux),
        {"procStart": "Sat Mar  1 09:00:00 2025"},
        {"entrypoint": "sdk-ts"},
        {"sessionId": 1},
    ],
)
def test_only_a_live_terminals_status_file_is_taken_for_a_wait(tmp_path, other):
    (file := tmp_path / f"sessions/{PID}.json").parent.mkdir()
    record = {"status": "waiting", "sessionId": "s", "entrypoint": "cli"}
    file.write_text(json.dumps(record))
    assert [each.waits for each in session_files.terminals(tmp_path)] == [True]
    file.write_text(json.dumps(record | other))
    assert list(session_files.terminals(tmp_path)) == []


def test_a_start_time_as_macos_records_it_is_recognised(tmp_path):
    (file := tmp_path / f"sessions/{PID}.json").parent.mkdir()
    started = time.asctime(time.gmtime(psutil.Process(PID).create_time()))
    for recorded in (started, "a form that is not known"):
        file.write_text(json.dumps({"sessionId": "s", "entrypoint": "cli", "procStart": recorded}))
        assert [each.pid for each in session_files.terminals(tmp_path)] == [PID]


@pytest.mark.parametrize(("rest", "lags"), [("idle", False), ("shell", False), ("idle", True)])
def test_a_task_ends_with_the_last_message_and_not_with_a_draft(rig, hooks, rest, lags):
    rig.worker()
    connector = hooks.connector()
    hooks.set_status(PID, "busy", time.time())
    tell(hooks, "UserPromptSubmit", PID, prompt="Go")
    until(lambda: rig.briefs() == ["working"])
    if lags:
        connector.pause()
    for words in ("Draft", "Final"):
        tell(hooks, "Stop", PID, last_assistant_message=words)
    hooks.set_status(PID, rest, time.time())
    connector.resume()
    until(lambda: rig.briefs() == ["working", "completed"])
    assert text_of(rig) == "Final"


def test_a_turn_that_ended_while_the_connector_was_paused_is_not_called_canceled(rig, hooks):
    rig.worker()
    connector = hooks.connector()
    hooks.set_status(PID, "busy", time.time())
    tell(hooks, "UserPromptSubmit", PID, prompt="Go")
    until(lambda: rig.briefs() == ["working"])
    connector.pause()
    tell(hooks, "Stop", PID, last_assistant_message="Done")
    hooks.set_status(PID, "idle", ended := time.time())
    until(lambda: time.time() > ended + sessions.STOP_SECONDS)
    connector.resume()
    until(lambda: rig.briefs()[1:])
    assert rig.briefs() == ["working", "completed"]


def test_a_queued_message_is_a_task_of_its_own_though_claude_never_rests(rig, hooks):
    rig.worker()
    hooks.connector()
    hooks.set_status(PID, "busy", time.time())
    tell(hooks, "UserPromptSubmit", PID, prompt="One")
    tell(hooks, "Stop", PID, last_assistant_message="First")
    tell(hooks, "UserPromptSubmit", PID, prompt="Two")
    until(lambda: rig.briefs() == ["working", "completed", "working"])
    assert text_of(rig) == "First"
