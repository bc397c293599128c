"""A script's prompts, which have no connector."""

import re

from playwright.sync_api import expect

from tests.cli.test_ask import ended
from tests.gateway.inbox.browser import PHONE
from tests.gateway.inbox.steps import press
from tests.support.waiting import until


def test_asks_beside_up_are_answered_with_no_word_of_a_missing_connector(rig, state, visit, audit):
    up = rig.start("up").wait_ready()
    page = visit(until(lambda: re.search(r"Inbox +(\S+)", up.stdout))[1], PHONE)
    for words, shown, button, result in (
        (["Deploy 1.4?"], "Approve this request", "Allow once", (0, "approved\n")),
        (["Tidy up?", "--command", "rm -r build"], "rm -r build", "Reject", (1, "")),
        (["Where?", "--option", "eu", "--option", "us"], "eu", "Send answer", (0, "us\n")),
    ):
        script = rig.start("ask", *words)
        card = page.get_by_role("article").filter(has_text=words[0])
        expect(card).to_contain_text(shown)
        expect(page.locator("main")).not_to_contain_text(
            re.compile("offline|connector|Always|Session|output", re.IGNORECASE),
            use_inner_text=True,
        )
        if "--option" in words:
            card.get_by_label("us", exact=True).check()
        audit(page, f"ask-{button.split()[0]}")
        press(page, button)
        assert ended(script) == result
    page.get_by_role("link", name="History").click()
    page.locator(".record summary").last.click()
    expect(page.locator(".record .subject").first).to_contain_text("Deploy 1.4?")
    expect(page.locator(".record a")).to_have_count(0)
    audit(page, "ask-history")
