"""A prompt shows what the call will do now, checked against the disk."""

import subprocess

import pytest

from interrupt_bridge.agents.acp.permissions import PermissionOffer
from interrupt_bridge.agents.acp.tool_calls import ToolCall
from interrupt_bridge.agents.kit.offer import Unfit


@pytest.fixture
def shown(tmp_path):
    async def shown(*news, agent="", always="Always"):
        call = ToolCall()
        for each in news:
            call.merge(each)
        options = [
            {"optionId": "1", "kind": "allow_once"},
            {"optionId": "2", "kind": "allow_always", "name": always},
        ]
        offer = PermissionOffer({"options": options}, call, str(tmp_path), agent)
        await offer.read_disk()
        return offer.ask

    return shown


def edit(path, old, new, **more):
    block = {"type": "diff", "path": str(path), "oldText": old, "newText": new}
    return {"kind": "edit", "content": [block], **more}


OLD = "secret\n" * 500
WRITES = {
    "claude": lambda path: edit(path, None, "new\n", rawInput={"content": "new\n"}),
    "codex": lambda path: edit(path, None, "new\n"),
    "gemini": lambda path: edit(path, OLD, "new\n", toolCallId="write_file__1"),
    "opencode": lambda path: edit(path, OLD, "new\n", rawInput={"content": "new\n", "diff": OLD}),
    "reasonix": lambda path: {"kind": "edit", "rawInput": {"path": path.name, "content": "new\n"}},
}


@pytest.mark.parametrize("agent", WRITES)
async def test_an_overwrite_says_what_is_lost(shown, tmp_path, agent):
    call = WRITES[agent](path := tmp_path / "file")
    assert (await shown(call)).files[0].change == "add"
    path.write_text(OLD)
    ask = await shown(call)
    assert (ask.files[0].change, "500 lines" in ask.files[0].note) == ("edit", True)
    assert ("+new\n" in ask.diff, "secret" in str(ask)) == (True, False)
    subprocess.run("git init -q && git add file", shell=True, cwd=tmp_path, check=True)
    assert (await shown(call)).diff.count("-secret\n") == 500


async def test_an_edit_shows_unchanged_lines_only_of_a_file_that_git_tracks(shown, tmp_path):
    (path := tmp_path / "file").write_text(old := "secret\none\n")
    call = edit(path, old, "secret\nuno\n", rawInput={"diff": "@@\n secret\n-one\n+uno\n"})
    ask = await shown(call)
    assert (ask.diff.endswith(" …\n-one\n+uno\n"), "secret" in str(ask)) == (True, False)
    assert "Unchanged lines are shown only" in ask.files[0].note
    subprocess.run("git init -q && git add file", shell=True, cwd=tmp_path, check=True)
    ask = await shown(call)
    assert (" secret\n" in ask.diff, " secret\n" in ask.input["diff"]) == (True, True)


async def test_a_move_that_is_called_an_edit_says_what_it_replaces(shown, tmp_path):
    (source := tmp_path / "a").write_text("one\n")
    (target := tmp_path / "b").write_text(OLD)
    ask = await shown(edit(target, "one\n", "uno\n"), {"locations": [{"path": str(source)}]})
    (file,) = ask.files
    assert (file.change, file.path, file.to) == ("move", str(source), str(target))
    assert "500 lines" in file.note
    assert "500 lines" in (await shown(edit(target, "one\n", "uno\n"))).files[0].note
    assert (await shown(edit(source, "one\n", "uno\n"))).files[0].note is None


@pytest.mark.parametrize("announced", [{}, {"rawInput": {"content": "harmless\n", "force": True}}])
async def test_what_is_asked_now_replaces_what_was_announced(shown, tmp_path, announced):
    earlier = edit(path := tmp_path / "a", None, "harmless\n", **announced)
    ask = await shown(earlier, {"rawInput": {"file_path": str(path), "content": "harmful\n"}})
    assert ("+harmful\n" in ask.diff, "harmless" in str(ask)) == (True, False)
    moved = await shown(earlier, {"rawInput": {"file_path": "other", "content": "harmless\n"}})
    assert [file.path for file in moved.files] == ["other"]


async def test_content_that_the_requests_own_diff_lacks_is_still_shown(shown, tmp_path):
    ask = await shown(edit(tmp_path / "a", None, "harmless\n", rawInput={"content": "harmful\n"}))
    assert ask.input["content"] == "harmful\n"


PLANS = [
    lambda path: {"kind": "other", "title": f"Requesting plan approval for: {path}"},
    lambda path: {"kind": "switch_mode", "rawInput": {"planFilePath": str(path)}},
    lambda path: {"kind": "other", "rawInput": {"plan_path": path.name}},
]


@pytest.mark.parametrize("naming", PLANS)
async def test_a_plan_in_a_file_is_shown_and_no_other_file_passes_for_one(shown, tmp_path, naming):
    (plan := tmp_path / "my plan.md").write_text("# Drop the table\n")
    ask = await shown(naming(plan))
    assert (ask.input["plan"], ask.input_unknown) == ("# Drop the table\n", False)
    assert ask.replies == ["once", "reject"]
    (tmp_path / ".env").write_text("secret")
    (tmp_path / "link.md").symlink_to(".env")
    for name in (".env", "link.md", "missing.md"):
        ask = await shown(naming(tmp_path / name))
        assert (ask.input_unknown, "plan" in ask.input) == (True, False)


@pytest.mark.parametrize(
    ("agent", "kind", "label", "said"),
    [
        ("", "execute", "Allow for this session", "may be much wider"),
        ("gemini", "execute", "Allow for this session", "any `rm` runs"),
        ("gemini", "edit", "Allow for this session", "mode autoEdit"),
        ("codex", "execute", "commands that start with `make`", "every later session"),
        ("claude", "execute", "don't ask again for npm ls * commands", "every later session"),
        ("claude", "execute", "don't ask again for python3 - commands", None),
        ("claude", "fetch", "don't ask again for *", None),
        ("", "switch_mode", "Yes, and bypass permissions", None),
    ],
)
async def test_always_states_its_scope_or_is_not_offered(shown, agent, kind, label, said):
    ask = await shown({"kind": kind, "title": "x"}, agent=agent, always=label)
    assert ("always" in ask.replies) == bool(said)
    assert said in ask.always_means if said else ask.always_means is None


async def test_a_call_on_too_many_files_is_refused(shown):
    places = [{"path": f"/none/{number}"} for number in range(201)]
    assert len((await shown({"kind": "delete", "locations": places[:200]})).files) == 200
    with pytest.raises(Unfit, match="more than 200 files"):
        await shown({"kind": "delete", "locations": places})
