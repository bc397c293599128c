"""`interrupt-bridge acp` and `send`, with a scripted agent."""

import json
import os
import pty
import signal
import subprocess

import pytest

from tests.agents.acp.scripted_agent import OPTIONS
from tests.agents.acp.support import (
    FORM,
    PERMISSION,
    approve_after_a_change,
    is_running,
    scripted,
    writing,
)
from tests.support.output import text_of
from tests.support.processes import COMMAND, environment
from tests.support.waiting import until

CANCELLED = {"outcome": {"outcome": "cancelled"}}
ASK = {"toolCall": {"toolCallId": "x", "rawInput": {"command": "ls"}}, "options": OPTIONS}


def test_text_reasoning_and_tool_calls_are_streamed(agent):
    call = {"toolCallId": "1", "kind": "read", "title": "Read a.py", "rawInput": {"path": "a.py"}}
    done = agent.send(
        ["say", "Hmm", "agent_thought_chunk"],
        ["say", "One "],
        ["say", "two\x1b[2J"],
        ["update", {"sessionUpdate": "tool_call", **call}],
        ["update", {"sessionUpdate": "tool_call_update", "toolCallId": "1", "status": "completed"}],
        ["say", "Three"],
    )
    assert (done.returncode, done.stdout) == (0, "One two\\x1b[2J\nThree\n")
    assert "[completed] Read a.py" in done.stderr
    artifacts = [
        each["artifactUpdate"]["artifact"] for each in agent.rig.log() if "artifactUpdate" in each
    ]
    assert artifacts[0] | {"artifactId": ""} == {
        "artifactId": "",
        "name": "reasoning",
        "parts": [{"text": "Hmm"}],
    }
    calls = [each["parts"][0]["data"] for each in artifacts if each["name"] == "tool_call"]
    assert [(c["status"], c["input"]) for c in calls] == [
        (s, {"path": "a.py"}) for s in ("pending", "completed")
    ]


@pytest.mark.live
def test_a_crash_fails_the_task_and_the_context_goes_on_in_its_session_and_still_asks(agent):
    crashed = agent.send(["complain", "noise\n", 100_000], ["complain", "out of memory"], ["crash"])
    assert crashed.returncode == 1
    assert "exited with code 3" in crashed.stderr
    assert "out of memory" in crashed.stderr
    assert "out of memory" not in agent.connector.stderr
    agent.begin(["touch", "marker"])
    details = agent.asked()["details"]
    assert OPTIONS[0]["name"] in details["always_means"]
    assert details["directory"] == str(agent.folder)
    assert agent.methods()[-3:] == ["session/load", "session/set_config_option", "session/prompt"]
    assert (
        len(
            {
                each["statusUpdate"]["metadata"]["shared"]["session"]["id"]
                for each in agent.rig.statuses()
            }
        )
        == 1
    )
    assert "Replayed" not in str(agent.rig.log())
    assert "tool_approval=read-only" in agent.rig.run("status").stdout


@pytest.mark.parametrize("option", ["tool_approval=sometimes", "tool_aproval=read-only"])
def test_an_option_that_cannot_be_set_fails_the_task_before_anything_runs(unstarted, option):
    done = unstarted.start("--option", option).send(["touch", "marker"])
    assert done.returncode == 1
    assert f"{option} could not be set" in done.stderr
    assert "session/prompt" not in unstarted.methods()


@pytest.mark.live
@pytest.mark.linux
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_no_child_outlives_the_connector_or_sees_its_settings(agent, how):
    assert " BRIDGE_" not in " " + agent.send(["environment"]).stdout
    pids = int(agent.send(["detach"]).stdout), int((agent.folder / "pid").read_text())
    assert all(map(is_running, pids))
    agent.connector.stop(how)
    until(lambda: not any(map(is_running, pids)))


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        ({"result": {"stopReason": "max_tokens"}}, "failed"),
        ({"result": {"stopReason": "new-reason"}}, "failed"),
        ({"result": None}, "failed"),
        ({"error": {"code": -32603, "message": "No credit"}}, "failed"),
        ({"result": {"stopReason": "cancelled"}}, "canceled"),
    ],
)
def test_a_turn_ends_as_the_agent_says(agent, reply, state):
    assert agent.send(["end", reply]).returncode == 1
    assert agent.ended() == state


