"""Seeing what waits, and answering it."""

import re

from playwright.sync_api import expect

from tests.gateway.inbox.steps import DEVICES, press
from tests.support import events as e
from tests.support.agents import real
from tests.support.agents.model import Model, choice
from tests.support.ports import free_port
from tests.support.waiting import until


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
    expect(page.locator(".output")).to_contain_text("I would like to run its tests")
    audit(page, "command")
    press(page, "Allow once")
    expect(page.get_by_text("item.price * item.count")).to_be_visible()
    audit(page, "edit")
    page.get_by_label("Message for the agent").last.fill("Not that way")
    press(page, "Reject")
    expect(page.get_by_text("You wrote “Not that way”. What next?")).to_be_visible()
    page.get_by_label("Open a pull request").check()
    audit(page, "question")
    press(page, "Send answer")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    reply = page.get_by_role("link").filter(has_text="You said: Open a pull request. Shall I go on")
    expect(reply).to_contain_text("Idle")
    audit(page, "empty")
    reply.click()
    page.get_by_label("Your reply").fill("Yes, go on")
    press(page, "Send")
    expect(page.get_by_text("That ends the demo")).to_be_in_viewport()
    expect(page.locator(".item-message").last).to_have_text("Yes, go onDelivered")
    audit(page, "session")

    page.get_by_role("link", name="History").click()
    expect(page.locator(".record")).to_have_count(3)
    page.locator(".record summary").nth(1).click()
    expect(page.locator("details").get_by_text("Not that way", exact=True)).to_be_visible()
    audit(page, "history")
    page.get_by_label("Search the history").fill("PYTEST")
    expect(page.locator(".record")).to_have_count(1)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    text = download.value.path().read_text("utf-8-sig")
    assert ("pytest tests" in text, "cart.py" in text.replace("test_cart.py", "")) == (True, False)
    page.get_by_label("Outcome").select_option("expired")
    expect(page.get_by_text("No record matches")).to_be_visible()
    page.get_by_role("link", name="Agents").click()
    expect(page.get_by_text("A pretend agent, which runs nothing")).to_be_visible()
    expect(page.locator(".recipes dt")).to_contain_text(["Claude Code", "Codex", "A Python"])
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
    expect(page.get_by_text("“Always” covers: For the rest")).to_be_visible()
    press(page, "Allow once")
    page.get_by_label("SQLite", exact=False).last.check()
    press(page, "Send answer")
    expect(page.get_by_text("+touch second")).to_be_visible()
    press(page, "Reject and stop")
    press(page, "Yes, stop the task")
    expect(page.get_by_text("the task was canceled").first).to_be_attached()
    assert "SQLite" in script.results()[1]
    assert [(tmp_path / name).exists() for name in ("marker", "second")] == [True, False]
    model.shutdown()


def test_a_link_opens_its_prompt_alone_and_the_answer_names_its_place(rig, inbox, audit):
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
    expect(page.locator("details[open]")).to_contain_text("Rejected")
    audit(page, "link-over")
    press(page, "Show all that wait")
    expect(page.get_by_role("article")).to_contain_text("run a")
    assert rig.commands("a") == []
