"""`always` is offered only where its rule works, and the prompt says how far the rule reaches."""

import os

import pytest

from interrupt_bridge.agents.claude_code import asks
from tests.agents.claude_code.hooks import ASK
from tests.support.agents.model import call
from tests.support.waiting import until

IN_PROJECT = [{"type": "addDirectories"}, {"type": "setMode", "mode": "acceptEdits"}]


def suggests(tool):
    return [{"type": "addRules", "rules": [{"toolName": tool}]}]


@pytest.fixture
def rule_for(tmp_path):
    async def rule_for(tool, suggestions, **arguments):
        event = ASK | {"tool_name": tool, "tool_input": arguments, "cwd": str(tmp_path)}
        ask = (await asks.of(event | {"permission_suggestions": suggestions})).ask
        assert ask.replies == (None if ask.always else ["once", "reject"])
        return "".join(ask.always)

    return rule_for


async def test_a_plain_command_gets_a_rule_and_no_other_does(rule_for):
    plain = ["git push", "python3 tool.py", "uv run python -m pytest", 'git commit -m "a; b"']
    shell = ["rm *.o", "a\nb", "a | b", "a > b", "a && b", "a $B", "a ~/b", "a # b", " a", "a `b`"]
    runs_input = [
        *("python3 -", "python3", "/usr/bin/python3.11 -u", "env A=1 bash", "sh -s x", "node"),
        *("bash /dev/stdin", "python -m code", "xargs rm", "ssh host", "sqlite3 a.db", "sudo -i"),
        *("make -f -", "make -f-", "kubectl apply --filename=-", "docker exec -i db top"),
    ]
    for command in [*plain, *shell, *runs_input]:
        rule = await rule_for("Bash", suggests("Bash"), command=command)
        assert rule == (f"Bash({command})" if command in plain else ""), command


async def test_a_command_that_would_ask_again_gets_none(rule_for):
    assert await rule_for("Bash", IN_PROJECT, command="rm -rf build") == "Bash(rm -rf build)"
    for command in ("touch .claude/x", "touch /srv/x", "touch ../x", "cp -t/srv a", "rm -r ."):
        assert not await rule_for("Bash", IN_PROJECT, command=command)
    for suggestions in (None, [], suggests("Read")):
        assert not await rule_for("Bash", suggestions, command="cat /etc/hostname")


async def test_a_path_gets_a_rule_only_if_it_names_one_ordinary_file(rule_for, tmp_path):
    (tmp_path / "src").mkdir()
    for name in ("a b.txt", "[id].ts"):
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("a b.txt")
    os.mkfifo(tmp_path / "pipe")

    async def offered(tool, *names):
        rules = [await rule_for(tool, IN_PROJECT, file_path=f"{tmp_path}/{n}") for n in names]
        return [rule for rule in rules if rule]

    never = "src", "[id].ts", "link", "pipe", "src/../a b.txt", "SRC"
    assert await offered("Read", "a b.txt", "absent", *never) == [f"Read(/{tmp_path}/a b.txt)"]
    protected = ".claude/x", ".git/hooks/x", ".mcp.json"
    assert await offered("Write", "new", *protected, *never) == [f"Edit(/{tmp_path}/new)"]


async def test_a_url_gets_a_rule_only_for_its_own_host(rule_for):
    for host in ("docs.invalid:@*", "a.invalid@b.invalid", "*.invalid", "a.invalid\\@b", "0x7f.1"):
        assert not await rule_for("WebFetch", suggests("WebFetch"), url=f"https://{host}/")
    rule = await rule_for("WebFetch", suggests("WebFetch"), url="https://Docs.invalid:8443/a@b")
    assert rule == "WebFetch(domain:docs.invalid)"


async def test_other_tools(rule_for):
    assert await rule_for("mcp__shop__drop", suggests("mcp__shop__drop")) == "mcp__shop__drop"
    assert not await rule_for("mcp__shop__drop", [])
    assert not await rule_for("ExitPlanMode", IN_PROJECT, plan="1.")


def bash(command):
    return call("Bash", command=command)


@pytest.mark.live
async def test_each_rule_offered_works_in_claude_code_and_no_other_is_offered(start, bridge):
    subject = start(settings={"permissions": {"ask": ["Bash(touch asked)"]}})
    project, outside = subject.directory, subject.directory.parent / "outside"
    outside.mkdir()
    (outside / "file").write_text("text\n")
    (project / "sub").mkdir()

    def write(path):
        return call("Write", file_path=str(path), content="text\n")

    refused = [
        *map(bash, ("python3 -", "echo a | tee t", "echo a > r", "touch .claude/x")),
        *map(bash, (f"touch {outside}/n", f"cat {outside}/file", "touch asked")),
        call("Read", file_path=str(outside)),
        call("WebFetch", url="https://docs.invalid:@*/", prompt="Read it"),
        write(project / ".claude/x"),
    ]
    offered = [
        *map(bash, ("rm -rf build", "git init", "touch 'a b'")),
        call("Read", file_path=str(outside / "file")),
        call("WebFetch", url="https://docs.invalid/", prompt="Read it"),
        *map(write, (project / ".env", outside / "new")),
    ]
    # As the prompt says, the first rule also covers these.
    covered = [bash("cd sub"), bash("echo a | nice rm -rf build")]
    twice = [each for each in offered for _ in "12"]
    subject.say(*([each] for each in (*refused, *twice, *covered)))
    for number in range(len(refused) + len(offered)):
        details, reply = subject.details(number), "reject" if number < len(refused) else "always"
        assert ("replies" in details) == (reply == "reject"), details["display_message"]
        await bridge.answer(
            subject.rig.interrupts("asked")[number]["request_id"], reply, timeout=60
        )
    assert subject.outcome()[0] == ["reject"] * len(refused) + ["always"] * len(offered)
    until(lambda: len(subject.script.results()) == len(refused) + len(twice) + len(covered))
    assert "any directory, with any input" in subject.details(len(refused))["always_means"]
