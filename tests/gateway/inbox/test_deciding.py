"""Seeing what waits, and answering it."""

import re

import pytest
from playwright.sync_api import expect

from tests.agents import real
from tests.agents.model import Model, choice
from tests.inbox.browser import DESK, PHONE
from tests.support import events as e
from tests.support.ports import free_port
from tests.support.waiting import until

DEVICES = pytest.mark.parametrize("device", [PHONE, DESK], ids=["phone", "desk"])
HOSTILE = "echo <img src=x onerror=alert(1)> \u202eevil\u200b && " + "a" * 300 + "; touch tail"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


@DEVICES
def test_a_newcomer_answers_the_demo_and_finds_it_in_the_history(
    rig, visit, audit, device, tmp_path
):
    rig.env = {"BRIDGE_STATE_DIR": tmp_path, "BRIDGE_GATEWAY_PORT": free_port()}
    up = rig.start("up", "--demo").wait_ready()
    page = visit(re.search(r"Inbox +(\S+)", up.stdout)[1], device)
    expect(page).to_have_title("(1) Inbox")
    assert "token" not in page.url
    expect(page.get_by_role("article")).to_contain_text("a pretend agent")
    press(page, "Recent output")
    expect(page.get_by_text("I would like to run its tests")).to_be_visible()
    audit(page, "command")
    press(page, "Allow once")
    expect(page.get_by_text("item.price * item.count")).to_be_visible()
    page.get_by_label("Message for the agent").last.fill("Not that way")
    press(page, "Reject")
    expect(page.get_by_text("You wrote “Not that way”. What next?")).to_be_visible()
    page.get_by_label("Open a pull request").check()
    audit(page, "question")
    press(page, "Send answer")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    audit(page, "empty")

    page.get_by_role("link", name="History").click()
    expect(page.locator("details")).to_have_count(3)
    page.locator("summary").nth(1).click()
    expect(page.get_by_text("Not that way", exact=True)).to_be_visible()
    audit(page, "history")
    page.get_by_label("Search the history").fill("PYTEST")
    expect(page.locator("details")).to_have_count(1)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    text = download.value.path().read_text("utf-8-sig")
    assert ("pytest tests" in text, "cart.py" in text.replace("test_cart.py", "")) == (True, False)
    page.get_by_label("Outcome").select_option("expired")
    expect(page.get_by_text("No record matches")).to_be_visible()
    page.get_by_role("link", name="Agents").click()
    expect(page.get_by_text("A pretend agent, which runs nothing")).to_be_visible()
    audit(page, "agents")


@DEVICES
def test_a_real_agents_edit_and_question_are_answered(rig, inbox, device, tmp_path):
    model = Model()
    until(
        rig.start("acp", "--", *real.Reasonix.command(tmp_path / "home", model)).ready, timeout=90
    )
    question = real.Reasonix.question(choice("Database?", "Postgres", "SQLite"))
    script = model.script(
        [real.Reasonix.touch("marker")], [question], [real.Reasonix.touch("second")]
    )
    rig.run("send", script.prompt, "--no-wait", "--directory", tmp_path)
    page = inbox(device)
    expect(page.get_by_text("+touch marker")).to_be_visible()
    expect(page.get_by_text("“Always” covers: Allow")).to_be_visible()
    press(page, "Allow once")
    page.get_by_label("SQLite", exact=False).last.check()
    press(page, "Send answer")
    expect(page.get_by_text("+touch second")).to_be_visible()
    press(page, "Cancel task")
    press(page, "Yes, cancel the task")
    expect(page.get_by_text("the task was canceled").first).to_be_attached()
    assert "SQLite" in script.results()[1]
    assert [(tmp_path / name).exists() for name in ("marker", "second")] == [True, False]
    model.shutdown()


