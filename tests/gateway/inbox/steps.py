"""What a person, or a connector that is played by hand, does in several tests."""

import pytest
from playwright.sync_api import expect

from tests.gateway.inbox.browser import DESK, PHONE
from tests.support import events as e
from tests.support.waiting import until

DEVICES = pytest.mark.parametrize("device", [PHONE, DESK], ids=["phone", "desk"])


def press(within, name):
    within.get_by_role("button", name=name, exact=True).last.click()


def card(page, text):
    return page.get_by_role("article").filter(has_text=text)


def ask(rig, *names):
    rig.send(*(e.asked(name, patterns=[f"run {name}"]) for name in names))


def take(rig, name):
    """Wait for the answer to a permission, and confirm it."""
    (answer,) = until(lambda: [each for each in rig.commands() if each["request_id"] == name])
    rig.send(e.replied(name, reply=answer["reply"]))
    return answer


def centre(button):
    button.scroll_into_view_if_needed()
    expect(button).to_be_enabled()
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def open_session(page, text):
    """Open the session whose row has this text, and return its turns."""
    page.get_by_role("link", name="Sessions", exact=True).click()
    page.locator("#sessions a").filter(has_text=text).click()
    return page.locator(".turns")


def reply(page, text):
    page.get_by_label("Your reply").fill(text)
    press(page, "Send")
    expect(page.get_by_label("Your reply")).to_have_value("")
