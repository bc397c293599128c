"""The list keeps the reader's place, and no press lands on a prompt that was not meant."""

from playwright.sync_api import expect

from interrupt_bridge.agents.kit.diffs import unified
from tests.gateway.inbox.browser import PHONE
from tests.gateway.inbox.steps import DEVICES, ask, card, centre, press, take
from tests.support import events as e
from tests.support.waiting import until


@DEVICES
def test_nothing_moves_while_a_person_types_and_the_draft_outlasts_a_reload(
    rig, inbox, audit, device
):
    rig.connect_by_hand()
    ask(rig, "first", "second", "third")
    page = inbox(device)
    field = card(page, "run second").get_by_role("textbox")
    field.press_sequentially("Half a\nthou")
    page.mouse.move(2, 400)
    before = field.bounding_box()
    rig.connect_by_hand(until=1)  # Each card grows by a warning, and then loses it.
    expect(card(page, "run first")).to_contain_text("is offline")
    assert field.bounding_box() == before
    rig.connect_by_hand()
    rig.send(e.event("permission.replied", requestID="first", reply="once", answeredBy="grace"))
    rig.send(e.expired("third"), e.asked("fourth"))
    expect(card(page, "run first")).to_contain_text("Allowed once by grace")
    expect(card(page, "run third")).to_contain_text("nobody answered before the deadline")
    expect(card(page, "run second")).not_to_contain_text("is offline")
    assert field.bounding_box() == before
    audit(page, "ended-elsewhere")
    page.reload()
    expect(field).to_have_value("Half a\nthou")
    expect(
        card(page, "run second").get_by_role("button", name="Reject", exact=True)
    ).to_be_enabled()
    field.press("Control+Enter")
    assert take(rig, "second")["message"] == "Half a\nthou"


def test_after_a_long_card_the_top_of_the_next_is_in_view(rig, inbox, audit):
    rig.connect_by_hand()
    diff = unified("a.py", None, "".join(f"line {n}\n" for n in range(400)))
    for name in ("long", "last"):
        rig.send(e.asked(name, permission="edit", patterns=[name], metadata={"diff": diff}))
        ask(rig, *(f"after-{n}" for n in range(5) if name == "long"))
    page = inbox(PHONE)
    long = page.get_by_role("article").first
    long.get_by_role("button", name="Not all is shown").tap()
    long.get_by_role("button", name="Allow once").tap()
    take(rig, "long")
    expect(card(page, "run after-0")).to_be_focused()
    expect(card(page, "run after-0").locator("header")).to_be_in_viewport(ratio=1)
    assert card(page, "run after-0").bounding_box()["y"] > 100  # Below the page's header.
    expect(long.get_by_text("Allowed once")).to_be_in_viewport()
    audit(page, "next", full_page=False)

    rig.send(*(e.replied(f"after-{n}") for n in range(5)))
    last = page.get_by_role("article").last
    last.get_by_role("button", name="Not all is shown").tap()
    last.get_by_role("button", name="Reject", exact=True).tap()
    take(rig, "last")
    expect(page.get_by_text("Nothing is waiting")).to_be_in_viewport()
    page.get_by_role("link", name="History").tap()
    expect(page.locator(".record").first).to_be_in_viewport()


def test_answers_leave_compact_results_and_a_burst_of_clicks_gives_one_answer(rig, inbox, audit):
    rig.connect_by_hand()
    ask(rig, "one", "two", "three", "four", "five", "six")
    page = inbox()
    press(card(page, "run one"), "Allow once")
    take(rig, "one")
    expect(card(page, "run two")).to_be_focused()
    # From here on, the next prompt's button arrives exactly where the last one was.
    spot = centre(card(page, "run two").get_by_role("button", name="Allow once"))
    page.mouse.click(*spot)
    # The page clicks by itself, so that a busy machine cannot stretch the gaps.
    page.evaluate(
        """([x, y]) => { window.hits = 0; window.burst = setInterval(() => {
            const target = document.elementFromPoint(x, y);
            hits += target.matches("[aria-label*=three] .primary");
            target.click();
        }, 90) }""",
        spot,
    )
    take(rig, "two")
    until(lambda: page.evaluate("hits") > 15)
    page.evaluate("clearInterval(burst)")
    assert [each["request_id"] for each in rig.commands()] == ["one", "two"]
    assert all(card(page, f"run {name}").bounding_box()["height"] < 50 for name in ("one", "two"))
    press(card(page, "run three"), "Reject")
    assert take(rig, "three")["reply"] == "reject"
    expect(card(page, "run four")).to_be_focused()
    page.evaluate("scrollTo(0, 0)")
    audit(page, "results", full_page=False)


def test_a_double_tap_does_not_confirm_a_cancel(rig, inbox, audit):
    rig.connect_by_hand()
    ask(rig, "one")
    page = inbox(PHONE)
    page.get_by_role("button", name="Reject and stop").evaluate(
        """(ask) => { const footer = ask.closest("footer"); ask.click();
            footer.querySelector(".danger").click() }"""
    )
    expect(page.get_by_role("button", name="Yes, stop the task")).to_be_enabled()
    assert rig.commands() == []
    audit(page, "cancel")
    press(page, "Yes, stop the task")
    assert until(rig.commands)[0]["kind"] == "cancel"


def test_the_keyboard_is_enough_and_a_second_enter_approves_nothing(rig, inbox):
    rig.connect_by_hand()
    ask(rig, "one", "two", "three")
    page = inbox()
    expect(page.get_by_role("button", name="Allow once").last).to_be_enabled()
    page.keyboard.type("jjjka")
    page.keyboard.press("Enter")
    take(rig, "two")
    expect(card(page, "run three")).to_be_focused()
    expect(page.get_by_role("button", name="Allow once").last).to_be_enabled()
    page.keyboard.press("Enter")
    page.keyboard.type("rjust ask")
    page.keyboard.press("Control+Enter")
    assert take(rig, "three")["message"] == "just ask"
    expect(card(page, "run one")).to_be_focused()
    page.keyboard.type("/zzz")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    assert [each["reply"] for each in rig.commands()] == ["once", "reject"]
