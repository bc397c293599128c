"""Pairing, the Home Screen and Web Push, in a browser of a phone's size.

Chromium cannot subscribe without its vendor's service. So the test stands in for that call, and
hands the service worker what the stand-in service has decrypted.
"""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.gateway.inbox.browser import DESK, PHONE
from tests.notify.conftest import new_receiver, receiver  # noqa: F401
from tests.notify.push_service import Subscriber
from tests.support import events as e
from tests.support.a2a import start_gateway
from tests.support.waiting import until

pytestmark = pytest.mark.live

SUBSCRIBING = """if (window.PushManager) {
const held = () => {
  const kept = JSON.parse(localStorage.held ?? "null");
  const key = kept && Uint8Array.fromBase64(kept.key, { alphabet: "base64url" });
  return kept && {
    options: { applicationServerKey: key.buffer },
    toJSON: () => kept.subscription,
    unsubscribe: async () => localStorage.removeItem("held"),
  };
};
PushManager.prototype.getSubscription = async () => held();
PushManager.prototype.subscribe = async ({ applicationServerKey: key }) => {
  localStorage.held = JSON.stringify({ key, subscription: await subscribeAt(key) });
  return held();
};
}"""
WATCHING = """() => {
  self.hasShown = false;
  registration.showNotification = async (...given) => {
    await ServiceWorkerRegistration.prototype.showNotification.apply(registration, given);
    self.hasShown = true;
  };
}"""
TAPPING = """async () => {
  // A made-up event may neither wait nor move the focus.
  WindowClient.prototype.focus = async () => {};
  self.clients.openWindow = async (url) => (self.opened = url);
  const [notification] = await self.registration.getNotifications();
  const event = new NotificationEvent("notificationclick", { notification });
  let done;
  event.waitUntil = (work) => (done = work);
  self.dispatchEvent(event);
  await done;
  return self.opened ?? null;
}"""
SHOWN = """async () => (await (await navigator.serviceWorker.ready).getNotifications())
  .map(({ title, body, actions }) => [title, body, actions.length])"""
SAFARI = "Object.defineProperty(navigator, 'standalone', { value: %s });"


@pytest.fixture
def gateway(rig, worker, receiver):  # noqa: F811
    return start_gateway(rig, "--web-push-allow", receiver.url, "--notify-after", 0)


@pytest.fixture
def link(rig, gateway):
    done = rig.run("pair", "ada", "--json", "--public-url", gateway.url)
    return json.loads(done.stdout)["link"]


@pytest.fixture
def phone(visit):
    def phone(url, script="", **options):
        page = visit("about:blank", PHONE, **options)
        page.context.add_init_script(script)
        page.goto(url)
        return page

    return phone


class Alerted:
    """A page with alerts on, and the subscriptions that it has made."""

    def __init__(self, page, service):
        self.page, self.subscribers, self._registrations = page, [], []

        def subscribe(key):
            self.subscribers.append(Subscriber(service, key))
            return self.subscribers[-1].subscription

        page.context.expose_function("subscribeAt", subscribe)
        self._tools = page.context.new_cdp_session(page.context.new_page())
        self._tools.on(
            "ServiceWorker.workerRegistrationUpdated",
            lambda event: self._registrations.extend(event["registrations"]),
        )
        self._tools.send("ServiceWorker.enable")
        page.get_by_role("button", name="Alerts off").tap()
        self.wait_until_subscribed()

    def wait_until_subscribed(self):
        self.page.get_by_role("link", name="Devices").tap()
        expect(self.page.get_by_text("On, also while this page is closed")).to_be_visible()

    def deliver(self, data):
        scope, number = map(self._registrations[-1].get, ("scopeURL", "registrationId"))
        origin = scope.removesuffix("/inbox")
        message = {"origin": origin, "registrationId": number, "data": data}
        self.worker.evaluate(WATCHING)
        self._tools.send("ServiceWorker.deliverPushMessage", message)
        until(lambda: self.worker.evaluate("self.hasShown"))

    @property
    def worker(self):
        return self.page.context.service_workers[-1]


