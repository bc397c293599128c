"""A prompt shows what its call would lose or carry out, and no secret from the disk."""

import json
import os
import subprocess

import pytest

from interrupt_bridge.agents.claude_code import asks, session_files
from interrupt_bridge.agents.claude_code.transcript import Transcript
from interrupt_bridge.agents.kit import diffs
from interrupt_bridge.agents.kit.held import Decision
from interrupt_bridge.agents.kit.offer import Unfit
from tests.agents.claude_code.hooks import ASK


@pytest.fixture
def asking(tmp_path):
    def asking(tool, **arguments):
        return asks.of(ASK | {"tool_name": tool, "tool_input": arguments, "cwd": str(tmp_path)})

    return asking


def track(file):
    for command in (["init"], ["add", file.name]):
        subprocess.run(["git", *command], cwd=file.parent, check=True, capture_output=True)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("Write", {"content": "new\n"}), ("Edit", {"old_string": "", "new_string": "new\n"})],
)
async def test_old_lines_are_shown_only_once_git_tracks_the_file(asking, tmp_path, tool, arguments):
    (file := tmp_path / ".env").write_text("KEY=hunter2\nB=2\n")
    ask = (await asking(tool, file_path=str(file), **arguments)).ask
    assert "hunter2" not in repr(ask)
    assert (ask.files[0].change, "2 lines" in ask.files[0].note) == ("edit", True)
    track(file)
    assert "-KEY=hunter2\n" in (await asking(tool, file_path=str(file), **arguments)).ask.diff


@pytest.mark.parametrize(
    ("tool", "argument"),
    [("Write", "file_path"), ("Edit", "file_path"), ("NotebookEdit", "notebook_path")],
)
async def test_an_edit_is_summed_up_by_its_file(asking, tool, argument):
    assert (await asking(tool, **{argument: "notes.txt"})).ask.patterns == ["notes.txt"]


async def test_an_edit_of_every_place_says_how_many(asking, tmp_path):
    (tmp_path / "a").write_text("x x\nx\n")
    edit = await asking("Edit", file_path="a", old_string="x", new_string="y", replace_all=True)
    assert "each of its 3 places" in edit.ask.files[0].note


async def test_a_notebook_edit_says_what_its_cell_held(asking, tmp_path):
    cells = [{"id": "one", "source": "first"}, {"id": "two", "source": ["secret\n", "more"]}]
    (file := tmp_path / "a.ipynb").write_text(json.dumps({"cells": cells}))

    async def edit(**arguments):
        return (await asking("NotebookEdit", notebook_path=str(file), **arguments)).ask

    ask = await edit(cell_id="cell-1", new_source="new")
    assert (ask.diff, ask.files[0].note) == (None, "Replaces a cell of 2 lines, and its outputs.")
    assert (await edit(cell_id="two", edit_mode="insert")).files[0].note is None
    track(file)
    assert "-secret\n" in (await edit(cell_id="two", edit_mode="delete")).diff


async def test_a_read_through_a_link_says_where_it_leads(asking, tmp_path):
    (tmp_path / "notes").symlink_to("key")
    ask = (await asking("Read", file_path=str(tmp_path / "notes"))).ask
    assert ask.input["real_path"] == str(tmp_path / "key")


@pytest.mark.parametrize(
    ("tool", "argument", "name", "shown_as"),
    [
        ("ExitPlanMode", "planFilePath", "a.md", "plan"),
        ("Workflow", "scriptPath", "a.js", "script"),
    ],
)
async def test_a_plan_in_a_file_is_shown_and_no_other_file_is(
    asking, tmp_path, tool, argument, name, shown_as
):
    (tmp_path / name).write_text("Step one")
    (tmp_path / ".env").write_text("hunter2")
    (tmp_path / f"link-{name}").symlink_to(".env")
    shown = await asking(tool, **{argument: str(tmp_path / name)})
    assert (shown.ask.input[shown_as], shown.ask.input_unknown) == ("Step one", False)
    if tool == "ExitPlanMode":
        assert shown.result(Decision("once"))["decision"]["updatedInput"]["plan"] == "Step one"
    for other in (".env", f"link-{name}", f"absent-{name}"):
        ask = (await asking(tool, **{argument: str(tmp_path / other)})).ask
        assert (ask.input_unknown, "hunter2" in repr(ask)) == (True, False)


async def test_too_many_questions_or_fields_are_left_to_the_terminal(asking):
    def form(count):
        fields = {str(number): {"type": "string"} for number in range(count)}
        return asks.of(
            {"hook_event_name": "Elicitation", "requested_schema": {"properties": fields}}
        )

    for make in (form, lambda count: asking("AskUserQuestion", questions=[{}] * count)):
        assert len((await make(100)).ask.questions) == 100
        with pytest.raises(Unfit, match="more than 100"):
            await make(101)


def test_a_diff_of_very_many_lines_has_them_all():
    diff = diffs.unified("a", "old", "x\n" * 200_000)
    assert diff == "--- a\n+++ a\n@@ -1,1 +1,200000 @@\n-old\n" + "+x\n" * 200_000


@pytest.mark.parametrize(
    "content",
    [None, "[" * 100_000, '{"status": "busy", "statusUpdatedAt": 1%s}' % ("0" * 400)],
    ids=["pipe", "nested", "overflow"],
)
def test_an_odd_status_file_tells_nothing(tmp_path, content):
    (file := tmp_path / "sessions/1.json").parent.mkdir()
    os.mkfifo(file) if content is None else file.write_text(content)
    assert session_files.status(tmp_path, 1) is None
    file.unlink()
    file.write_text('{"status": "busy"}')
    assert session_files.status(tmp_path, 1).word == "busy"


def test_a_denial_is_found_after_a_line_of_any_length_and_a_pipe_is_not_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert Transcript({"transcript_path": str(tmp_path / "pipe")}).denial("call") is None
    transcript = Transcript({"transcript_path": str(file := tmp_path / "record")})
    file.touch()
    os.truncate(file, 10**10)
    message = {"content": [{"tool_use_id": "call", "content": "No"}]}
    with file.open("a") as lines:
        print("", json.dumps({"toolDenialKind": "user", "message": message}), sep="\n", file=lines)
    assert transcript.denial("call") == "No"


async def test_a_prompt_has_the_directory_of_its_own_hook(asking, tmp_path):
    assert (await asking("Bash", command="git reset --hard")).ask.directory == str(tmp_path)


async def test_a_path_too_long_to_follow_publishes_nothing(asking, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / ".env").write_text("secret")
    (tmp_path / "link.js").symlink_to(".env")
    (tmp_path / "plain.js").write_text("run()")
    long = "docs/../" * 520 + "link.js"
    assert (await asking("Workflow", scriptPath="plain.js")).ask.input["script"] == "run()"
    assert "script" not in (await asking("Workflow", scriptPath=long)).ask.input
    assert (await asking("Read", file_path=long)).ask.input["links_unchecked"]
