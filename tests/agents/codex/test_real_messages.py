"""The real Codex: a message continues a thread, steers it or begins one, and widens nothing."""

import json
import re
from contextlib import closing

import pytest

from tests.agents.codex.real import READY
from tests.conformance.codex import CodexSubject
from tests.support.agents.model import Introduced, call
from tests.support.sessions import transcript
from tests.support.waiting import until

pytestmark = pytest.mark.live

PATIENT = {"timeout": 60}


def gated(name):
    """A command that runs until that file exists."""
    outside = {"sandbox_permissions": "require_escalated", "justification": "A test"}
    command = f"until [ -e {name} ]; do sleep 0.1; done"
    return [call("exec_command", cmd=command, yield_time_ms=30_000, **outside)]


@pytest.fixture
def idle(rig, tmp_path):
    rig.worker()
    (directory := tmp_path / "agent").mkdir()
    with closing(CodexSubject(rig, directory, "--take-messages")) as subject:
        yield subject


def rights(subject, session):
    """The approval policy and sandbox of each turn, by Codex's own record."""
    (file,) = subject.agent.config.glob(f"sessions/**/*{session['session_id']}.jsonl")
    records = map(json.loads, file.read_text().splitlines())
    turns = [each["payload"] for each in records if each["type"] == "turn_context"]
    return [(each["approval_policy"], each["sandbox_policy"]) for each in turns]


def restart(subject, *arguments):
    """No thread is loaded afterwards, but that of the new terminal."""
    subject.agent.kill()
    subject.session(takes_messages=False)
    subject.agent.start(*arguments)
    subject.session(takes_messages=True)


async def test_a_steer_is_delivered_only_once_the_model_has_it(subject, rig, bridge):
    subject.say([subject.touch("marker1")])
    request = subject.asked()
    session = subject.session(state="waiting")
    assert "never answers" in subject.reply(session)[1].stderr
    await bridge.answer(request, "reject", **PATIENT)
    subject.session(state="idle")

    for gate, stops in (("gate1", False), ("gate2", True)):
        opening, _ = subject.reply(session, gated(gate))
        await bridge.answer(subject.asked(gate), "once", **PATIENT)
        steer, _ = subject.reply(subject.session(state="working"), "Steered.")
        assert (await transcript(bridge, "message"))[-1][-1] == (steer.prompt, "bridge", "sent")
        if stops:
            subject.stop()
        (subject.directory / gate).touch()
        subject.session(state="idle")
        assert (await transcript(bridge, "message"))[-1] == [
            (opening.prompt, "bridge", "delivered"),
            (steer.prompt, "bridge", "unconfirmed" if stops else "delivered"),
        ]
        assert bool(steer.requests) != stops


def test_a_reply_reaches_its_own_thread_after_new_and_new_work_has_its_own(subject, rig):
    subject.say("One")
    first = subject.session(last_message="One", state="idle")
    subject.send("/new")
    until(lambda: "One" not in subject.terminal.screen())
    subject.terminal.sees(READY)
    subject.say("Two")
    second = subject.session(last_message="Two", state="idle")
    meant, _ = subject.reply(first, "Three")
    subject.session(session_id=first["session_id"], last_message="Three", state="idle")
    assert subject.script.prompt not in str(meant.history)
    assert meant.prompt not in subject.terminal.screen()

    (other := subject.directory / "other").mkdir()
    script = subject.agent.model.script(Introduced("Why.", [subject.touch("marker")]), "Four")
    failed = rig.run("send", script.prompt, "--directory", other / "missing")
    assert (failed.returncode, "is not a directory" in failed.stderr) == (1, True)
    rig.run("send", script.prompt, "--directory", other, "--no-wait")
    assert rig.run("answer", subject.asked(), "once").returncode == 0
    begun = subject.session(last_message="Four", state="idle", directory=str(other))
    assert ((other / "marker").exists(), subject.details()["reason_given"]) == (True, "Why.")
    assert rights(subject, begun) == rights(subject, second)


def test_a_thread_is_loaded_again_with_codexs_default_settings(idle):
    config = idle.agent.config / "config.toml"
    config.write_text(re.sub(r"(approval_policy|sandbox_mode) = .*", "", config.read_text()))
    idle.start()
    idle.say("One")
    session = idle.session(last_message="One", state="idle")
    restart(idle)
    idle.reply(session, "Two")
    idle.session(last_message="Two", state="idle")
    typed, sent = rights(idle, session)
    assert sent == typed


def test_a_thread_that_is_loaded_again_keeps_its_rights_or_takes_no_message(idle, rig):
    subject, config = idle, idle.agent.config / "config.toml"
    subject.connect()
    subject.agent.start("--ask-for-approval", "on-request", "--sandbox", "workspace-write")
    subject.say("One")
    session = subject.session(last_message="One", state="idle")
    wide = config.read_text().replace('"read-only"', '"danger-full-access"')
    config.write_text(wide.replace('"on-request"', '"never"'))
    restart(subject)
    subject.reply(session, "Two")
    subject.session(last_message="Two", state="idle")
    typed, sent = rights(subject, session)
    assert sent == typed

    with config.open("a") as file:
        file.write("[sandbox_workspace_write]\nnetwork_access = true\n")
    restart(subject)
    for _ in ("as it is loaded", "and once it has been"):
        script = subject.agent.model.script("Three")
        refused = rig.run("send", script.prompt, "--context", session["context_id"])
        assert (refused.returncode, "wider" in refused.stderr, script.requests) == (1, True, [])
    assert len(rights(subject, session)) == 2