@pytest.fixture
def alerted(phone, link, receiver):  # noqa: F811
    return Alerted(phone(link, SUBSCRIBING, permissions=["notifications"]), receiver)


def signed_in(page, name):
    expect(page.get_by_role("navigation")).to_be_visible()
    expect(page.locator("#who")).to_have_text(name)
    expect(page.get_by_role("heading", name="No agent is connected")).to_be_visible()


def test_one_scan_signs_in_once_and_a_preview_does_not_use_the_code(phone, link, audit):
    hidden = "Object.defineProperty(document, 'hidden', { get: () => !window.isSeen });"
    preview = phone(link, hidden)
    preview.wait_for_load_state("networkidle")
    page = phone(link)
    signed_in(page, "ada")
    assert "pair" not in page.url
    audit(page, "paired")
    page.goto(link)
    expect(page.get_by_text("You are still signed in as ada")).to_be_visible()

    preview.evaluate("window.isSeen = true; document.dispatchEvent(new Event('visibilitychange'))")
    expect(preview.get_by_text("That pairing code is used, expired or mistyped")).to_be_visible()
    audit(preview, "pairing-refused")


@pytest.mark.parametrize("size", [DESK, PHONE], ids=["desk", "phone"])
def test_the_inbox_pairs_a_device_and_signs_it_out(gateway, visit, phone, link, audit, size):
    desk = visit(link, size)
    desk.get_by_role("link", name="Devices").click()
    desk.get_by_role("button", name="Show a pairing code").click()
    expect(desk.get_by_role("img", name="QR code")).to_be_visible()
    expect(desk.get_by_text("A phone cannot open this address")).to_be_visible()
    audit(desk, "pairing-code")

    page = phone(f"{gateway.url}/inbox")
    typed = desk.locator(".pairing-code").inner_text().lower().replace("-", " ")
    page.get_by_label("Token or pairing code").fill(typed)
    page.get_by_role("button", name="Sign in").tap()
    signed_in(page, "ada")
    expect(desk.get_by_text(re.compile("Chrome on .* is signed in"))).to_be_visible()
    expect(desk.get_by_role("img", name="QR code")).to_be_hidden()
    audit(desk, "devices")

    desk.get_by_role("button", name="Sign it out").click()
    expect(page.get_by_text("Your sign-in has ended")).to_be_visible()
    expect(desk.locator(".devices li")).to_have_text([re.compile("This device")])


def test_an_app_with_safaris_cookies_alone_starts_signed_in(gateway, phone, link, audit):
    safari = phone(link, SAFARI % "false" + "delete window.Notification;")
    expect(safari.locator("link[rel=manifest]")).to_have_attribute("href", re.compile("key="))
    safari.get_by_role("button", name="Alerts off").tap()
    expect(safari.get_by_text("then Add to Home Screen")).to_be_visible()
    audit(safari, "iphone")
    manifest = safari.context.new_cdp_session(safari).send("Page.getAppManifest")
    assert manifest["errors"] == []
    start = manifest["manifest"]["startUrl"]
    cookies = {"cookies": safari.context.cookies(), "origins": []}

    for url, state in ((start, None), (f"{gateway.url}/inbox", cookies)):
        stranger = phone(url, SAFARI % "true", storage_state=state)
        expect(stranger.get_by_label("Token or pairing code")).to_be_visible()
    app = phone(start, SAFARI % "true", storage_state=cookies)
    signed_in(app, "ada")
    assert "key" not in app.url


def test_chromium_finds_the_page_installable_and_gets_no_key(gateway, phone, link):
    page = phone(link)
    signed_in(page, "ada")
    tools = page.context.new_cdp_session(page)
    errors = tools.send("Page.getInstallabilityErrors")["installabilityErrors"]
    assert {each["errorId"] for each in errors} <= {"in-incognito"}
    assert tools.send("Page.getAppManifest")["manifest"]["startUrl"] == f"{gateway.url}/inbox"


