"""Whatever keeps prompts from the bridge is named, with its remedy."""

import json
import os
import time

import pytest

from interrupt_bridge.agents.claude_code import checks, install
from tests.agents.claude_code.hooks import tell
from tests.support.waiting import until

OLD = "python -I -S /lib/runtimes/claude_code/hook.py /state 2>/dev/null || true # interrupt-bridge"


def edit(file, **settings):
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))


def failures(hooks):
    findings = checks.end_to_end(hooks.state[1] / "claude-code", [hooks.config / "settings.json"])
    return [f"{each.text}. {each.remedy}" for each in findings if not each.ok]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: install.install(file, file.parent / "other/hooks"), "/other, not "),
        (lambda file: edit(file, disableAllHooks=True), '"disableAllHooks". Remove'),
        (
            lambda file: edit(file, hooks={"Stop": [{"hooks": [{"command": OLD}]}]}),
            "earlier release",
        ),
        (lambda file: edit(file, hooks={}), "none of our hooks. Run `interrupt-bridge install-"),
        (lambda file: file.write_text("{,}"), "line 1, column 2"),
    ],
    ids=["state-dir", "disabled", "stale", "absent", "broken"],
)
def test_what_is_wrong_with_the_settings_is_named(tmp_path, spoil, cause):
    file, folder = tmp_path / "settings.json", tmp_path / "state/hooks"
    install.install(file, folder)
    assert checks.of_hooks(folder, file) == []
    spoil(file)
    (finding,) = checks.of_hooks(folder, file)
    assert cause in f"{finding.text}. {finding.remedy}"


def test_the_installer_status_and_the_check_name_hooks_that_are_turned_off(rig, hooks):
    assert "no connector answers" in failures(hooks)[0]
    hooks.connector()
    assert failures(hooks) == []
    assert "hooks" not in rig.run("status").stdout
    edit(file := hooks.config / "settings.json", disableAllHooks=True)
    assert "disableAllHooks" in failures(hooks)[0]
    said = rig.run("install-claude-code-hooks", "--settings", file, *hooks.state).stdout
    assert ("disableAllHooks" in said, "starts in auto mode" in said) == (True, True)
    until(lambda: "disableAllHooks" in rig.run("status").stdout)


def test_a_terminal_in_auto_mode_is_named_for_as_long_as_it_is(rig, hooks):
    hooks.connector()
    hooks.set_status(os.getpid(), "busy", time.time(), sessionId="s", entrypoint="cli", cwd="/shop")
    tell(hooks, "UserPromptSubmit", os.getpid(), permission_mode="auto")
    until(lambda: "/shop is in auto mode" in rig.run("status").stdout)
    assert "--permission-mode manual" in failures(hooks)[0]
    tell(hooks, "PreToolUse", os.getpid(), permission_mode="default")
    assert failures(hooks) == []


def test_a_project_that_turns_hooks_off_is_named(tmp_path):
    (tmp_path / ".claude").mkdir()
    assert "runs none of our hooks" in checks.of_terminal(str(tmp_path), None)[0].text
    (tmp_path / ".claude/settings.json").write_text('{"disableAllHooks": true}')
    assert "settings.json turns all hooks off" in checks.of_terminal(str(tmp_path), None)[0].text
    (tmp_path / ".claude/settings.local.json").write_text('{"disableAllHooks": false}')
    assert checks.of_project(str(tmp_path)) == []
