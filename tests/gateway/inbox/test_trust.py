"""Signing in, and a list and a history that can be trusted."""

import asyncio
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

from interrupt_bridge.client.history.csv_file import BROKEN
from interrupt_bridge.lifecycle.records import request_key
from tests.gateway.inbox.browser import PHONE
from tests.gateway.inbox.steps import ask, card, press, take
from tests.gateway.test_csv import with_gaps
from tests.link.front import PREFIX, Front
from tests.support import events as e
from tests.support.a2a import TOKEN, start_gateway
from tests.support.ports import free_port
from tests.support.rig import Rig
from tests.support.waiting import until


def test_any_number_of_tabs_work_and_all_follow_a_sign_in(rig, gateway, inbox, audit):
    rig.connect_by_hand()
    ask(rig, "one", "two")
    ada, bob = (rig.run("tokens", "add", name).stdout.strip() for name in ("ada", "bob"))
    first = inbox(token=ada)
    for _ in range(7):
        (tab := first.context.new_page()).goto(f"{gateway.url}/inbox")
        expect(tab).to_have_title("(2) Inbox")
    press(card(tab, "run one"), "Allow once")
    assert take(rig, "one")["answered_by"] == "ada"
    for each in first.context.pages[1:-1]:
        each.close()

    first.get_by_label("Search what waits").fill("two")
    card(first, "run two").get_by_role("textbox").fill("Ada's draft")
    tab.goto(f"{gateway.url}/inbox#token=stale")
    expect(tab.get_by_text("You are still signed in as ada")).to_be_visible()
    audit(tab, "stale-token")
    tab.goto(f"{gateway.url}/inbox#token={bob}")
    for each in (tab, first):
        expect(each.locator("#who")).to_have_text("bob")
    expect(first.get_by_label("Search what waits")).to_have_value("")
    expect(card(first, "run two").get_by_role("textbox")).to_have_value("")
    press(tab, "Sign out")
    expect(first.get_by_label("Token or pairing code")).to_be_visible()


def test_a_link_is_unknown_while_the_stream_is_down(rig, gateway, inbox, audit):
    ask(rig, "one")
    page = inbox(PHONE)
    page.add_init_script(
        """const Real = WebSocket;
        window.WebSocket = function (_, ...rest) { return new Real("/nowhere", ...rest) }"""
    )
    page.goto(f"{gateway.url}/inbox?request=one")
    expect(page.get_by_text("It is unknown whether this prompt waits")).to_be_visible()
    expect(page.get_by_text("must pass WebSockets on")).to_be_visible()
    audit(page, "link-unknown")


def alerts(page):
    raised = """async () => {
        const [worker] = await navigator.serviceWorker.getRegistrations();
        return ((await worker?.getNotifications()) ?? []).map((each) => each.body);
    }"""
    return sorted(page.evaluate(raised))


def test_the_list_and_the_alerts_are_right_after_a_restart_and_a_gap_in_the_log(
    rig, worker, gateway, inbox
):
    rig.send(e.asked("old", patterns=["run old"]), e.asked("kept", patterns=["run kept"]))
    page = inbox(permissions=["notifications"])
    press(page, "Alerts off")
    page.evaluate("document.hasFocus = () => false")
    page.get_by_role("textbox").last.fill("Typed")
    gateway.kill()
    expect(page.get_by_text("The connection is lost")).to_be_visible()
    rig.send(e.replied("old"), e.asked("new", patterns=["run new"]))
    env = {"BRIDGE_GATEWAY_TOKEN": TOKEN, "BRIDGE_HTTP_PORT": gateway.port}
    second = rig.start("gateway", env=env).wait_ready()
    expect(page.locator("#cards").get_by_text("run new")).to_be_visible()
    expect(card(page, "run old")).to_contain_text("Allowed once")
    expect(card(page, "run kept").get_by_role("textbox")).to_have_value("Typed")
    until(lambda: alerts(page) == ["bash: run new"])

    second.pause()
    rig.send(e.busy("elsewhere"))  # This one reaches it, as the reply to its waiting read.
    rig.settle()
    rig.send(e.replied("kept"), e.asked("unseen", patterns=["run unseen"]))
    rig.settle()
    rig.redis.xtrim(rig.key("updates"), 0, approximate=False)
    second.resume()
    expect(page.locator("#cards").get_by_text("run unseen")).to_be_visible()
    expect(page).to_have_title("(2) Inbox")
    until(lambda: alerts(page) == ["bash: run new", "bash: run unseen"])
    rig.send(e.replied("new"))
    until(lambda: alerts(page) == ["bash: run unseen"])


def test_signing_in_and_out_and_a_revoked_token(rig, gateway, visit, audit):
    token = rig.run("tokens", "add", "ada", "--can", "read", "--runtime", "mine").stdout
    rig.send(e.asked("theirs"))
    rig.send(e.asked("ours"), runtime="mine")
    page = visit(f"{gateway.url}/inbox/", PHONE)

    def sign_in(text):
        page.get_by_label("Token or pairing code").fill(text)
        page.keyboard.press("Enter")

    sign_in("wrong")
    expect(page.get_by_text("That token is not valid")).to_be_visible()
    audit(page, "sign-in")
    sign_in(f" {token.strip()} ")
    expect(page.get_by_text("can read this prompt, but not answer it")).to_have_count(1)
    assert page.evaluate("document.cookie") == ""
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token or pairing code")).to_be_visible()
    page.reload()
    sign_in(token.strip())
    expect(page).to_have_title("(1) Inbox")
    rig.run("tokens", "revoke", "ada")
    expect(page.get_by_text("Your sign-in has ended")).to_be_visible()
    assert page.locator("article").count() == 0


