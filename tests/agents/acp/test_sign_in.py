"""An agent that is not signed in is named, and is signed in where that takes no person."""

import asyncio

import pytest

from interrupt_bridge.agents.acp import checks, runtime
from interrupt_bridge.jobs import stop
from tests.agents.acp.support import received, scripted
from tests.support.waiting import eventually, until


def sent_to_authenticate(folder):
    return [m["params"] for m in received(folder) if m.get("method") == "authenticate"]


def test_status_names_it_before_any_message_and_a_key_signs_it_in(unstarted):
    agent, rig = unstarted, unstarted.rig
    (agent.folder / "signed-out").touch()
    rig.start("acp", "--runtime", "agent", *scripted(agent.folder))
    until(lambda: "reasonix is not signed in" in rig.run("status").stdout)
    refused = agent.send(["say", "Hello."])
    assert (refused.returncode, "Run `agent login`" in refused.stderr) == (1, True)

    (agent.folder / "key").touch()
    assert agent.send(["say", "Hello."]).stdout == "Hello.\n"
    assert sent_to_authenticate(agent.folder) == [{"methodId": "key"}] * 3
    until(lambda: "not signed in" not in rig.run("status").stdout)


async def test_a_login_that_the_agent_reads_only_at_its_start_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "SIGN_IN_SECONDS", 0.05)
    (tmp_path / "signed-out").touch()
    agent = runtime.AcpAgent(scripted(tmp_path), {})
    running = asyncio.create_task(agent.run())
    try:
        await eventually(lambda: "not signed in" in str(agent.problems()))
        (tmp_path / "signed-out").unlink()
        await eventually(lambda: not agent.problems())
    finally:
        await stop(running)


async def test_gemini_is_never_sent_what_would_delete_its_login(tmp_path):
    for name in ("signed-out", "key"):
        (tmp_path / name).touch()
    assert not (await checks.check(scripted(tmp_path, "gemini-cli"), {}))[-1].ok
    assert sent_to_authenticate(tmp_path) == []
    assert (await checks.check(scripted(tmp_path), {}))[-1].ok


async def test_a_check_of_a_sound_agent_names_its_mode_and_sends_no_message(tmp_path):
    findings = await checks.check(scripted(tmp_path), {})
    assert [each.ok for each in findings] == [True] * 3
    assert "tool_approval=read-only" in findings[1].text
    assert "session/prompt" not in str(received(tmp_path))


@pytest.mark.parametrize(
    ("arguments", "given", "cause", "remedy"),
    [
        (None, {}, "no such program", "Install"),
        (["reasonix", "2"], {}, "speaks version 2", "Run the command"),
        ([], {"tool_approval": "sometimes"}, "could not be set", "--option"),
        (["opencode"], {}, "subagent's prompt", "--opencode"),
    ],
)
async def test_a_check_gives_the_cause_and_its_remedy(tmp_path, arguments, given, cause, remedy):
    command = ["no-such-agent"] if arguments is None else scripted(tmp_path, *arguments)
    (failure,) = (each for each in await checks.check(command, given) if not each.ok)
    assert (cause in failure.text, remedy in failure.remedy) == (True, True)
