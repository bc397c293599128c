"""Web Push, to a stand-in service on loopback that decrypts each message."""

import json

import pytest

from interrupt_bridge.notify.notice import Notice
from interrupt_bridge.notify.web_push import MOST_BYTES, WebPush, payload
from tests.conformance.subject import SHORT_LEASE
from tests.gateway.test_tokens import add
from tests.notify.conftest import place
from tests.notify.push_service import Subscriber
from tests.notify.receiver import HANG
from tests.support import events as e
from tests.support.a2a import BEARER, TOKEN, sign_in, start_gateway
from tests.support.waiting import until


@pytest.fixture
def serve(rig, receiver):
    rig.worker()
    rig.env |= {"BRIDGE_WEB_PUSH_ALLOW": f"{receiver.url}/push", "BRIDGE_NOTIFY_AFTER": "0"}
    return lambda *flags: start_gateway(rig, *flags)


@pytest.fixture
def subscribe(rig, receiver):
    def subscribe(gateway, token=TOKEN, page=None):
        headers = sign_in(gateway, token)
        device = Subscriber(
            receiver, gateway.get("/api/v1/push-key", headers=headers).json()["key"]
        )
        device.headers = headers
        post(gateway, "push-on", headers, **device.subscription, page=page).raise_for_status()
        until(lambda: rig.redis.hlen(rig.key("cursors")) and "cursor" in place(rig))
        return device

    return subscribe


def post(gateway, name, headers, **body):
    return gateway.post(f"/api/v1/{name}", json=body, headers=headers)


def token(rig, name, *flags):
    return add(rig, name, *flags)["Authorization"]


def settle(rig):
    """Until the follower has dealt with the whole log, and no device is behind."""
    rig.settle()
    last = rig.redis.hget(rig.key("meta"), "offset").decode()
    until(lambda: place(rig)["cursor"] == last and not place(rig)["behind"])


def test_each_device_hears_once_of_its_own_runtimes_from_one_follower(rig, serve, subscribe):
    first, second = serve(), serve()
    assert rig.redis.hkeys(rig.key("cursors")) == []
    page = "https://inbox.example.com:8443/inbox"
    ada = subscribe(first, token(rig, "ada", "--runtime", "ada-*"), page)
    eve = subscribe(second, token(rig, "eve", "--runtime", "eve-*", "--can", "read"))
    everyone = subscribe(second)
    assert ada.server_key == everyone.server_key
    rig.add(
        [
            e.entry(e.asked("p1", patterns=["rm *.py"]), runtime="ada-1", directory="/srv/shop"),
            e.entry(e.asked("p2", patterns=["bobs-secret"]), runtime="bob"),
            *(e.entry(each, runtime="eve-1") for each in (e.busy(), e.error(), e.idle())),
        ]
    )
    settle(rig)
    link = f"./inbox?request=p1&runtime=ada-1&stream={rig.stream}"
    assert ada.messages == [
        {"title": "ada-1 in shop is waiting", "body": "Allow bash: rm *.py", "link": link}
    ]
    assert [(m["title"], m["body"]) for m in eve.messages] == [("eve-1 has failed", "Failed: Boom")]
    assert sorted(everyone.titles) == ["2 prompts are waiting", "eve-1 has failed"]
    assert ada.claims(ada.attempts[0])["sub"] == "https://inbox.example.com"
    assert eve.claims(eve.attempts[0])["sub"].startswith("mailto:")
    assert b"rm " not in ada.attempts[0].body
    assert rig.redis.hkeys(rig.key("cursors")) == [b"web-push"]


def test_the_kinds_and_privacy_of_the_notifier_apply(rig, serve, subscribe):
    gateway = serve("--notify-on", "finished,offline", "--notify-private")
    ada, bob = subscribe(gateway), subscribe(gateway, token(rig, "bob", "--runtime", "bob"))
    rig.send(e.asked("p1", "waits"), e.busy(), e.idle())
    assert ada.wait() == {
        "title": "An agent has finished",
        "body": "The work has ended.",
        "link": f"./inbox#sessions?runtime=default&session_id=ses_1&stream={rig.stream}",
    }
    left = {"tasks": 1, "prompts": 0, "first_prompts": []}
    rig.connect_by_hand("laptop", until=rig.redis.time()[0] * 1000 - 60_000, left_open=left)
    assert ada.wait(2)["title"] == "An agent is offline"
    settle(rig)
    assert (len(ada.messages), bob.attempts) == (2, [])


@pytest.mark.live
def test_every_way_that_a_device_ends_stops_its_notices(rig, receiver, serve, subscribe):
    gateway = serve()
    stays, out, off, ended, dead, unknown = (subscribe(gateway) for _ in range(6))
    revoked, expired = (subscribe(gateway, token(rig, name)) for name in ("ada", "bob"))
    lapsed = subscribe(gateway)

    def id_of(device):
        listed = gateway.get("/api/v1/devices", headers=device.headers).json()["devices"]
        return next(each["id"] for each in listed if each["is_this"] and each["notified"])

    post(gateway, "sign-out", out.headers).raise_for_status()
    post(gateway, "push-off", off.headers).raise_for_status()
    post(gateway, "end-device", stays.headers, id=id_of(ended)).raise_for_status()
    rig.run("tokens", "revoke", "ada")
    rig.redis.pexpire(rig.key(f"sign-in:{id_of(lapsed)}"), 1)
    left = {id_of(stays), id_of(expired)}
    ((digest, record),) = rig.redis.hgetall(rig.key("tokens")).items()
    rig.redis.hset(rig.key("tokens"), digest, json.dumps(json.loads(record) | {"expires": 1}))
    receiver.judge = lambda sent: {dead.path: (410, {}), unknown.path: (404, {})}.get(sent.path)
    rig.send(e.asked("p1"))
    settle(rig)
    assert [len(each.attempts) for each in (stays, dead, unknown)] == [1, 1, 1]
    assert [each.attempts for each in (out, off, ended, revoked, expired, lapsed)] == [[]] * 6
    assert {each.decode() for each in rig.redis.hkeys(rig.key("web-push"))} == left
    assert "problem" not in place(rig)
    rig.run("tokens", "reset")
    until(lambda: not rig.redis.exists(rig.key("web-push"), rig.key("cursors")))


