"""An agent that the bridge serves gets none of its credentials. A person's terminal does."""

import json
import os
import pty
import shlex
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from interrupt_bridge import settings
from interrupt_bridge.agents.kit import children
from interrupt_bridge.errors import SettingError
from interrupt_bridge.local import agent_shells
from tests.agents.acp.support import Editor, scripted
from tests.agents.opencode.server import PASSWORD, OpenCode
from tests.conformance.claude_code import ClaudeCodeSubject
from tests.conformance.codex import CodexSubject
from tests.support.agents.model import Model, bash, call
from tests.support.processes import COMMAND, environment
from tests.support.waiting import until

REFUSAL = "this shell belongs to an agent that the bridge serves"
PROGRAM = """
import asyncio
from interrupt_bridge import Agent, Client
from interrupt_bridge.errors import BridgeError

async def main():
    async with Agent("bot"):
        print("Agent works")
    try:
        Client()
    except BridgeError as error:
        print(error)

asyncio.run(main())
"""


def add_token(state, output):
    """A line for a shell. Its output appears when it has ended."""
    command = shlex.join([*COMMAND, "tokens", "add", "ada", "--state-dir", str(state)])
    return f"{command} >{output}.part 2>&1; mv {output}.part {output}"


def assert_refused(rig, output):
    until(output.exists, timeout=90)
    assert REFUSAL in output.read_text()
    assert output.read_text().count("\n") == 1
    assert rig.run("tokens", "list").stdout == "There are no tokens.\n"


def agent_that_first_runs(line, folder):
    return ["sh", "-c", f"{line}; exec {shlex.join(scripted(folder))}"]


def test_an_acp_agent_gets_no_secret_and_is_refused_even_without_its_variables(
    rig, state, tmp_path
):
    output, seen = tmp_path / "output", tmp_path / "environment"
    line = f"env >{seen}; env -i {add_token(state, output)}"
    secrets = ("OPENCODE_SERVER_PASSWORD", "bridge_gateway_token", "BRIDGE_WEBHOOK_SECRET")
    env = dict.fromkeys(secrets, "s3cret-s3cret") | {"MODEL_KEY": "the-agents-own"}
    rig.start("up", "--acp", shlex.join(agent_that_first_runs(line, tmp_path)), env=env)
    assert_refused(rig, output)
    assert "s3cret" not in seen.read_text()
    assert "the-agents-own" in seen.read_text()


def test_opencode_as_an_acp_agent_gets_a_password_of_its_own(monkeypatch):
    monkeypatch.setenv("OPENCODE_SERVER_PASSWORD", "s3cret")
    with children.guarded(["opencode", "acp"]) as (_, options, _):
        assert options["env"]["OPENCODE_SERVER_PASSWORD"] not in ("", "s3cret")


def test_without_up_an_agent_is_not_given_the_default_redis_either(monkeypatch, tmp_path):
    given = settings.load(settings.RedisSettings, state_dir=tmp_path)
    assert given.redis() == settings.DEFAULT_REDIS_URL
    monkeypatch.setenv(agent_shells.STARTED_BY, str(tmp_path.resolve()))
    with pytest.raises(SettingError, match=REFUSAL):
        given.redis()


@pytest.mark.live
def test_a_proxy_waits_for_up_and_its_agent_is_refused(rig, state, tmp_path):
    rig.start("up").wait_ready().stop()
    agent = agent_that_first_runs(add_token(state, output := tmp_path / "output"), tmp_path)
    with closing(Editor(rig.env, agent, tmp_path)) as editor:
        editor.open(tool_approval="read-only")
        up = rig.start("up").wait_ready()
        assert_refused(rig, output)
        until(lambda: '"connected": true' in rig.run("status", "--json").stdout)
        editor.prompt(json.dumps([["touch", "marker"]]))
        request = until(lambda: up.stdout.partition(" asked ")[2].partition(":")[0])
        assert rig.run("answer", request, "once").returncode == 0
        until((tmp_path / "marker").exists)


@pytest.mark.live
def test_only_the_kinds_of_agent_that_are_served_are_refused(rig, state, tmp_path):
    claude, codex = {"CLAUDECODE": 1}, {"CODEX_THREAD_ID": "t1"}
    up = rig.start("up", "--claude-code").wait_ready()
    for command in ("answer p1 once", "pending", "send hi", "feed -", "gateway", "tokens list"):
        done = rig.run(*command.split(), env=claude)
        assert (done.returncode, REFUSAL in done.stderr) == (2, True), done.stderr
    assert rig.run("pending").returncode == 0
    for unserved in (codex, {"OPENCODE": 1}, {agent_shells.STARTED_BY: tmp_path / "another"}):
        assert rig.run("pending", env=unserved).returncode == 0

    connector = rig.start("codex", "--codex-home", tmp_path, env=claude).wait_ready()
    assert REFUSAL in rig.run("pending", env=codex).stderr
    connector.kill()
    assert rig.run("pending", env=codex).returncode == 0

    program = rig.run(command=[sys.executable, "-c", PROGRAM], env=claude)
    assert program.stdout.startswith(f"Agent works\n{REFUSAL}"), program.stderr
    assert up.ready()


@pytest.mark.live
def test_a_person_in_an_editors_terminal_is_not_taken_for_claude_code(rig, state):
    rig.start("up", "--claude-code").wait_ready()
    ours, terminal = pty.openpty()

    def pending(**marks):
        env = environment(rig.env | {"CLAUDECODE": 1} | marks)
        return subprocess.run([*COMMAND, "pending"], env=env, stdin=terminal).returncode

    with os.fdopen(ours), os.fdopen(terminal):
        assert (pending(), pending(CLAUDE_CODE_CHILD_SESSION=1)) == (0, 2)


@pytest.mark.live
@pytest.mark.parametrize("kind", ["claude-code", "codex"])
def test_the_shell_of_a_real_terminal_agent_is_refused(rig, state, tmp_path, kind):
    up = rig.start("up").wait_ready()
    (project := tmp_path / "project").mkdir()
    line = add_token(state, output := project / "output")
    if kind == "codex":
        why = {"sandbox_permissions": "require_escalated", "justification": "A test"}
        subject, step = CodexSubject(rig, project), call("exec_command", cmd=line, **why)
    else:
        subject, step = ClaudeCodeSubject(rig, project), call("Bash", command=line)
    with closing(subject):
        subject.start()
        subject.say([step], "Done.")
        request = until(lambda: up.stdout.partition(" asked ")[2].partition(":")[0], timeout=60)
        assert rig.run("answer", request, "once").returncode == 0
        assert_refused(rig, output)


@pytest.mark.live
def test_the_shell_of_the_real_opencode_is_refused(rig, state, tmp_path):
    with ExitStack() as stack:
        stack.callback((model := Model()).shutdown)
        opencode = OpenCode(tmp_path / "home", model, permission="allow")
        stack.enter_context(closing(opencode.start()))
        env = {"OPENCODE_SERVER_PASSWORD": PASSWORD}
        rig.start("up", "--opencode", opencode.url, env=env).wait_ready()
        output = opencode.directory / "output"
        opencode.prompt(model.script([bash(add_token(state, output))], "Done."))
        assert_refused(rig, output)
