"""The page is safe to click, and an empty list can be trusted."""

import pytest
from playwright.sync_api import expect

from tests.inbox.browser import DESK, PHONE
from tests.support import events as e
from tests.support.a2a import TOKEN
from tests.support.waiting import until


@pytest.mark.parametrize("device", [PHONE, DESK], ids=["phone", "desk"])
def test_no_card_moves_when_others_come_and_go_and_typed_text_survives(rig, inbox, audit, device):
    rig.connect_by_hand()
    rig.send(*(e.asked(name, patterns=[f"run {name}"]) for name in ("first", "second", "third")))
    page = inbox(device)
    second = page.get_by_role("article").filter(has_text="run second")
    second.get_by_role("textbox").fill("Half a thou")
    allow = second.get_by_role("button", name="Allow once")
    if device is DESK:
        allow.hover()
    before = allow.bounding_box()
    rig.send(e.event("permission.replied", requestID="first", reply="once", answeredBy="grace"))
    rig.send(e.expired("third"), e.asked("fourth"))
    expect(page.get_by_role("article").first).to_contain_text("Allowed once by grace")
    expect(page.get_by_role("article").nth(2)).to_contain_text(
        "nobody answered before the deadline"
    )
    expect(page.locator("#cards").get_by_text("run first")).to_have_count(0)
    assert allow.bounding_box() == before
    audit(page, "gap")
    expect(second.get_by_role("textbox")).to_have_value("Half a thou")
    if device is DESK:
        page.mouse.move(5, 400)
    else:
        page.get_by_role("button", name="Show the next").first.tap()
    expect(page.get_by_role("article")).to_have_count(2)


def test_a_stopped_worker_an_offline_agent_and_a_failed_answer_are_said(rig, worker, inbox, audit):
    rig.connect_by_hand(until=rig.redis.time()[0] * 1000)
    rig.send(e.asked("one"))
    page = inbox(PHONE)
    expect(page.get_by_role("article")).to_contain_text("Agent offline")
    page.get_by_role("button", name="Allow once").click()
    expect(page.get_by_role("alert").filter(has_text="nothing was sent")).to_be_visible()
    audit(page, "offline")
    rig.connect_by_hand()
    rig.send(e.replied("one"))
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    worker.kill()
    rig.send(e.asked("two"))
    expect(page.get_by_text("No worker is reading")).to_be_visible()
    expect(page).to_have_title("(?) Inbox")
    expect(page.get_by_text("Nothing is waiting")).to_have_count(0)
    audit(page, "no-worker")


def test_an_answer_that_lost_is_told_so(rig, inbox, audit):
    rig.connect_by_hand()
    rig.send(e.asked("one"))
    page = inbox()
    page.get_by_role("button", name="Allow once").click()
    until(rig.commands)
    rig.send(e.replied("one", reply="reject"))
    expect(page.locator(".outcome")).to_contain_text("Another answer came first")
    audit(page, "lost")


def test_the_list_is_right_again_after_a_restart_and_a_gap_in_the_log(rig, worker, gateway, inbox):
    rig.send(e.asked("old", patterns=["run old"]), e.asked("kept", patterns=["run kept"]))
    page = inbox()
    page.get_by_role("textbox").last.fill("Typed")
    gateway.kill()
    expect(page.get_by_text("The connection is lost")).to_be_visible()
    rig.send(e.replied("old"), e.asked("new", patterns=["run new"]))
    env = {"BRIDGE_GATEWAY_TOKEN": TOKEN, "BRIDGE_HTTP_PORT": gateway.port}
    second = rig.start("gateway", env=env).wait_ready()
    expect(page.locator("#cards").get_by_text("run new")).to_be_visible()
    expect(page.locator("#cards").get_by_text("run old")).to_have_count(0)
    expect(page.get_by_role("textbox").first).to_have_value("Typed")

    second.pause()
    rig.send(e.busy("elsewhere"))  # This one reaches it, as the reply to its waiting read.
    rig.settle()
    rig.send(e.replied("kept"), e.asked("unseen", patterns=["run unseen"]))
    rig.settle()
    rig.redis.xtrim(rig.key("updates"), 0, approximate=False)
    second.resume()
    expect(page.locator("#cards").get_by_text("run unseen")).to_be_visible()
    expect(page).to_have_title("(2) Inbox")


def test_signing_in_and_out_and_a_revoked_token(rig, gateway, visit, audit):
    token = rig.run("tokens", "add", "ada", "--can", "read", "--runtime", "mine").stdout
    rig.send(e.asked("theirs"))
    rig.send(e.asked("ours"), runtime="mine")
    page = visit(f"{gateway.url}/inbox/", PHONE)

    def sign_in(text):
        page.get_by_label("Token").fill(text)
        page.keyboard.press("Enter")

    sign_in("wrong")
    expect(page.get_by_text("That token is not valid")).to_be_visible()
    audit(page, "sign-in")
    sign_in(f" {token.strip()} ")
    expect(page.get_by_text("can read this prompt, but not answer it")).to_have_count(1)
    assert page.evaluate("document.cookie") == ""
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    page.reload()
    sign_in(token.strip())
    expect(page).to_have_title("(1) Inbox")
    rig.run("tokens", "revoke", "ada")
    expect(page.get_by_text("Your sign-in has ended")).to_be_visible()
    assert page.locator("article").count() == 0
