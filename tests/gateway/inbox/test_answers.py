"""What a card says of an answer is true now, whatever has failed meanwhile."""

import json
from pathlib import Path

from playwright.sync_api import expect

from interrupt_bridge.lifecycle.records import request_key
from interrupt_bridge.store.keys import claim_field
from tests.gateway.inbox.browser import PHONE
from tests.gateway.inbox.steps import ask, card, press, take
from tests.support import events as e
from tests.support.a2a import TOKEN, start_gateway
from tests.support.rig import Rig
from tests.support.waiting import until


def test_an_offline_agent_gets_advice_that_fits_it(rig, inbox, audit):
    advice = {
        "bot": ({"provider": "agent", "holds_prompts": True}, "Run the program again"),
        "oc": ({"provider": "opencode"}, "OpenCode or its connector is down"),
        "laptop": ({"provider": "codex", "linked": True}, "The machine of “laptop” is offline"),
        "default": ({}, "The connector of “default” is offline"),
    }
    for name, (declared, _) in advice.items():
        rig.connect_by_hand(name, until=rig.redis.time()[0] * 1000, **declared)
        rig.send(e.asked(name, patterns=[f"run {name}"]), runtime=name)
    page = inbox(PHONE)
    for name, (_, words) in advice.items():
        expect(card(page, f"run {name}")).to_contain_text(words)
    ours = card(page, "run default")
    press(ours, "Allow once")
    expect(ours.get_by_text("Nothing was sent. The connector")).to_be_in_viewport()
    audit(page, "offline", full_page=False)
    rig.connect_by_hand()
    expect(ours).to_contain_text("It is connected now")
    press(ours, "Allow once")
    take(rig, "default")
    expect(ours).to_have_text("Allowed oncedefault · bash: run default")


def test_with_the_worker_down_a_delivered_answer_is_shown_as_answered(rig, worker, inbox, audit):
    rig.start(command=Path(__file__).parents[3] / "examples/deploy_bot.py")
    page, other = inbox(), inbox(PHONE)
    for each in (page, other):
        expect(each).to_have_title("(1) Inbox")
    worker.kill()
    press(page, "Allow once")
    other.reload()
    for each in (page, other):
        expect(each.get_by_role("article")).to_contain_text("Allowed once")
        expect(each.get_by_role("button", name="Allow once")).to_have_count(0)
        expect(each.get_by_text("No worker is reading")).to_be_visible()
        expect(each).to_have_title("(?) Inbox")
    audit(other, "no-worker")


def test_an_unconfirmed_answer_names_its_cause_and_then_its_outcome(rig, worker, inbox, audit):
    rig.connect_by_hand()
    ask(rig, "one", "two")
    page = inbox()
    one, two = card(page, "run one"), card(page, "run two")
    expect(two).to_be_visible()
    worker.kill()
    rig.send(e.busy())
    for each in (one, two):
        press(each, "Allow once")
    expect(two).to_contain_text("may still take effect. No worker is reading")
    expect(one.get_by_role("button", name="Reject", exact=True)).to_be_disabled()
    audit(page, "unconfirmed")
    field = claim_field(request_key("default", "two"))
    claim = json.loads(rig.redis.hget(rig.key("state"), field))
    rig.redis.hset(rig.key("state"), field, json.dumps(claim | {"until": 1}))  # A minute later.
    expect(two).to_contain_text("was never confirmed. Answer again")
    expect(two.get_by_role("button", name="Reject", exact=True)).to_be_enabled()
    take(rig, "one")
    rig.worker()
    expect(one.locator(".said")).to_have_text("Allowed oncedefault · bash: run one")


def test_a_lost_request_a_lost_reply_and_a_lost_race_each_end_in_the_truth(rig, inbox, audit):
    rig.connect_by_hand()
    ask(rig, "one", "two")
    page = inbox()
    one, two = card(page, "run one"), card(page, "run two")
    page.route("**/answer", lambda route: route.abort(), times=1)
    press(one, "Allow once")
    expect(one).to_contain_text("may or may not have arrived")
    expect(one).to_contain_text("Your answer did not arrive")

    page.evaluate(
        """() => { const real = fetch; window.fetch = (...call) => { window.fetch = real;
            return real(...call).then(() => Promise.reject(window.lost = true)) } }"""
    )
    press(one, "Allow once")
    take(rig, "one")
    until(lambda: page.evaluate("window.lost"))
    expect(one).to_contain_text("Allowed once")
    press(two, "Allow once")
    until(lambda: len(rig.commands()) == 2)
    rig.send(e.replied("two", reply="reject"))
    expect(two).to_contain_text("Another answer came first")
    expect(one).to_have_text("Allowed oncedefault · bash: run one")
    audit(page, "lost")


def test_with_redis_down_that_is_the_cause(server, visit, audit):
    with Rig(server.url) as rig:
        rig.worker()
        url = f"{start_gateway(rig).url}/inbox"
        rig.connect_by_hand()
        ask(rig, "one")
        page = visit(f"{url}#token={TOKEN}", PHONE)
        expect(page).to_have_title("(1) Inbox")
        server.kill()
        press(page, "Allow once")
        expect(card(page, "run one")).to_contain_text("could not reach Redis, so nothing was sent")
        expect(page.get_by_text("The bridge cannot reach Redis")).to_be_visible()
        audit(page, "no-redis")
        server.start()
        expect(page.get_by_text("The bridge cannot reach Redis")).to_have_count(0)
