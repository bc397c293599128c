"""The Sessions tab: seeing what each agent does, replying, stopping and beginning."""

import re

from playwright.sync_api import expect

from interrupt_bridge.events.builders import never_started
from interrupt_bridge.lifecycle.records import Submission
from tests.gateway.inbox.browser import PHONE
from tests.gateway.inbox.steps import DEVICES, open_session, press, reply, take
from tests.support import events as e
from tests.support.ports import free_port
from tests.support.waiting import until


def says(session, name, text):
    return e.message(name, session=session), e.part(name, "text", name, session, text=text)


@DEVICES
def test_sessions_are_seen_at_a_glance_and_one_is_followed_and_answered(rig, inbox, audit, device):
    rig.connect_by_hand(directory="/srv", prompt_fields=["same_session"])
    for name in ("idle", "failed", "working", "waiting"):
        begun = e.created(name, title=f"The {name} one"), e.busy(name)
        rig.send(*begun, *says(name, name, "I fixed **item 1**. Go on?"), directory="/srv/shop")
    rig.send(e.idle("idle"), e.error("failed", "Out of credit"), e.idle("failed"))
    rig.send(e.asked("rm", "waiting", patterns=["rm -rf db"]))
    page = inbox(device)
    page.get_by_role("link", name="Sessions").click()
    expect(page.get_by_text("1 waiting for you · 1 working · 1 failed · 1 idle")).to_be_visible()
    expect(page.get_by_role("link", name="The failed one")).to_contain_text("Out of credit")
    audit(page, "sessions")

    turns = open_session(page, "The waiting one")
    expect(turns.locator(".item-text strong")).to_have_text("item 1")
    page.get_by_label("Your reply").fill("Keep the seeds")
    expect(page.get_by_role("button", name="Send", exact=True)).to_be_disabled()
    expect(page.locator("#session form")).to_contain_text("never answers")
    audit(page, "session-waiting")
    press(turns, "Allow once")
    take(rig, "rm")
    expect(turns.locator(".compact")).to_contain_text("Allowed once")
    field = page.get_by_label("Your reply")
    field.focus()
    rig.send(*says("waiting", "long", "A line of the report.\n\n" * 40), e.idle("waiting"))
    expect(page.locator(".session-header")).to_contain_text("Idle")
    expect(field).to_be_in_viewport(ratio=1)
    expect(field).to_have_value("Keep the seeds")

    page.evaluate(
        """() => { const real = fetch; window.fetch = (...call) => { window.fetch = real;
            return real(...call).then(() => Promise.reject()) } }"""
    )
    press(page, "Send")
    expect(page.get_by_text("may or may not have arrived")).to_be_visible()
    press(page, "Send")
    expect(turns.locator(".item-message")).to_have_text("Keep the seedsSent, not confirmed yet")
    sent = [each for each in rig.commands() if each["kind"] == "prompt"]
    assert [(each["text"], each["session_id"]) for each in sent] == [("Keep the seeds", "waiting")]
    expect(field).to_have_value("")
    expect(page.get_by_text("may or may not have arrived")).to_have_count(0)
    task = Submission(0, sent[0]["task_id"], "default", sent[0]["context_id"])
    rig.add(never_started(task, "failed", "undelivered", "Its terminal is closed"))
    expect(turns.locator(".item-message")).to_contain_text("Not delivered · Its terminal is closed")


def test_new_work_is_begun_and_stopped_and_away_is_switched(rig, visit, audit, tmp_path):
    rig.env = {"BRIDGE_STATE_DIR": tmp_path, "BRIDGE_GATEWAY_PORT": free_port()}
    up = rig.start("up", "--demo").wait_ready()
    page = visit(re.search(r"Inbox +(\S+)", up.stdout)[1], PHONE)
    page.get_by_role("link", name="Sessions").click()
    page.get_by_label("Away").check()
    until(
        lambda: page.evaluate("import('./inbox/static/api.js').then((api) => api.get('me'))")[
            "runtimes"
        ][0]["away"]
    )
    page.reload()
    expect(page.get_by_label("Away")).to_be_checked()

    page.get_by_text("Begin new work").click()
    page.get_by_label("What should it do?").fill("Tidy the shop")
    page.get_by_label("Directory").fill("/etc")
    press(page, "Begin")
    expect(page.get_by_role("alert").filter(has_text="Not sent")).to_contain_text("directory")
    audit(page, "new-work")
    page.get_by_label("Directory").fill("")
    press(page, "Begin")
    turns = page.locator(".turns")
    expect(turns.locator(".item-message")).to_have_text("Tidy the shopDelivered")
    press(page, "Stop")
    press(page, "Yes, stop it")
    expect(turns).to_contain_text("The turn was stopped")
    reply(page, "Once more")
    expect(turns.get_by_role("button", name="Allow once")).to_be_visible()


def test_what_a_token_or_a_session_cannot_do_is_explained(rig, gateway, inbox, audit):
    rig.connect_by_hand()
    rig.send(e.created(e.ROOT, title="Busy"), e.busy())
    page = inbox(PHONE, token=rig.run("tokens", "add", "ada").stdout.strip())
    page.get_by_role("link", name="Sessions").click()
    expect(page.get_by_label("Away")).to_be_disabled()
    page.get_by_text("Begin new work").click()
    expect(page.get_by_text("Your token cannot send messages")).to_be_visible()
    open_session(page, "Busy")
    expect(page.locator("#session form")).to_contain_text("token")
    expect(page.get_by_role("button", name="Stop")).to_be_disabled()
    audit(page, "session-read-only")
    page.goto(f"{gateway.url}/inbox#sessions?runtime=default&session_id=gone")
    expect(page.locator("#session .warning")).to_contain_text("session")


def new_work(page):
    page.get_by_role("link", name="Sessions", exact=True).click()
    page.get_by_text("Begin new work").click()
    return page.locator("#new-work select")


def test_new_work_keeps_its_agent_and_directory_through_an_outage_and_a_reload(rig, inbox):
    for name in ("a-prod", "b-laptop"):
        rig.connect_by_hand(name, directory="/work")
    agent = new_work(page := inbox())
    agent.select_option(label="b-laptop")
    page.get_by_label("Directory").fill("/work/scratch")
    page.get_by_label("What should it do?").fill("Drop the tables")
    rig.connect_by_hand("b-laptop", until=1)
    expect(agent.locator("option:checked")).to_have_text("b-laptop (cannot begin work now)")
    expect(page.get_by_role("button", name="Begin", exact=True)).to_be_disabled()
    rig.connect_by_hand("b-laptop", directory="/work")
    page.reload()
    expect(new_work(page).locator("option:checked")).to_have_text("b-laptop")
    press(page, "Begin")
    (sent,) = until(lambda: rig.commands("b-laptop"))
    assert (sent["text"], sent["directory"]) == ("Drop the tables", "/work/scratch")


def test_a_message_in_doubt_is_not_sent_twice_after_a_refusal(rig, inbox):
    def lose_reply(route):
        route.fetch()
        route.abort()

    def refuse(route):
        route.fulfill(status=429, json={"error": "TooMany", "text": "too many requests"})

    rig.connect_by_hand()
    new_work(page := inbox())
    (field := page.get_by_label("What should it do?")).fill("Send the invoices")
    for fate, words in ((lose_reply, "may or may not"), (refuse, "earlier try may have arrived")):
        page.route("**/api/v1/send", fate, times=1)
        press(page, "Begin")
        expect(page.get_by_text(words)).to_be_visible()
    press(page, "Begin")
    expect(field).to_have_value("")
    assert len(rig.commands()) == 1
