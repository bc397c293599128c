"""The real Claude Code: Away, replies and Stop."""

import threading

import pytest

from tests.agents.claude_code.test_terminal import PATIENT, bash, delegate
from tests.conformance.claude_code import DIALOG
from tests.support.agents.model import Introduced
from tests.support.sessions import transcript
from tests.support.waiting import eventually, until

pytestmark = pytest.mark.live

WAITS = "waits for a reply while Away is on"
GATED = "touch began; until [ -e gate ]; do sleep 0.1; done"
ALLOW_ALL = {"permissions": {"allow": ["Bash"]}}


async def deliveries(bridge):
    return [how for turn in await transcript(bridge, "message") for _, _, how in turn]


async def test_a_key_gives_the_terminal_back_and_a_reply_never_crosses_clear(start, rig, bridge):
    subject = start("--take-messages")
    subject.say("Zero")
    first = subject.session(state="idle", last_message="Zero", takes_messages=False)
    assert "only while Away is on" in subject.reply(first)[1].stderr
    assert WAITS not in subject.terminal.screen()
    title = subject.script.prompt

    subject.leave()
    subject.say("One")
    subject.session(last_message="One", state="idle", takes_messages=True, title=title)
    subject.terminal.sees(WAITS)
    subject.terminal.type("/cle")
    until(lambda: WAITS not in subject.terminal.screen(), 5)
    subject.terminal.type("ar")
    subject.terminal.press("Enter")
    until(lambda: "Zero" not in subject.terminal.screen())

    subject.say("Two")
    second = subject.session(last_message="Two", state="idle", takes_messages=True)
    stray, refused = subject.reply(first, "Wrong")
    assert (refused.returncode, "not waiting for a reply" in refused.stderr) == (1, True)
    meant, _ = subject.reply(second, "Three")
    subject.session(session_id=second["session_id"], last_message="Three", state="idle")
    subject.terminal.sees("relayed by interrupt-bridge")
    assert stray.prompt not in str(meant.history)

    async def is_delivered():
        return await deliveries(bridge) == ["delivered"] * 2

    await eventually(is_delivered)
    subject.terminal.sees(WAITS)
    rig.run("away", "off")
    until(lambda: WAITS not in subject.terminal.screen())


async def test_a_message_joins_a_running_turn_and_one_after_stop_redirects_it(start, rig, bridge):
    subject = start("--take-messages", settings=ALLOW_ALL)
    began, gate = subject.directory / "began", subject.directory / "gate"
    subject.leave()
    subject.say(bash(GATED), bash("touch marker1"))
    until(began.exists, 60)
    session = subject.session(state="working", takes_messages=True)
    subject.reply(session, bash(f"rm gate; {GATED}"), bash("touch marker2"))
    assert await deliveries(bridge) == ["delivered", "sent"]
    began.unlink()
    gate.touch()
    until(began.exists)

    subject.stop()
    redirect, _ = subject.reply(session, bash("touch marker3"), "Done instead.")
    subject.session(state="working")
    gate.touch()
    subject.session(state="idle", last_message="Done instead.")
    assert subject.outcome() == ([], {"marker3"})
    assert "The user stopped this turn" in str(redirect.history)

    async def is_delivered():
        return await deliveries(bridge) == ["delivered"] * 3

    await eventually(is_delivered)


async def test_stop_refuses_the_next_call_without_away_or_a_connector(start, rig, bridge):
    subject = start(settings=ALLOW_ALL)
    for kills_connector in (False, True):
        stopped = threading.Event()
        subject.say(lambda _, stopped=stopped: stopped.wait(60) and bash("touch marker1"))
        until(lambda: subject.script.requests, 60)
        subject.stop()
        if kills_connector:
            subject.kill_connector()
        stopped.set()
        subject.terminal.sees("The user stopped this turn")
        subject.send("/clear")
        until(lambda: "The user stopped" not in subject.terminal.screen())
    subject.say(bash("touch marker2"))
    until((subject.directory / "marker2").exists, 60)
    assert subject.outcome() == ([], {"marker2"})


def test_a_reply_passes_a_background_subagent_and_stop_reaches_it(start):
    subject = start("--take-messages", settings=ALLOW_ALL)
    subject.leave()
    delegate(subject, bash(GATED), bash("touch marker"))
    until((subject.directory / "began").exists, 60)
    session = subject.session(state="working", last_message="Done.")
    subject.reply(session, "Noted.")
    subject.session(state="working", last_message="Noted.")
    subject.stop()
    (subject.directory / "gate").touch()
    subject.terminal.sees('"A subtask" finished')
    assert subject.outcome() == ([], set())


@pytest.mark.usefixtures("waits_for_signs")
async def test_away_keeps_a_hidden_prompt_answerable_until_a_key(start, rig, bridge):
    subject = start("--take-messages", "--hidden-wait", "off")
    subject.leave()
    delegate(subject, Introduced("Its own words.", bash("touch marker1")), bash("touch marker2"))
    await bridge.answer(subject.asked("marker1"), "once", **PATIENT)
    assert subject.details()["reason_given"] == "Its own words."
    subject.asked("marker2")
    subject.terminal.sees(WAITS)
    subject.terminal.press("Right")
    assert subject.listed(DIALOG, terminal_only=True)["command"] == "touch marker2"
    subject.insist("1", DIALOG)
    assert subject.outcome() == (["once", "terminal_only", "once"], {"marker1", "marker2"})
    subject.session(state="idle", takes_messages=True)