@DEVICES
def test_a_card_is_whole_and_an_agents_text_stays_text(rig, inbox, audit, device):
    rig.connect_by_hand("ada-laptop")
    diff = "--- a.py\n+++ a.py\n@@ -1 +1 @@\n" + "".join(
        f"-old {n}\n+new\t{n}\n" for n in range(60)
    )
    arguments = {
        "sql": "DROP TABLE t",
        "id": 2**64 + 1,
        "options": {"cascade": True, "names": ["a" * 60]},
    }
    checks = choice("Which checks should run?", "Lint", "Types", multiple=True)
    rig.send(
        e.created(e.ROOT, title="Tidy <b>the</b> shop"),
        e.created("child", e.ROOT, "Find dead code"),
        e.asked(
            "one", "child", patterns=[HOSTILE], always=["echo *"], metadata={"command": HOSTILE}
        ),
        e.asked(
            "two",
            permission="db_query",
            patterns=["*"],
            always=["*"],
            input=arguments,
            expiresIn=100,
        ),
        e.asked(
            "three",
            permission="edit",
            patterns=["a.py"],
            metadata={"diff": diff},
            inputUnknown=True,
        ),
        e.question(
            "four", questions=[checks, choice("Start now?", "Yes", "No") | {"custom": False}]
        ),
        runtime="ada-laptop",
        directory="/home/ada/shop",
    )
    page = inbox(device)
    expect(page).to_have_title("(4) Inbox")
    one, two, three, four = page.get_by_role("article").all()
    expect(one).to_contain_text(HOSTILE.replace("\u202e", "\\u202e").replace("\u200b", "\\u200b"))
    expect(one).to_contain_text(
        "ada-laptop · shop · Tidy <b>the</b> shop · subagent Find dead code"
    )
    expect(two).to_contain_text(str(2**64 + 1))
    expect(three).to_contain_text("arguments of this call are unknown")
    assert page.locator("article img, article b").count() == 0
    audit(page, "cards")
    three.get_by_role("button", name="Not all is shown. Show 83 more lines").click()
    expect(three).to_contain_text("-old 59")

    press(page, "Send answer")
    expect(four.get_by_role("alert")).to_contain_text("Answer each question")
    assert four.get_by_role("textbox").count() == 1
    four.get_by_role("checkbox").last.check()
    four.get_by_role("textbox").fill("Fuzzing")
    four.get_by_role("radio").first.check()
    press(page, "Send answer")
    assert until(lambda: rig.commands("ada-laptop"))[0]["answers"] == [
        ["Types", "Fuzzing"],
        ["Yes"],
    ]

    page.get_by_label("Search what waits").fill("drop table")
    expect(page.get_by_role("article")).to_have_count(1)
    page.get_by_label("Search what waits").fill("nothing of the kind")
    expect(page.get_by_text("Nothing matches")).to_be_visible()


def test_the_keyboard_is_enough_and_a_second_enter_approves_nothing(rig, inbox):
    rig.connect_by_hand()
    rig.send(e.asked("one"), e.asked("two"))
    page = inbox()
    expect(page).to_have_title("(2) Inbox")
    while page.evaluate("document.activeElement.textContent") != "Allow once":
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    until(rig.commands)
    rig.send(e.replied("one"))
    expect(page.get_by_role("article")).to_have_count(1)
    expect(page.get_by_role("article")).to_be_focused()
    page.keyboard.press("Enter")
    assert len(rig.commands()) == 1


def test_a_link_opens_its_prompt_alone_and_the_answer_names_its_place(rig, inbox):
    for runtime in ("a", "b"):
        rig.connect_by_hand(runtime)
        rig.send(e.asked("same", patterns=[f"run {runtime}"]), runtime=runtime)
    page = inbox(query=f"?request=same&runtime=b&stream={rig.stream}")
    expect(page.get_by_role("article")).to_contain_text("run b")
    press(page, "Reject")
    until(lambda: rig.commands("b"))
    rig.send(e.replied("same", reply="reject"), runtime="b")
    rig.settle()
    page.reload()
    expect(page.get_by_text("has been answered: reject")).to_be_visible()
    press(page, "Show all that wait")
    expect(page.get_by_role("article")).to_contain_text("run a")
    assert rig.commands("a") == []


def test_a_notification_is_raised_while_the_page_is_out_of_sight(rig, inbox):
    page = inbox(permissions=["notifications"])
    press(page, "Alerts off")
    expect(page.get_by_role("button", name="Alerts on")).to_be_visible()
    page.evaluate("document.hasFocus = () => false")
    rig.send(e.asked("one"))
    raised = """async () => {
        const [worker] = await navigator.serviceWorker.getRegistrations();
        return ((await worker?.getNotifications()) ?? []).map((each) => each.body);
    }"""
    until(lambda: page.evaluate(raised) == ["bash: ls"])
    rig.send(e.replied("one"))
    until(lambda: page.evaluate(raised) == [])
