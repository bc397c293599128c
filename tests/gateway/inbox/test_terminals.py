"""The real Claude Code and Codex are kept going from a phone, while nobody is at their terminal."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.conformance.claude_code import ClaudeCodeSubject
from tests.conformance.codex import CodexSubject
from tests.gateway.inbox.browser import PHONE
from tests.gateway.inbox.steps import open_session, press, reply
from tests.link.support import Machine, add_token
from tests.support.agents.model import Introduced
from tests.support.ports import free_port
from tests.support.waiting import until

WARNING = "This loses your seed data."


class Up:
    """Stands in for a rig. An agent's command is `up`, with its own worker and gateway."""

    def __init__(self, rig):
        self._rig = rig

    def __getattr__(self, name):
        return getattr(self._rig, name)

    def start(self, kind, *flags):
        own = "--gateway-port", free_port(), "--log-level", "info"
        up = self._rig.start("up", f"--{kind}", *flags, *own)
        self.url = until(lambda: re.search(r"Inbox +(\S+)/inbox", up.stdout))[1]
        return up


@pytest.fixture(params=["up", "connect"])
def site(request, rig, tmp_path):
    rig.env["BRIDGE_STATE_DIR"] = tmp_path / "state"
    if request.param == "up":
        return Up(rig)
    rig.worker()
    machine = Machine(rig)
    machine.env["BRIDGE_TAKE_MESSAGES"] = 1
    machine.url = machine.gateway.url
    return machine


@pytest.fixture(params=[ClaudeCodeSubject, CodexSubject], ids=["claude-code", "codex"])
def subject(request, site, tmp_path):
    (directory := tmp_path / "shop").mkdir()
    with closing(request.param(site, directory)) as subject:
        subject.start()
        yield subject


def test_five_turns_from_the_page_alone(rig, site, subject, visit):
    token = add_token(rig, "ada", "--can", "send")
    page = visit(f"{site.url}/inbox#token={token}", PHONE)
    page.get_by_role("link", name="Sessions").click()
    with page.expect_response("**/away"):
        page.get_by_label("Away").check()
    subject.until_away()
    subject.say("Item 1 is done. Shall I go on with item 2?")
    turns = open_session(page, "Shall I go on with item 2?")
    expect(turns).to_contain_text(f"{subject.script.prompt}Typed in the terminal")
    scripts = []

    def send(*steps):
        scripts.append(subject.agent.model.script(*steps))
        expect(page.get_by_role("button", name="Send", exact=True)).to_be_enabled()
        reply(page, scripts[-1].prompt)

    def ends_with(words):
        expect(turns.locator("> :last-child")).to_contain_text(words)
        expect(page.locator(".session-header")).to_contain_text("Idle")

    send("Item 2 is done.")
    ends_with("Item 2 is done.")

    send(Introduced(WARNING, [subject.touch("marker1")]), "Item 3 is done.")
    expect(turns.get_by_role("article")).to_contain_text(WARNING)
    assert subject.details()["reason_given"] == WARNING
    press(turns, "Allow once")
    ends_with("Item 3 is done.")

    send([subject.touch("marker2")], "I left item 4.")
    expect(turns.get_by_role("article").last).to_contain_text("touch marker2")
    assert "reason_given" not in subject.details(1)
    press(turns, "Reject")
    ends_with("I left item 4.")

    send([subject.touch("marker3")], [subject.touch("marker4")])
    expect(turns.get_by_role("article").last).to_contain_text("touch marker3")
    press(turns, "Reject and stop")
    press(turns, "Yes, stop the task")
    ends_with("The turn was stopped")

    send([subject.touch("marker5")], "All done.")
    expect(turns.get_by_role("article").last).to_contain_text("touch marker5")
    press(turns, "Allow once")
    ends_with("All done.")

    sent = [f"{script.prompt}ada · Delivered" for script in scripts]
    expect(turns.locator(".item-message")).to_have_text(sent)
    assert subject.outcome() == (["once", "reject", "canceled", "once"], {"marker1", "marker5"})
    told = str(scripts[-1].history)
    assert [told.count(script.prompt) for script in scripts] == [1] * 5