def test_a_push_is_shown_and_a_tap_opens_its_prompt_in_the_open_tab(rig, alerted, audit):
    page, (device,) = alerted.page, alerted.subscribers
    audit(page, "alerts-on")
    rig.connect_by_hand()
    rig.send(e.asked("other", "s1", patterns=["make docs"]))
    device.wait()
    rig.send(e.asked("p&1", "s2", patterns=["git push"]))
    message = device.wait(2)
    alerted.worker.evaluate("registration.getNotifications().then(n => n.map(x => x.close()))")
    for _ in range(2):
        alerted.deliver(json.dumps(message))
    assert page.evaluate(SHOWN) == [["default is waiting", "Allow bash: git push", 0]]

    page.evaluate("window.isSameLoad = true")
    assert alerted.worker.evaluate(TAPPING) is None
    expect(page.get_by_role("article")).to_have_text([re.compile("git push")], use_inner_text=True)
    assert page.evaluate("window.isSameLoad")
    assert rig.commands() == []

    # With no tab open, a tap opens one. An alert whose prompt has been answered is closed.
    address = page.url
    page.goto("about:blank")
    alerted.deliver(json.dumps(message))
    assert alerted.worker.evaluate(TAPPING) == address
    alerted.deliver(json.dumps(message))
    rig.send(e.replied("p&1"))
    rig.settle()
    page.goto(address)
    until(lambda: page.evaluate(SHOWN) == [])
    assert len(alerted.subscribers) == 1


def test_a_tap_on_the_alert_of_a_failed_task_opens_its_session(rig, alerted):
    # The log is followed from a moment after the first device subscribes. This waits for that.
    rig.send(e.asked("other", "s1"))
    (device,) = alerted.subscribers
    device.wait()
    rig.send(e.created("a&b", title="Mend the cart"), e.busy("a&b"), e.error("a&b"), e.idle("a&b"))
    alerted.deliver(json.dumps(device.wait(2)))
    assert alerted.worker.evaluate(TAPPING) is None
    expect(alerted.page.locator(".session-header")).to_contain_text("Mend the cart")


def test_the_header_has_room_for_the_name_at_every_width(phone, link):
    page = phone(link)
    signed_in(page, "ada")
    page.locator("#who").evaluate("(who) => { who.textContent = 'margaret' }")
    for width in (320, 390, 490, 650, 768, 870, 1024):
        page.set_viewport_size({"width": width, "height": 700})
        name, last = (page.locator(each).bounding_box() for each in ("#who", "#sign-out"))
        assert name["width"] > (25 if width == 320 else 50), width
        assert last["x"] + last["width"] <= width


def test_a_damaged_message_is_shown_and_no_link_leads_out_of_the_inbox(gateway, alerted):
    alerted.page.goto("about:blank")
    for data in ("not JSON", json.dumps({"title": "x", "link": "./api/v1/me"})):
        alerted.deliver(data)
        assert alerted.worker.evaluate(TAPPING) == f"{gateway.url}/inbox"


def test_the_page_replaces_a_dead_subscription_and_can_turn_it_off(rig, alerted):
    page = alerted.page
    page.get_by_role("button", name="Send a test").tap()
    expect(page.get_by_text("has taken the test")).to_be_visible()
    assert alerted.subscribers[0].titles == ["A test from interrupt-bridge"]
    alerted.subscribers[0].service.failures.append((410, {}))
    rig.send(e.asked("p1"))
    until(lambda: not rig.redis.exists(rig.key("web-push"), rig.key("cursors")))
    page.reload()
    alerted.wait_until_subscribed()
    assert alerted.subscribers[1].wait()["title"] == "default is waiting"
    page.get_by_role("button", name="Turn alerts off").tap()
    until(lambda: not rig.redis.exists(rig.key("web-push")))


def test_a_browser_that_cannot_subscribe_says_so(phone, link, audit):
    page = phone(link, permissions=["notifications"])
    page.get_by_role("button", name="Alerts off").tap()
    expect(page.get_by_text("Alerts will come only while this page is open")).to_be_visible()
    page.get_by_role("link", name="Devices").tap()
    expect(page.get_by_text("only while this page is open. No service")).to_be_visible()
    audit(page, "alerts-partly")
