"""The main flow, in a second browser."""

import os
import re

import pytest

from tests.gateway.inbox.firefox import PROGRAM, firefox
from tests.support.ports import free_port


@pytest.mark.skipif(not PROGRAM, reason="Firefox is not installed")
def test_the_demo_is_answered_continued_and_found_in_the_history(rig, tmp_path):
    rig.env = {"BRIDGE_STATE_DIR": tmp_path / "state", "BRIDGE_GATEWAY_PORT": free_port()}
    link = re.search(r"Inbox +(\S+)", rig.start("up", "--demo").wait_ready().stdout)[1]
    with firefox(tmp_path / "firefox") as tab:
        tab.goto(link)
        tab.click("button", "Allow once")
        tab.find(".added", "item.price * item.count")
        tab.click(".card textarea")
        tab.type("Not that way")
        if folder := os.environ.get("SCREENSHOTS"):
            tab.screenshot(f"{folder}/firefox.png")
        tab.goto(link.partition("#")[0] + "?again")
        tab.click(".actions button", "Reject")
        tab.find("legend", "You wrote “Not that way”")
        tab.click("label", "Open a pull request")
        tab.click("button", "Send answer")
        tab.click("a", "Shall I go on")
        tab.click("#session textarea")
        tab.type("Yes")
        tab.click("#session button", "Send")
        tab.find(".item-text", "That ends the demo")
        tab.click("nav a", "History")
        tab.find(".record")
        badges = "[...document.querySelectorAll('.record .badge')].map((b) => b.textContent)"
        assert tab.evaluate(badges) == ["Answered", "Rejected", "Allowed"]
    assert tab.errors == []
