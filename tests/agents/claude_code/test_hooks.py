"""Installing the hooks, and what they do when the bridge is not well."""

import json
import shutil
import stat

import pytest

from interrupt_bridge import errors
from interrupt_bridge.agents.claude_code import install
from tests.agents.claude_code.hooks import ASK, Hooks, printed
from tests.support.waiting import until

THEIRS = {"model": "é", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "bell"}]}]}}
TELL = ASK | {"hook_event_name": "PreToolUse", "tool_use_id": "1", "padding": "x" * 1_000_000}


@pytest.mark.parametrize(
    "content",
    [
        None,
        b"",
        b'{"hooks": {}}',
        b'{"hooks":{"Stop":[]}}',
        json.dumps(THEIRS, indent="\t").replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(THEIRS, ensure_ascii=False).encode("utf-16"),
    ],
)
def test_installing_twice_changes_nothing_and_removing_restores_the_file(tmp_path, content):
    file, folder = tmp_path / "settings.json", tmp_path / "state/hooks"
    if content is not None:
        file.write_bytes(content)
    assert install.install(file, folder)
    installed = file.read_bytes()
    assert not install.install(file, folder)
    assert file.read_bytes() == installed
    assert install.remove(file, folder)
    assert (file.read_bytes() if file.exists() else None) == content
    assert not install.remove(file, folder)


def test_later_edits_a_link_and_the_mode_are_kept(rig, tmp_path):
    (real := tmp_path / "real.json").write_text(json.dumps(THEIRS))
    real.chmod(0o640)
    (link := tmp_path / "settings.json").symlink_to(real)
    command = "install-claude-code-hooks", "--settings", link, "--state-dir"
    for state in ("old", "new"):
        assert rig.run(*command, tmp_path / state).returncode == 0
    assert len(json.loads(real.read_text())["hooks"]["Stop"]) == 2
    real.write_text(json.dumps(json.loads(real.read_text()) | {"theme": "dark"}))
    assert rig.run(*command, tmp_path / "old", "--remove").returncode == 0
    assert json.loads(link.read_text()) == THEIRS | {"theme": "dark"}
    assert (link.is_symlink(), stat.S_IMODE(real.stat().st_mode)) == (True, 0o640)


@pytest.mark.parametrize("content", [b'{"a": 1,}', b"[]", b'{"hooks": {"Stop": {}}}', b'"\xff"'])
def test_a_file_that_cannot_be_parsed_is_left_alone(tmp_path, content):
    (file := tmp_path / "settings.json").write_bytes(content)
    for change in (install.install, install.remove):
        with pytest.raises(errors.SettingError, match="is left as it is: "):
            change(file, tmp_path / "state")
    assert file.read_bytes() == content


def test_a_hook_is_silent_with_the_bridge_stopped_hung_or_killed(rig, tmp_path):
    hooks = Hooks(rig, tmp_path / ("long" * 30) / "it's here")

    def silent():
        return [printed(hook) for hook in map(hooks.start, (ASK, TELL))] == [None, None]

    assert silent()
    connector = hooks.connector()
    assert stat.S_IMODE((hooks.state[1] / "claude-code").stat().st_mode) == 0o700
    assert "another connector" in rig.run("claude-code", *hooks.state).stderr
    connector.pause()
    assert silent()
    connector.kill()
    assert silent()


def test_a_hook_that_cannot_run_says_so_and_the_connector_repairs_it(rig, hooks):
    message = ASK | {"hook_event_name": "UserPromptSubmit"}
    assert "interrupt_bridge" not in (hooks.config / "settings.json").read_text()
    shutil.rmtree(hooks.state[1])
    assert "install-claude-code-hooks" in printed(hooks.start(message))["systemMessage"]
    assert printed(hooks.start(ASK | {"hook_event_name": "PreToolUse"})) is None
    rig.worker()
    hooks.connector()
    assert printed(hooks.start(message)) is None
    until(lambda: rig.briefs() == ["working"])


def test_a_script_and_an_event_with_no_session_are_not_held_up(hooks):
    hooks.connector()
    assert printed(hooks.start(ASK, CLAUDE_CODE_SESSION_ATTENDED="0")) is None
    assert printed(hooks.start(ASK | {"session_id": None})) is None


@pytest.mark.live
async def test_an_answer_is_unconfirmed_if_the_prompt_cannot_be_seen_waiting(rig, tmp_path):
    rig.worker()
    (hooks := Hooks(rig, tmp_path)).connector()
    hook = hooks.start(ASK)
    request = until(lambda: [line for line in rig.briefs() if " asked " in line])[0].split()[-1]
    async with rig.client() as bridge:
        with pytest.raises(errors.AnswerUnconfirmed):
            await bridge.answer(request, "once", timeout=30)
    assert printed(hook)["hookSpecificOutput"]["decision"] == {"behavior": "allow"}
    assert rig.briefs()[-1] == f"working resolved {request} replied"