@pytest.mark.live
def test_a_failing_service_holds_up_no_other_device_and_causes_no_repeat(
    rig, receiver, serve, subscribe
):
    gateway = serve()
    well, down, hung, refused, leaves = (subscribe(gateway) for _ in range(5))
    answers = {down.path: (503, {}), hung.path: HANG, refused.path: (403, {})}
    answers[leaves.path] = 429, {}
    receiver.judge = lambda sent: answers.get(sent.path)
    rig.send(e.asked("answered", "s1"))
    until(lambda: len(down.attempts) > 1 and leaves.attempts)
    post(gateway, "sign-out", leaves.headers)
    rig.send(e.replied("answered"), e.asked("waits", "s2"))
    well.wait(2)
    del answers[down.path], answers[leaves.path]
    assert "request=waits" in down.wait()["link"]
    until(lambda: len(place(rig)["behind"]) == 1 and place(rig)["given_up"] == 2)
    assert [len(each.messages) for each in (well, down, leaves)] == [2, 1, 0]
    assert len(refused.attempts) == 2
    assert receiver.address not in gateway.stderr
    answers[well.path] = answers[down.path] = 403, {}
    rig.send(e.asked("third", "s3"))
    until(lambda: place(rig)["given_up"] == 5)
    assert "web-push: the last message failed: HTTP 403" in rig.run("doctor").stdout


@pytest.mark.live
def test_after_a_crash_only_the_device_that_was_behind_is_told_again(
    rig, receiver, serve, subscribe
):
    rig.env |= SHORT_LEASE
    gateway = serve()
    well, down = subscribe(gateway), subscribe(gateway)
    receiver.judge = lambda sent: (503, {}) if sent.path == down.path else None
    rig.send(e.asked("p1"))
    until(lambda: place(rig)["told"] and len(place(rig)["behind"]) == 1)
    gateway.kill()
    receiver.judge = lambda sent: None
    serve()
    down.wait()
    settle(rig)
    assert well.titles == down.titles == ["default is waiting"]


def test_only_a_signed_in_browser_subscribes_and_only_at_an_allowed_service(
    rig, receiver, new_receiver, serve, subscribe
):
    gateway = serve()
    device = subscribe(gateway)
    good, keys = device.subscription, device.subscription["keys"]
    for change, words in (
        ({"endpoint": f"{new_receiver().url}/push/1"}, "--web-push-allow"),
        ({"endpoint": f"{receiver.url}/push/../other"}, "--web-push-allow"),
        ({"keys": keys | {"auth": "short"}}, "keys"),
        ({"keys": keys | {"p256dh": "B" * 87}}, "keys"),
    ):
        reply = post(gateway, "push-on", device.headers, **good | change)
        assert (reply.status_code, words in reply.json()["text"]) == (400, True)
    assert "bearer" in post(gateway, "push-on", BEARER, **good).json()["text"]

    assert post(gateway, "push-test", device.headers).status_code == 200
    assert device.titles == ["A test from interrupt-bridge"]
    receiver.failures.append((403, {}))
    assert "HTTP 403" in post(gateway, "push-test", device.headers).json()["text"]

    # The browser has lost its cookie, and signs in as another person.
    other = sign_in(gateway, token(rig, "bob", "--runtime", "bob"))
    post(gateway, "push-on", other, **good).raise_for_status()
    assert "not turned" in post(gateway, "push-test", device.headers).json()["text"]


def test_the_browsers_own_services_are_known_by_their_exact_hosts():
    allows = WebPush(None, [], None).allows  # It has no client, and so can send nothing.
    hosts = "fcm.googleapis.com", "updates.push.services.mozilla.com", "web.push.apple.com"
    for host in (*hosts, "wns2-par02p.notify.windows.com"):
        assert allows(f"https://{host}/w/?token=a%2Bb:c")
        others = f"{host}.example.com", f"{host}@example.com", f"{host}:8443", f"x.example/{host}"
        assert not any(allows(f"https://{other}/x") for other in others)
        assert not allows(f"http://{host}/x")
    assert not allows("https://notpush.apple.com/x")


def test_the_largest_notice_fits_a_push_message():
    notice = Notice("\U0001f600" * 300, ['\U0001f600"' * 300] * 5, 9, ["./inbox?" + "x" * 5000])
    assert len(payload(notice)) <= MOST_BYTES
    message = json.loads(payload(notice))
    assert (message["link"], message["body"].endswith("And 9 more.")) == ("./inbox", True)
