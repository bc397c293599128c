"""Every kind of permission in OpenCode: all that will happen can be read from the prompt."""

import sys
from pathlib import Path
from unittest.mock import ANY

import pytest

from interrupt_bridge import errors
from tests.support.agents.model import bash, call, delegate
from tests.support.waiting import until

SHOP = {
    "shop": {"type": "local", "command": [sys.executable, str(Path(__file__).with_name("shop.py"))]}
}
PATCH = (
    "*** Begin Patch\n*** Add File: new.py\n+fresh\n*** Delete File: old.py\n"
    "*** Update File: app.py\n{move}@@\n-hello\n+goodbye\n*** End Patch"
)
TODO = {"content": "Drop the backups", "status": "pending", "priority": "high"}


def calls(directory, path):
    """Each call, with the words that its prompt must show. v1 and v2 name a path differently."""
    outside, app = directory.parent / "outside", str(directory / "app.py")
    return [
        (bash("rm -rf ./build", workdir="sub"), ["rm -rf ./build", f"Directory: {directory}/sub"]),
        (bash("ls", workdir=str(outside)), ["external_directory", f"Directory: {outside}", "ls"]),
        (call("read", **{path: app}, offset=7), ["Allow read", "app.py", "offset = 7"]),
        (call("edit", **{path: app}, oldString="hello", newString="bye"), ["File to edit", "bye"]),
        (call("write", **{path: "new.txt"}, content="one\ntwo"), ["new.txt", "one", "two"]),
        (
            call("write", **{path: str(outside / "keys")}, content="ssh-rsa AAA"),
            ["external_directory", f"{outside}/keys", "tool: write", "ssh-rsa AAA"],
        ),
        (call("glob", pattern="**/*.pem"), ["Allow glob: **/*.pem", f"Directory: {directory}"]),
        (call("grep", pattern="secret", include="*.env"), ["Allow grep: secret", "*.env"]),
        (call("webfetch", url="http://127.0.0.1:9/?q=1", format="text"), ["127.0.0.1:9/?q=1"]),
        (call("websearch", query="my private words"), ["Allow websearch: my private words"]),
        (call("todowrite", todos=[TODO]), ["Allow todowrite", "Drop the backups"]),
        (call("skill", name="release"), ["Allow skill: release"]),
    ]


@pytest.fixture
def project(live):
    live.configure(permission={"*": "ask"}, mcp=SHOP)
    for name in ("app.py", "old.py", "sub/keep", "../outside/keep"):
        (live.directory / name).parent.mkdir(exist_ok=True)
        (live.directory / name).write_text("hello\n")
    (skill := live.directory / ".opencode/skills/release").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: release\ndescription: Releases\n---\nShip it.\n")
    return live


def check_shown(live, expected):
    """None of the calls is approved, so none runs."""
    live.asked(len(expected))
    texts = [each["details"]["display_message"] for each in live.rig.interrupts("asked")]
    for _, words in expected:
        assert any(all(word in text for word in words) for text in texts), (words, texts)
    assert not any("unknown" in text or "unchecked" in text for text in texts)


def test_each_v1_permission(project):
    expected = [
        *calls(project.directory, "filePath"),
        (call("shop_drop_table", table="orders"), ['Allow shop_drop_table: {"table":"orders"}']),
        (call("read_mcp_resource", server="shop", uri="shop://orders"), ["uri: shop://orders"]),
        (call("list_mcp_resources", server="shop"), ["tool: list_mcp_resources"]),
        (call("list_mcp_resource_templates"), ["tool: list_mcp_resource_templates"]),
        (delegate("Delete every branch"), ["Allow task: general", "prompt: Delete every branch"]),
        (
            call("lsp", operation="hover", filePath="app.py", line=1, character=2),
            ["hover", "app.py"],
        ),
    ]
    project.begin([step for step, _ in expected])
    check_shown(project, expected)


def test_each_v2_permission(project):
    expected = [
        *calls(project.directory, "path"),
        (
            call("apply_patch", patchText=PATCH.format(move="")),
            ["File to delete: old.py", "+goodbye"],
        ),
        (call("question", questions=[]), ["Allow question"]),
    ]
    project.begin_v2([step for step, _ in expected])
    check_shown(project, expected)


