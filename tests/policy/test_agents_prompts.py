"""A policy judges prompts as the connectors really make them."""

from types import SimpleNamespace

import pytest

from interrupt_bridge.agents.acp.permissions import PermissionOffer
from interrupt_bridge.agents.acp.tool_calls import ToolCall
from interrupt_bridge.agents.claude_code import contents
from interrupt_bridge.agents.codex import changes
from interrupt_bridge.agents.kit import overwrites
from interrupt_bridge.agents.opencode import links
from interrupt_bridge.events import builders as build
from interrupt_bridge.events import entries
from interrupt_bridge.lifecycle import details
from interrupt_bridge.policy.entry import Entry
from interrupt_bridge.policy.ruling import rule
from interrupt_contracts.updates import Details
from tests.policy.test_matching import ruling

DOCS = [Entry("docs", "allow", file="docs/*"), Entry("secrets", "reject", file=".env")]


@pytest.fixture
def app(tmp_path):
    (docs := tmp_path / "app/docs").mkdir(parents=True)
    for file in (docs / "plain.md", tmp_path / ".env"):
        file.write_text("A=1\n")
    (docs / "link.md").symlink_to(tmp_path / ".env")
    return docs.parent


def judged(policy, ask, directory):
    event = entries.decode("1-0", {b"event": build.asked("p", "s", ask).json.encode()})
    shown = details.of_ask(event.properties, [SimpleNamespace(directory=str(directory), title="")])
    return rule(policy, "laptop", event.type.partition(".")[0], Details.model_validate(shown))


async def acp(directory, *more_options, agent="", **said):
    (call := ToolCall()).merge(said)
    kinds = [("allow_once", "Yes"), ("reject_once", "No"), *more_options]
    options = [{"optionId": name, "kind": kind, "name": name} for kind, name in kinds]
    offer = PermissionOffer({"options": options}, call, str(directory), agent)
    if offer.needs_disk:
        await offer.read_disk()
    return offer.ask


async def codex_move(app, path):
    effect = await changes._of_update(path, f"{app}/docs/new.md", "")
    return build.Permission("edit", files=[effect.file])


ASKS = {
    "read": lambda app, path: acp(app, kind="read", rawInput={"file_path": path}),
    "read by place": lambda app, path: acp(
        app, kind="read", rawInput={"limit": 9}, locations=[{"path": path}]
    ),
    "read by Qwen": lambda app, path: acp(app, kind="read", rawInput={"absolute_path": path}),
    "move": lambda app, path: acp(app, kind="move", rawInput={"from": path, "to": "docs/new.md"}),
    "move by Codex": codex_move,
    "edit by Claude Code": lambda app, path: contents.permission(
        {
            "tool_name": "Edit",
            "cwd": str(app),
            "tool_input": {"file_path": path, "old_string": "1", "new_string": "2"},
        }
    ),
    "read by Claude Code": lambda app, path: contents.permission(
        {"tool_name": "Read", "cwd": str(app), "tool_input": {"file_path": path}}
    ),
}


@pytest.mark.parametrize("name", ASKS)
async def test_a_file_is_judged_by_where_its_path_leads(app, name):
    paths = f"{app}/docs/plain.md", f"{app}/docs/link.md", f"{app.parent}/.env"
    rulings = [judged(DOCS, await ASKS[name](app, path), app) for path in paths]
    assert [each.then for each in rulings] == ["allow", "reject", "reject"]


@pytest.mark.parametrize("name", ASKS)
async def test_a_file_is_not_allowed_if_the_disk_does_not_answer(app, name, monkeypatch):
    path = f"{app}/docs/plain.md"
    assert judged(DOCS, await ASKS[name](app, path), app).then == "allow"
    monkeypatch.setattr(overwrites, "DISK_SECONDS", 0)
    assert judged(DOCS, await ASKS[name](app, path), app).then is None


async def test_a_search_by_claude_code_is_stopped_by_where_its_path_leads(app):
    for name, then in (("plain.md", None), ("link.md", "reject")):
        event = {"tool_name": "Grep", "cwd": str(app), "tool_input": {"path": f"docs/{name}"}}
        assert judged(DOCS, await contents.permission(event), app).then == then


@pytest.mark.parametrize("tool", ["read", "edit"])
@pytest.mark.parametrize(
    ("name", "then"), [("plain.md", "allow"), ("link.md", "reject"), ("on-another-disk.md", None)]
)
async def test_opencodes_file_is_allowed_only_if_it_is_seen_to_be_no_link(app, tool, name, then):
    path = f"{app}/docs/{name}"
    files = [{"path": path, "change": "edit"}] * (tool == "edit")
    read = {"filePath": path} if tool == "read" else {}
    arguments = read | await links.note(files, read, [path], str(app))
    found = ruling(DOCS, permission=tool, files=files, input=arguments, directory=str(app))
    assert found.then == then


@pytest.mark.parametrize(
    ("entry", "is_barred"),
    [
        ({"command": "rm -rf*"}, True),
        ({"command": "rm *", "permission": "Bash"}, True),
        ({"permission": "Bash"}, True),
        ({"permission": "Write"}, True),
        ({"permission": "Write", "file": ".env"}, True),
        ({"command": "git push*"}, False),
        ({"permission": "WebFetch"}, False),
        ({"permission": "Read", "file": ".env"}, False),
    ],
)
async def test_always_for_an_edit_is_judged_by_all_that_it_frees(app, entry, is_barred):
    edit = {"file_path": "docs/plain.md", "old_string": "A=1", "new_string": "A=2"}
    lasting = "allow_always", "Yes, allow all edits during this session"
    ask = await acp(app, lasting, agent="claude", kind="edit", rawInput=edit)
    found = judged([Entry("x", "reject", **entry)], ask, app)
    assert (bool(found.refusal("always", "ada", None)), found.then) == (is_barred, None)


@pytest.mark.parametrize("entry", [{"command": "make deploy"}, {"permission": "execute"}])
@pytest.mark.parametrize("said", [{}, {"rawInput": {"command": ["make", "deploy"]}}])
async def test_a_permission_that_is_shown_as_a_choice_is_stopped_too(app, entry, said):
    more = ("allow_once", "Yes, in the sandbox"), ("allow_always", "Always")
    ask = await acp(app, *more, kind="execute", title="make deploy", **said)
    assert [option.label for option in ask.questions[0].options] == ["Yes", "Yes, in the sandbox"]
    assert judged([Entry("x", "reject", **entry)], ask, app).then == "reject"
    assert judged([Entry("x", "reject", command="rm *")], ask, app).then is None