def test_a_rejection_is_not_reported_as_a_cancel_and_its_message_is_not_claimed(agent):
    agent.begin(["touch", "marker"], ["end", {"result": {"stopReason": "cancelled"}}])
    said = agent.rig.run("answer", agent.asked()["request_id"], "reject", "--message", "Later")
    assert "without your message" in said.stdout
    assert agent.ended() == "completed"
    assert agent.replies() == [{"outcome": {"outcome": "selected", "optionId": "c"}}]


def test_after_a_cancel_all_that_is_asked_is_refused_unseen(agent):
    task = agent.begin(["touch", "first"], ["until_canceled"], ["touch", "second"])
    agent.asked()
    cancel = {"version": 1, "kind": "cancel", "task_id": task}
    agent.rig.redis.xadd(agent.rig.key("commands:agent"), {"command": json.dumps(cancel)})
    assert agent.ended() == "canceled"
    assert agent.replies() == [CANCELLED] * 2
    assert sum("asked" in brief for brief in agent.rig.briefs()) == 1


@pytest.mark.parametrize("asks_first", [False, True])
def test_a_subagents_prompt_is_shown_after_its_parents_turn(agent, asks_first):
    end = ["end", {"result": {"stopReason": "end_turn"}}]
    ask = ASK | {"toolCall": ASK["toolCall"] | {"_meta": {"claudeCode": {"parentToolUseId": "p"}}}}
    agent.begin(
        *([["start", PERMISSION, ask], end] if asks_first else [end, ["start", PERMISSION, ask]])
    )
    assert "subagent" in agent.asked()
    assert agent.rig.run("answer", agent.asked()["request_id"], "once").returncode == 0
    assert agent.ended(1 if asks_first else 2) == "completed"
    assert until(agent.replies) == [{"outcome": {"outcome": "selected", "optionId": "a"}}]


def test_a_prompt_ends_when_the_agent_withdraws_it_or_abandons_its_own_call(agent):
    withdraw = json.dumps(
        {"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": 7}}
    )
    announce = ["update", {"sessionUpdate": "tool_call", "toolCallId": "x"}]
    done = agent.send(
        ["start", PERMISSION, ASK, 7],
        ["raw", withdraw + "\n"],
        announce,
        ["start", PERMISSION, ASK],
    )
    assert done.returncode == 0
    assert [b.split()[-1] for b in agent.rig.briefs() if "resolved" in b] == [
        "canceled",
        "turn_ended",
    ]
    until(lambda: agent.replies() == [CANCELLED] * 2)


