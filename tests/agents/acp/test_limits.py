"""One session's bad input costs only itself, and an agent that reads nothing confirms nothing."""

import json
import os
import signal
from contextlib import closing

import pytest

from interrupt_bridge.agents.acp import session
from interrupt_bridge.agents.acp.sessions import MAX_SESSIONS, Sessions
from interrupt_bridge.agents.kit import oversized
from interrupt_bridge.agents.kit.held import HeldPrompts
from interrupt_bridge.agents.kit.json_limits import is_too_large
from interrupt_bridge.errors import AnswerUnconfirmed
from tests.agents.acp.support import Editor, scripted
from tests.support.waiting import until


@pytest.mark.live
def test_lines_of_any_length_harm_no_other_session(agent):
    agent.begin(["touch", "marker"], context="other")
    request = agent.asked()["request_id"]
    done = agent.send(["huge", 70_000_000], ["say", "x", "agent_message_chunk", 17_000_000])
    assert done.returncode == 0, done.stderr
    assert "declined a request of the agent's: it has more than 16 MiB" in done.stdout
    assert "left out a message" in done.stdout
    assert "more than 16 MiB" in agent.send(["end_hugely", 17_000_000]).stderr
    assert agent.rig.run("answer", request, "once").returncode == 0
    until((agent.folder / "marker").exists)


def test_a_flood_of_small_values_is_too_large_and_as_much_text_is_not():
    assert is_too_large(b"[" + b"[]," * 1_000_000 + b"0]")
    assert not is_too_large(json.dumps("call(a, b)\n" * 500_000).encode())


@pytest.mark.parametrize("order", [("id", "method", "params"), ("params", "method", "id")])
def test_the_outline_of_a_line_has_its_own_id(order):
    members = {"id": 7, "method": "m", "params": {"sessionId": "s", "id": 8, "x": "x" * 9000}}
    line = json.dumps({name: members[name] for name in order}).encode() + b"\n"
    found = oversized.outline(line, line)
    assert (found.id, found.method, found.session) == ("7", "m", "s")


def test_sessions_and_their_calls_are_bounded():
    sessions = Sessions(HeldPrompts("test"), lambda *_: None)
    sessions.begin(busy := sessions.open("busy", None), "Hello")
    for number in range(MAX_SESSIONS + 5):
        sessions.open(str(number), None)
        busy.remember({"toolCallId": str(number)}, session.MAX_CALL_BYTES // 4)
    assert (len(sessions.known), "busy" in sessions.known) == (MAX_SESSIONS, True)
    assert len(busy.calls) == 4


@pytest.mark.live
@pytest.mark.parametrize("behind", ["acp", "acp-proxy"])
async def test_an_answer_to_a_stopped_agent_is_not_confirmed(unstarted, behind):
    rig, folder, steps = unstarted.rig, unstarted.folder, [["touch", "one"], ["touch", "two"]]
    if behind == "acp":
        unstarted.start().begin(*steps)
    else:
        editor = Editor(rig.env, scripted(folder), folder).open(tool_approval="read-only")
        editor.prompt(json.dumps(steps))
    with closing(editor if behind == "acp-proxy" else (folder / "pid").open()):
        async with rig.client() as bridge:
            await bridge.answer(unstarted.asked()["request_id"], "once")
            request, pid = unstarted.asked(2)["request_id"], int((folder / "pid").read_text())
            os.kill(pid, signal.SIGSTOP)
            try:
                with pytest.raises(AnswerUnconfirmed):
                    await bridge.answer(request, "once", timeout=10)
            finally:
                os.kill(pid, signal.SIGCONT)
        until((folder / "two").exists)