def test_behind_a_path_prefix_it_signs_in_and_answers(rig, gateway, visit, tmp_path):
    port, listening, done = free_port(), threading.Event(), threading.Event()

    async def proxy():
        async with await asyncio.start_server(
            Front(gateway, tmp_path).strip_prefix, "127.0.0.1", port
        ):
            listening.set()
            await asyncio.to_thread(done.wait)

    threading.Thread(target=asyncio.run, args=(proxy(),), daemon=True).start()
    try:
        assert listening.wait(30)
        rig.connect_by_hand()
        rig.send(e.asked("per"))
        page = visit(f"http://127.0.0.1:{port}{PREFIX}/inbox#token={TOKEN}")
        expect(page).to_have_title("(1) Inbox")
        page.reload()
        assert [cookie["path"] for cookie in page.context.cookies()] == [f"{PREFIX}/api/v1"]
        page.get_by_role("button", name="Allow once").click()
        assert [command["reply"] for command in until(rig.commands)] == ["once"]
    finally:
        done.set()


class OtherProgram(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.cookies = self.headers["Cookie"] or self.server.cookies
        self.send_response(200)
        self.end_headers()


def test_another_port_gains_nothing_by_the_cookie_and_two_gateways_keep_their_own(
    rig, gateway, inbox
):
    page = inbox()
    with Rig(rig.url) as elsewhere, ThreadingHTTPServer(("127.0.0.1", 0), OtherProgram) as other:
        other.cookies = None
        threading.Thread(target=other.serve_forever, daemon=True).start()
        tab = page.context.new_page()
        tab.goto(f"http://127.0.0.1:{other.server_port}/api/v1/x")
        other.shutdown()
        assert "bridge_sign_in" in other.cookies
        assert tab.evaluate("localStorage.length") == 0
        assert gateway.get("/api/v1/me", headers={"Cookie": other.cookies}).status_code == 401

        tab.goto(f"{start_gateway(elsewhere).url}/inbox#token={TOKEN}")
        tab.get_by_role("button", name="Sign out").click()
        expect(tab.get_by_label("Token or pairing code")).to_be_visible()
    page.reload()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def test_a_download_that_breaks_off_saves_nothing_and_a_refused_search_says_why(inbox):
    page, saved = inbox(), []
    page.on("download", lambda download: saved.append(download))
    page.get_by_role("link", name="History").click()
    link, alert = page.get_by_role("link", name="Download CSV"), page.locator("#history-error")
    # The second is what a proxy makes of it that hides the broken connection.
    for breaks in (lambda route: route.abort(), lambda route: route.fulfill(body=BROKEN)):
        page.route("**/history.csv?*", breaks, times=1)
        link.click()
        expect(alert).to_contain_text("nothing was saved")
    with page.expect_download():
        link.click()
    assert len(saved) == 1
    page.get_by_label("Search the history").fill("a " * 51)
    expect(alert).to_contain_text("at most 50 words")


def test_the_history_says_what_is_unconfirmed_and_what_it_lacks(rig, gateway, inbox, audit):
    with_gaps(rig, gateway)
    page = inbox(PHONE)
    page.get_by_role("link", name="History").click()
    page.get_by_text("Sent, not confirmed").click()
    expect(page.get_by_text("may or may not have got it")).to_be_visible()
    expect(page.locator("#history-note")).to_contain_text(
        "7 older record(s) were removed for lack of room. 1 damaged record cannot be shown."
    )
    audit(page, "history-gaps")
    page.route("**/history?*", lambda route: route.abort())
    page.get_by_label("Outcome").select_option("allowed")
    expect(page.get_by_text("The history could not be loaded")).to_be_in_viewport()
    expect(page.locator(".record")).to_have_count(0)
    audit(page, "history-failed")


def test_a_card_does_not_stand_for_a_later_prompt_with_its_id(rig, visit):
    rig.worker("--dedup-window", "2s")
    gateway = start_gateway(rig)
    rig.connect_by_hand()
    rig.send(e.asked("deploy", patterns=["to staging"]))
    page = visit(f"{gateway.url}/inbox#token={TOKEN}")
    expect(card(page, "to staging").get_by_role("button", name="Allow once")).to_be_visible()
    gateway.kill()
    expect(page.get_by_text("The connection is lost")).to_be_visible()
    rig.send(e.replied("deploy", reply="reject"), e.idle())
    rig.settle()
    until(lambda: not rig.redis.hexists(rig.key("state"), request_key("default", "deploy")))
    rig.send(e.asked("deploy", "another", patterns=["to production"]))
    rig.settle()
    same = {"BRIDGE_GATEWAY_TOKEN": TOKEN, "BRIDGE_HTTP_PORT": gateway.port}
    rig.start("gateway", env=same).wait_ready()
    expect(card(page, "to production").get_by_role("button", name="Allow once")).to_be_visible()
    expect(page.locator("article.done", has_text="to staging")).to_have_count(1)


def test_a_private_alert_names_neither_the_agent_nor_the_command(rig, worker, visit):
    gateway = start_gateway(rig, "--notify-private")
    page = visit(f"{gateway.url}/inbox#token={TOKEN}", permissions=["notifications"])
    ask(rig, "first")  # What is in the first list raises no alert.
    expect(card(page, "run first")).to_be_visible()
    press(page, "Alerts off")
    expect(page.get_by_role("button", name="Alerts on")).to_be_visible()
    page.evaluate("""() => {
        document.hasFocus = () => false;
        ServiceWorkerRegistration.prototype.showNotification = async (title, { body }) => {
            window.raised = [title, body];
        };
    }""")
    rig.send(e.asked("p", patterns=["psql -W hunter2"]), runtime="laptop")
    assert until(lambda: page.evaluate("window.raised")) == ["Inbox", "An agent is waiting."]
