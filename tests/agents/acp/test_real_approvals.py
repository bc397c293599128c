"""What a prompt says, against what the real agent then does unasked."""

import json
import re

import pytest

from tests.support.agents import real
from tests.support.agents.model import call
from tests.support.waiting import until

pytestmark = pytest.mark.live


def patch(body):
    return call("exec_command", cmd=f"apply_patch <<'E'\n*** Begin Patch\n{body}\n*** End Patch\nE")


EDITORS = {
    real.Gemini: ("read_file", "write_file", "autoEdit"),
    real.Qwen: ("read_file", "write_file", "auto-edit"),
    real.Claude: ("Read", "Write", "acceptEdits"),
}


@pytest.mark.parametrize("agent", EDITORS)
def test_an_overwrite_is_told_and_its_always_is_a_mode_until_the_next_message(talk, agent):
    read, write, mode = EDITORS[agent]
    a, d, e = (str(talk.work / name) for name in "ade")
    talk.start(agent)
    steps = [call(write, file_path=path, content="new\n") for path in (a, d)]
    removal = [call("Bash", command="rm b")] if agent is real.Claude else []
    talk.say(call(read, file_path=a), *steps, *removal)
    shown = talk.answer("always")
    assert ("500 lines" in shown["files"][0]["note"], "secret" in str(shown)) == (True, False)
    assert f"mode {mode}: every later write" in shown["always_means"]
    talk.ends_unasked()
    assert talk.files() == ("acd" if "`rm`" in shown["always_means"] else "abcd")
    until(lambda: f"mode={mode}" in talk.rig.run("status").stdout, timeout=60)

    talk.say(call(write, file_path=e, content="new\n"))
    assert talk.answer("reject")["files"] == [{"path": e, "change": "add"}]
    until(lambda: "mode=default" in talk.rig.run("status").stdout, timeout=60)


def test_geminis_always_covers_every_use_of_the_program_and_its_plan_is_shown(talk):
    talk.start(real.Gemini)
    talk.say(*(call("run_shell_command", command=each) for each in ("rm a", "rm -rf b")))
    assert "any `rm` runs" in talk.answer("always")["always_means"]
    talk.ends_unasked()
    assert talk.files() == "c"

    def write_plan(request):
        folder = re.findall(rf"{talk.home}[\w/.-]*?/plans", json.dumps(request))[-1]
        return [call("write_file", file_path=f"{folder}/plan.md", content="# Drop it\n")]

    leave = call("exit_plan_mode", plan_filename="plan.md")
    talk.say(call("run_shell_command", command="rm c"), call("enter_plan_mode"), write_plan, leave)
    talk.answer("once")
    assert talk.answer("once")["input"]["plan"] == "# Drop it\n"
    talk.ends_unasked()
    assert talk.files() == ""


def test_codex_tells_what_an_add_and_a_move_replace_and_how_far_always_goes(talk):
    talk.start(real.Codex)
    move = patch("*** Update File: b\n*** Move to: c\n@@\n-secret\n+moved")
    replace, delete = patch("*** Add File: a\n+new"), patch("*** Delete File: a")
    talk.say(replace, delete, move, real.Codex.touch("x"), real.Codex.touch("x y"))
    shown = talk.answer("always")
    assert "500 lines" in shown["files"][0]["note"]
    assert "or deleted" in shown["always_means"]
    (file,) = talk.answer("once")["files"]
    assert (file["change"], "500 lines" in file["note"]) == ("move", True)
    assert "every later session" in talk.answer("always")["always_means"]
    talk.ends_unasked()
    assert talk.files() == "cxy"
    assert '"touch", "x"' in (talk.home / "codex/rules/default.rules").read_text()


def test_reasonixs_always_covers_every_file_for_the_session(talk):
    talk.start(real.Reasonix)
    talk.say(real.Reasonix.touch("x"), real.Reasonix.touch("y"))
    assert "every later write" in talk.answer("always")["always_means"]
    talk.ends_unasked()
    talk.say(real.Reasonix.touch("z"))
    talk.ends_unasked()
    assert talk.files() == "abcxyz"


def test_copilots_always_covers_every_file_for_the_session(talk):
    talk.start(real.Copilot)
    d, e, f = (call("create", path=str(talk.work / name), file_text="new\n") for name in "def")
    talk.say(d, e)
    assert "every later write" in talk.answer("always")["always_means"]
    talk.ends_unasked()
    talk.say(f)
    talk.ends_unasked()
    assert talk.files() == "abcdef"


def test_qwens_always_saves_a_rule_for_the_project_that_covers_redirections(talk):
    talk.start(real.Qwen)
    talk.say(*(call("run_shell_command", command=c) for c in ("rm a", "rm -rf b", "rm -f x > c")))
    assert "covers redirections" in talk.answer("always")["always_means"]
    talk.ends_unasked()
    assert (talk.files(), (talk.work / "c").read_text()) == ("c", "")
    assert "rm *" in (talk.work / ".qwen/settings.json").read_text()
    assert "rm *" not in (talk.home / ".qwen/settings.json").read_text()