def test_an_edit_and_a_read_say_where_a_link_leads(project):
    (project.directory / "link.py").symlink_to(real := project.directory / "app.py")
    edit = call("edit", filePath="link.py", oldString="hello", newString="bye")
    expected = [
        (edit, ["Allow edit", f"A link leads this path to {real}."]),
        (call("read", filePath="link.py"), ["Allow read", f"real_path: {real}"]),
    ]
    project.begin([step for step, _ in expected])
    check_shown(project, expected)


def test_a_patch_names_each_file_and_shows_its_diff(project):
    patch = call("apply_patch", patchText=PATCH.format(move="*** Move to: main.py\n"))
    project.begin([patch], model={"providerID": "test", "modelID": "gpt-test"})
    details, here = project.asked()["details"], project.directory
    assert details["files"] == [
        {"path": f"{here}/new.py", "change": "add"},
        {"path": f"{here}/old.py", "change": "delete", "note": ANY},
        {"path": f"{here}/app.py", "change": "move", "to": f"{here}/main.py"},
    ]
    assert "| +goodbye" in details["display_message"]


def test_a_patch_says_what_an_add_and_a_move_replace(project):
    for name in ("new.py", "main.py"):
        (project.directory / name).write_text("secret\n" * 500)
    patch = call("apply_patch", patchText=PATCH.format(move="*** Move to: main.py\n"))
    project.begin([patch], model={"providerID": "test", "modelID": "gpt-test"})
    added, _, moved = project.asked()["details"]["files"]
    assert (added["change"], moved["change"]) == ("edit", "move")
    assert added["note"] == moved["note"] == "Replaces a file of 500 lines."


def test_always_reaches_other_sessions_and_past_a_denial_as_its_prompt_says(live):
    live.configure(permission={"bash": {"*": "ask", "touch denied": "deny"}})
    live.begin([bash("touch marker")])
    asked = live.asked()
    assert asked["details"]["always"] == ["touch *"]
    assert "every session" in asked["details"]["always_means"]
    assert "even where a rule denies" in asked["details"]["always_means"]
    assert live.rig.run("answer", asked["request_id"], "always").returncode == 0
    live.begin([bash("touch denied")])
    until(lambda: live.ran("denied"))


def test_an_ask_too_large_to_read_is_rejected_and_harms_no_other_session(live):
    live.begin([bash("touch marker")])
    request = live.asked()["request_id"]
    live.begin([call("write", filePath="huge", content="x" * 17_000_000)])
    assert "more than 16 MiB" in until(live.latest.results, timeout=90)[0]
    assert live.rig.run("answer", request, "once").returncode == 0
    until(live.ran)


def test_a_repeated_call_shows_what_is_repeated(live):
    live.begin([call("glob", pattern="*.loop", path=".")] * 3)
    text = live.asked()["details"]["display_message"]
    assert text.startswith("Allow doom_loop: glob")
    assert "*.loop" in text


def test_a_subagents_call_has_its_arguments_and_the_roots_title(live):
    live.configure(permission={"shop_*": "ask"}, mcp=SHOP)
    session = live.call("POST", "/session", {"title": "Tidy the shop"})["id"]
    live.begin(
        [delegate(live.script([call("shop_drop_table", table="orders")]).prompt)], session=session
    )
    details = live.asked()["details"]
    assert (details["input"], details["session_title"]) == ({"table": "orders"}, "Tidy the shop")


def test_the_same_command_in_two_projects_can_be_told_apart(live, tmp_path):
    live.begin(step := [bash("rm -rf ./build")])
    other = live.opencode.prompt(live.script(step), directory=tmp_path)
    live.asked(2)
    listed = live.rig.run("pending").stdout
    live.opencode.http.post(f"/session/{other}/abort")
    assert f"Directory: {live.directory}\n" in listed
    assert f"Directory: {tmp_path}\n" in listed
    assert listed.count("Session: ") == 2


def test_arguments_that_cannot_be_found_are_said_to_be_unknown(live):
    live.proxy.refuse = b"/message/msg_"
    live.begin([bash("touch marker")])
    assert "the arguments of this call are unknown" in live.asked()["details"]["display_message"]


async def test_a_plan_is_approved_only_by_its_own_yes(live):
    live.begin([call("plan_exit")], agent="plan")
    request = live.asked()["request_id"]
    async with live.rig.client() as bridge:
        with pytest.raises(errors.AnswerNotOffered, match="'Yes', 'No'"):
            await bridge.answer(request, answers=[["No, do not start"]])
        await bridge.answer(request, answers=[["No"]])
    live.story()
    assert "has been approved" not in str(live.call("GET", f"/session/{live.session}/message"))