def test_no_malformed_unknown_or_huge_message_wedges_it_or_approves_anything(agent):
    deep = "[" * 20_000
    odd = [{"options": 5}, {"options": [{"kind": "allow_once"}]}, {"toolCall": [], "options": [5]}]
    odd += [
        ASK | {"options": [{"optionId": "a", "kind": "allow_forever"}]},
        ASK | {"sessionId": "other"},
    ]
    secret = {"requestedSchema": {"properties": {"key": {"type": "string", "format": "password"}}}}
    done = agent.send(
        ["raw", f'noise\n[1]\n{{"id": 99}}\n{{"method": 5}}\n\n{deep}\nnoise with no line end'],
        ["update", {"sessionUpdate": "tool_call", "content": 5, "locations": [5], "rawInput": "x"}],
        ["update", {"sessionUpdate": "unheard_of"}],
        ["update", None],
        *(["request", PERMISSION, each] for each in odd),
        ["request", "fs/write_text_file", {"path": "/x"}],
        ["request", FORM, {"mode": "url", "url": "http://127.0.0.1:9"}],
        ["request", FORM, secret],
        ["start", PERMISSION, ASK, 50],
        ["start", PERMISSION, ASK, 50],
        ["huge", 20_000_000],
        ["say", "0123456789", "agent_thought_chunk", 2_000_000],
        ["say", "Still here."],
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("Still here.\n")
    assert "The bridge declined a request" in done.stdout
    assert "selected" not in str(agent.replies())
    assert "accept" not in str(agent.replies())
    until(lambda: agent.connector.metric("bridge_connector_not_shown_total") == 8)
    assert agent.rig.dead() == []


def test_a_request_that_cannot_be_shown_is_told_even_after_its_turn(agent):
    link = {"mode": "url", "url": "http://127.0.0.1:9", "message": "Sign in to the shop"}
    agent.begin(["end", {"result": {"stopReason": "end_turn"}}], ["start", FORM, link])
    assert agent.ended(2) == "completed"
    assert "declined a request" in text_of(agent.rig)
    assert "Sign in to the shop" in text_of(agent.rig)
    assert until(agent.replies) == [{"action": "decline"}]


def test_an_agent_that_cannot_be_used_is_named(rig, tmp_path):
    missing = rig.run("acp", "--", "no-such-agent", "--acp")
    assert (missing.returncode, missing.stderr.count("\n")) == (2, 1)
    newer = rig.start("acp", "--", *scripted(tmp_path, "reasonix", "2"))
    until(lambda: "speaks version 2" in newer.stderr)
    assert not newer.ready()
    assert "no agent that takes messages" in rig.run("send", "hi").stderr


@pytest.mark.live
def test_a_second_connector_under_the_same_name_says_so_and_exits(agent):
    env = {"BRIDGE_TEST_LEASE_SECONDS": 2}
    second = agent.rig.start("acp", "--runtime", "agent", "--", *scripted(agent.folder), env=env)
    assert second.process.wait(timeout=30) == 1
    assert "'agent' is taken" in second.stderr


@pytest.mark.live
def test_at_a_terminal_send_asks_and_gives_up_a_prompt_that_is_answered_elsewhere(agent):
    ours, theirs = pty.openpty()
    steps = json.dumps(
        [["touch", "first"], ["touch", "second"], ["touch", "third"], ["until_canceled"]]
    )
    arguments = [*COMMAND, "send", steps, "--directory", agent.folder]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    send = subprocess.Popen(arguments, env=environment(agent.rig.env), **streams)
    screen = bytearray()

    def shows(words, times=1):
        while screen.count(words) < times:
            screen.extend(os.read(ours, 65536))

    try:
        shows(b"skip; quit)")
        agent.rig.run("answer", agent.asked()["request_id"], "reject")
        shows(b"no longer waits")
        shows(b"skip; quit)", 2)
        os.write(ours, b"y\n")
        shows(b"skip; quit)", 3)
        os.write(ours, b"quit\n")
        shows(b"The turn goes on")
        third = agent.rig.interrupts("asked")[2]["request_id"]
        assert agent.rig.run("answer", third, "once").returncode == 0
        until((agent.folder / "third").exists)
        send.send_signal(signal.SIGINT)
        assert send.wait(timeout=30) == 1
    finally:
        send.kill()
    assert agent.ended() == "canceled"
    assert [(agent.folder / name).exists() for name in ("first", "second")] == [False, True]


def test_a_question_about_a_plan_is_no_plan(agent):
    words = "Which plan should I follow for /api/users?"
    call = {"toolCallId": "ask-1", "title": words, "kind": "other", "rawInput": {"question": words}}
    agent.begin(["request", PERMISSION, {"toolCall": call, "options": OPTIONS}])
    assert agent.asked()["details"]["questions"][0]["question"] == words


def test_a_file_that_appears_before_the_approval_is_asked_about_again(agent):
    agent.begin(["request", PERMISSION, writing(path := agent.folder / "notes.txt")])
    approve_after_a_change(agent.rig, path)
    assert [each["outcome"]["optionId"] for each in until(agent.replies)] == ["a"]
    assert agent.ended() == "completed"
