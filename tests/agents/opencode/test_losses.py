"""What OpenCode's changes to a file would lose, and which of its old lines are published."""

import subprocess
from secrets import token_hex

import pytest

from interrupt_bridge import errors
from tests.agents.opencode.live import Live
from tests.link.support import Machine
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


def begin(live, name, times=1):
    """Only some models are given `apply_patch`, in place of the other two tools."""
    live.begin(*[[CALLS[name]]] * times, **({} if name in ("write", "edit") else {"model": GPT}))


async def check_withdrawn(live, bridge, request, told):
    with pytest.raises(errors.RequestExpired, match="changed"):
        await bridge.answer(request, "once", timeout=60)
    until(lambda: told in str(live.latest.results()), timeout=60)
    assert (live.rig.history()[0]["reason"], live.rig.history()[0]["delivery"]) == ("changed", None)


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
    # A v2 write passes no rejection's message on.
    await check_withdrawn(live, bridge, request, "Unable to write" if how == "v2" else "file again")
    assert notes.read_text() == "a day's\nwork"


@pytest.mark.parametrize("name", CALLS)
async def test_an_approval_undoes_nothing_that_was_written_meanwhile(live, bridge, notes, name):
    begin(live, name, times=2)
    request = live.asked()["request_id"]
    notes.write_text(work := OLD.replace("secret", "my work", 1))
    await check_withdrawn(live, bridge, request, "read the file again")
    again = live.asked(2)["request_id"]
    assert notes.read_text() == work
    await bridge.answer(again, "once", timeout=60)
    assert live.story()[-1] == "completed"
    assert not notes.exists() or notes.read_text().endswith("fresh\n")


async def test_nor_does_one_over_a_link(rig, opencode, bridge):
    with Live(Machine(rig), opencode, opencode.workspace(token_hex(4))) as live:
        (notes := live.directory / "notes").write_text("hello\n")
        begin(live, "edit", times=2)
        request = live.asked()["request_id"]
        notes.write_text("hello\nmy work\n")
        await check_withdrawn(live, bridge, request, "read the file again")
        await bridge.answer(live.asked(2)["request_id"], "once", timeout=60)
        until(lambda: notes.read_text() == "fresh\nmy work\n")


async def test_a_connector_that_was_away_sees_such_a_change_too(live, bridge, notes):
    (other := notes.with_name("other")).write_text("hello\n")
    begin(live, "edit")
    changed = live.asked()["request_id"]
    live.begin([call("edit", filePath="other", **CHANGE)])
    untouched = live.asked(2)["request_id"]
    live.connector.stop()
    notes.write_text(work := OLD + "my work\n")
    live.start_connector()
    with pytest.raises(errors.RequestExpired, match="changed"):
        await bridge.answer(changed, "once", timeout=60)
    await bridge.answer(untouched, "once", timeout=60)
    until(lambda: other.read_text() == "fresh\n")
    assert notes.read_text() == work


async def test_a_v2_edit_is_made_to_the_file_as_it_is_then(live, bridge, notes):
    live.begin_v2([call("edit", path="notes", **CHANGE)])
    request = live.asked()["request_id"]
    notes.write_text(OLD + "my work\n")
    await bridge.answer(request, "once", timeout=60)
    until(lambda: notes.read_text().endswith("fresh\nmy work\n"))


async def test_two_edits_of_one_file_in_one_step_can_both_be_approved(live, bridge, notes):
    notes.write_text("one\ntwo\n")
    live.begin(
        [call("edit", filePath="notes", oldString=w, newString=w.upper()) for w in ("one", "two")]
    )
    for count in (1, 2):
        await bridge.answer(live.asked(count)["request_id"], "once", timeout=60)
    until(lambda: notes.read_text() == "ONE\nTWO\n")
