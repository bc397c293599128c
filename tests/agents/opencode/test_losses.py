"""What OpenCode's changes to a file would lose, and which of its old lines are published."""

import subprocess

import pytest

from interrupt_bridge import errors
from tests.support.agents.model import call
from tests.support.waiting import until

OLD = "secret\n" * 499 + "hello\n"
CHANGE = {"oldString": "hello", "newString": "fresh"}
GPT = {"providerID": "test", "modelID": "gpt-test"}


def patch(body):
    return call("apply_patch", patchText=f"*** Begin Patch\n{body}\n*** End Patch")


CALLS = {
    "write": call("write", filePath="notes", content="fresh\n"),
    "edit": call("edit", filePath="notes", **CHANGE),
    "patch": patch("*** Update File: notes\n@@\n-hello\n+fresh"),
    "move": patch("*** Update File: notes\n*** Move to: other\n@@\n-hello\n+fresh"),
    "delete": patch("*** Delete File: notes"),
}


def begin(live, name):
    """Only some models are given `apply_patch`, in place of the other two tools."""
    live.begin([CALLS[name]], **({} if name in ("write", "edit") else {"model": GPT}))


@pytest.fixture
def notes(live):
    (file := live.directory / "notes").write_text(OLD)
    return file


@pytest.mark.parametrize("name", CALLS)
def test_old_lines_are_published_only_of_a_file_that_git_tracks(live, notes, name):
    begin(live, name)
    details = (asked := live.asked())["details"]
    assert "shown only where git" in details["files"][0]["note"]
    assert ("500" in details["files"][0]["note"]) == (name in ("write", "delete"))
    assert ("+fresh" in details["diff"]) == (name != "delete")
    assert "secret" not in str(live.rig.log())
    assert live.rig.run("answer", asked["request_id"], "reject").returncode == 0
    subprocess.run("git init -q && git add notes", shell=True, cwd=notes.parent, check=True)
    begin(live, name)
    assert "secret" in live.asked(2)["details"]["diff"]


@pytest.mark.parametrize("name", ["write", "delete"])
@pytest.mark.usefixtures("notes")
def test_nor_are_they_published_if_the_call_cannot_be_found(live, name):
    live.proxy.refuse = b"/message/msg_"
    begin(live, name)
    details = live.asked()["details"]
    assert (details["input_unknown"], "500" in details["files"][0]["note"]) == (True, True)
    assert "secret" not in str(live.rig.log())


@pytest.mark.parametrize(
    ("shown", "how"), [("", "v1"), ("", "v2"), ("", "restart"), ("draft", "v1")]
)
async def test_an_approval_replaces_no_more_than_was_shown(live, bridge, shown, how):
    notes = live.directory / "notes.txt"
    if shown:
        notes.write_text(shown)
    if how == "v2":
        live.begin_v2([call("write", path="notes.txt", content="new")])
    else:
        live.begin([call("write", filePath="notes.txt", content="new")])
    request = live.asked()["request_id"]
    notes.write_text("a day's\nwork")
    if how == "restart":
        live.connector.stop()
        live.start_connector()
    with pytest.raises(errors.AnswerUnconfirmed):
        await bridge.answer(request, "once", timeout=0)
    until(lambda: "would now replace" in live.rig.run("status").stdout)
    with pytest.raises(errors.AnswerUnconfirmed, match=r"has not delivered it.*would now replace"):
        await bridge.answer(request, "once", timeout=1)
    assert notes.read_text() == "a day's\nwork"
    notes.write_text(shown)
    until(lambda: notes.read_text() == "new")


@pytest.mark.parametrize("name", CALLS)
async def test_an_approval_undoes_nothing_that_was_written_meanwhile(live, bridge, notes, name):
    begin(live, name)
    request = live.asked()["request_id"]
    notes.write_text(work := OLD.replace("secret", "my work", 1))
    with pytest.raises(errors.AnswerUnconfirmed):
        await bridge.answer(request, "once", timeout=0)
    until(lambda: "would now replace later changes" in live.rig.run("status").stdout)
    assert notes.read_text() == work
    notes.write_text(OLD)
    assert live.story()[-1] == "completed"
    assert not notes.exists() or notes.read_text().endswith("fresh\n")


async def test_a_connector_that_was_away_sees_such_a_change_too(live, bridge, notes):
    (other := notes.with_name("other")).write_text("hello\n")
    begin(live, "edit")
    changed = live.asked()["request_id"]
    live.begin([call("edit", filePath="other", **CHANGE)])
    untouched = live.asked(2)["request_id"]
    live.connector.stop()
    notes.write_text(work := OLD + "my work\n")
    live.start_connector()
    with pytest.raises(errors.AnswerUnconfirmed):
        await bridge.answer(changed, "once", timeout=0)
    until(lambda: "would now replace later changes" in live.rig.run("status").stdout)
    await bridge.answer(untouched, "once")
    until(lambda: other.read_text() == "fresh\n")
    assert notes.read_text() == work


async def test_a_v2_edit_is_made_to_the_file_as_it_is_then(live, bridge, notes):
    live.begin_v2([call("edit", path="notes", **CHANGE)])
    request = live.asked()["request_id"]
    notes.write_text(OLD + "my work\n")
    await bridge.answer(request, "once")
    until(lambda: notes.read_text().endswith("fresh\nmy work\n"))


async def test_two_edits_of_one_file_in_one_step_can_both_be_approved(live, bridge, notes):
    notes.write_text("one\ntwo\n")
    live.begin(
        [call("edit", filePath="notes", oldString=w, newString=w.upper()) for w in ("one", "two")]
    )
    for count in (1, 2):
        await bridge.answer(live.asked(count)["request_id"], "once")
    until(lambda: notes.read_text() == "ONE\nTWO\n")
