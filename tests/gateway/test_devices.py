"""Pairing, and a person's signed-in devices."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from interrupt_bridge.client import pairing_codes
from interrupt_bridge.gateway.api import device_labels
from tests.faults.test_topologies import cluster  # noqa: F401
from tests.gateway.test_tokens import add
from tests.support.a2a import BEARER, sign_in, start_gateway
from tests.support.ports import LOCAL
from tests.support.rig import Rig
from tests.support.waiting import until

ADDRESS = "https://inbox.example.com"
IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_4 like Mac OS X) AppleWebKit/605.1.15 Safari/604.1"


@pytest.fixture
def gateway(rig):
    return start_gateway(rig)


def pair(rig, *arguments):
    done = rig.run("pair", *arguments, "--json", "--public-url", ADDRESS)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def attempt(gateway, code):
    return httpx.post(f"{gateway.url}/api/v1/sign-in", json={"token": code}, **LOCAL)


def me(gateway, headers):
    return gateway.get("/api/v1/me", headers=headers).json()


def devices(gateway, headers):
    return gateway.get("/api/v1/devices", headers=headers).json()["devices"]


def test_pair_makes_the_token_and_its_code_works_once_for_ten_minutes(rig, gateway):
    made = pair(rig, " ada ", "--can", "read", "--runtime", "ada-*")
    code = made["code"]
    assert made["link"] == f"{ADDRESS}/inbox#pair={code}"
    (key,) = rig.redis.keys(rig.key("pairing:[0-9a-f]*"))
    assert 500 < rig.redis.ttl(key) <= 600
    stored = (key + rig.redis.get(key)).decode().upper()
    assert code not in stored
    assert code.replace("-", "") not in stored
    assert me(gateway, {"Authorization": f"Bearer {code}"})["error"] == "SignedOut"

    phone = sign_in(gateway, code, {"User-Agent": IPHONE})
    who = me(gateway, phone)
    assert (who["name"], who["can"]) == ("ada", {rig.stream: "read"})
    assert who["covers"] == {rig.stream: ["ada-*"]}
    (device,) = devices(gateway, phone)
    assert (device["label"], device["paired"]) == ("Safari on iPhone", True)
    assert attempt(gateway, code).json()["error"] == "WrongCode"


def test_a_code_is_read_as_people_type_or_paste_it():
    code = "0A1B-2C3D-4E5F-6G7H-8J9K"
    for typed in (
        " oalb 2c3d\u20134e5f6g7h-8j9k\n",
        f"{ADDRESS}/inbox#pair={code}",
        f"{ADDRESS}/inbox%23pair={code}",
    ):
        assert pairing_codes.normalized(typed) == code.replace("-", "")
    assert pairing_codes.normalized(code[1:]) is None


def test_a_code_works_once_though_each_stream_has_a_gateway_of_its_own(rig, gateway):
    other = start_gateway(rig, "--stream", f"{rig.stream}-b")
    for order in ([gateway, other], [other, gateway]):
        code = pair(rig, "ada", "--stream", rig.stream, "--stream", f"{rig.stream}-b")["code"]
        assert [attempt(each, code).status_code for each in order] == [200, 401]


def test_of_many_callers_one_gets_the_code_and_all_its_streams(rig):
    streams = "--stream", rig.stream, "--stream", f"{rig.stream}-b"
    gateway = start_gateway(rig, *streams)
    code = pair(rig, "ada", *streams)["code"]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(attempt, [gateway] * 8, [code] * 8))
    (won,) = [reply for reply in replies if reply.status_code == 200]
    phone = {"Cookie": won.headers["set-cookie"].partition(";")[0], "Inbox-Key": won.json()["key"]}
    assert (len(me(gateway, phone)["can"]), len(devices(gateway, phone))) == (2, 1)


@pytest.mark.live
def test_a_device_is_paired_listed_and_revoked_on_a_cluster(cluster):  # noqa: F811
    with Rig(cluster[0].url, stream="a") as rig:
        streams = "--stream", "a", "--stream", "b"  # Each is on another node.
        gateway = start_gateway(rig, *streams)
        phones = [sign_in(gateway, pair(rig, "ada", *streams)["code"]) for _ in range(2)]
        assert len(devices(gateway, phones[0])) == 2
        rig.run("tokens", "revoke", "ada", *streams)
        assert me(gateway, phones[1])["error"] == "SignedOut"


def test_pair_keeps_an_existing_token_and_passes_over_no_flag(rig, gateway):
    ada = add(rig, "ada", "--can", "send")
    add(rig, "box", "--can", "connect", "--runtime", "box")
    for arguments, words in (
        (("ada", "--can", "answer"), "has a token already"),
        (("ada", "--runtime", "ci"), "has a token already"),
        (("ada", "--expires", "1d"), "has a token already"),
        (("eve", "--can", "ask"), "only a token that can read"),
        (("box",), "only a token that can read"),
    ):
        done = rig.run("pair", *arguments, "--public-url", ADDRESS)
        assert (done.returncode, words in done.stderr, done.stdout) == (2, True, "")
    assert "--public-url" in rig.run("pair", "eve").stderr
    assert rig.run("pair", "eve", "--public-url", "http://[").returncode == 2
    assert rig.redis.hlen(rig.key("tokens")) == 2
    phone = sign_in(gateway, pair(rig, "ada", "--can", "send")["link"])
    assert me(gateway, phone) == me(gateway, ada)


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_the_terminal_shows_the_qr_code_of_the_link(rig, encoding):
    done = rig.run("pair", "ada", "--public-url", ADDRESS, env={"PYTHONIOENCODING": encoding})
    *picture, _, link = done.stdout.splitlines()
    if "#" in "".join(picture):
        rows = ["".join("01"[each == "#"] for each in line[::2]) for line in picture]
    else:
        halves = "\u2580\u2588", "\u2584\u2588"
        rows = ["".join("01"[c in half] for c in line) for line in picture for half in halves][:-1]
    assert rows == pairing_codes.qr_rows(link)


@pytest.mark.live
def test_under_up_the_link_has_its_address_and_says_that_a_phone_cannot_open_it(rig, tmp_path):
    rig.env = {"BRIDGE_STATE_DIR": tmp_path, "BRIDGE_GATEWAY_PORT": 0}
    up = rig.start("up")
    until(lambda: "#token=" in up.stdout)
    done = rig.run("pair", "ada")
    address, _, code = done.stdout.splitlines()[-1].partition("/inbox#pair=")
    assert "A phone cannot open this link" in done.stderr
    assert httpx.post(f"{address}/api/v1/sign-in", json={"token": code}, **LOCAL).is_success


def test_the_inbox_pairs_its_own_token_and_revocation_leaves_nothing(rig, gateway):
    def code_of(headers):
        made = gateway.post("/api/v1/pair", json={"page": f"{ADDRESS}/x/inbox"}, headers=headers)
        assert made.json()["link"] == f"{ADDRESS}/x/inbox#pair={made.json()['code']}"
        return made.json()["code"]

    desk = sign_in(gateway, add(rig, "ada", "--can", "read")["Authorization"])
    for page in ("http://[", "http://[1]/inbox", "http://:80"):
        assert gateway.post("/api/v1/pair", json={"page": page}, headers=desk).status_code == 400
    oldest, used, unused, *_ = (code_of(desk) for _ in range(11))
    assert attempt(gateway, oldest).status_code == 401
    assert me(gateway, sign_in(gateway, used)) == me(gateway, desk)
    rig.run("tokens", "revoke", "ada")
    assert rig.redis.keys(rig.key("pairing:*")) + rig.redis.keys(rig.key("sign-in:*")) == []
    add(rig, "ada")
    assert attempt(gateway, unused).status_code == 401

    shared = code_of(BEARER)
    changed = rig.start("gateway", env={"BRIDGE_GATEWAY_TOKEN": "another-token"}).wait_ready()
    assert attempt(changed, shared).status_code == 401
    phone = sign_in(gateway, shared)
    assert (me(gateway, phone)["name"], me(changed, phone)["error"]) == (None, "SignedOut")
    unused = code_of(BEARER)
    rig.run("tokens", "reset")
    assert attempt(gateway, unused).status_code == 401


def test_a_person_sees_and_ends_their_own_devices_alone(rig, gateway):
    ada, bob = add(rig, "ada"), add(rig, "bob")
    desk, phone = (sign_in(gateway, ada["Authorization"]) for _ in range(2))
    sign_in(gateway, bob["Authorization"])
    (lost,) = [each["id"] for each in devices(gateway, desk) if not each["is_this"]]
    assert [len(devices(gateway, who)) for who in (ada, bob, BEARER)] == [2, 1, 0]

    def end(headers):
        return gateway.post("/api/v1/end-device", json={"id": lost}, headers=headers).status_code

    assert (end(bob), me(gateway, phone)["name"]) == (404, "ada")
    spare = gateway.post("/api/v1/pair", json={}, headers=phone).json()["code"]
    assert (end(desk), me(gateway, phone)["error"]) == (200, "SignedOut")
    assert attempt(gateway, spare).status_code == 401
    assert [each["is_this"] for each in devices(gateway, desk)] == [True]


def test_a_sign_in_lasts_from_its_last_renewal_and_never_past_its_token(rig, gateway):
    for name, flags, seconds in (("ada", [], 14 * 86400), ("bob", ["--expires", "1h"], 3600)):
        page = sign_in(gateway, add(rig, name, *flags)["Authorization"])
        (before,) = devices(gateway, page)
        key = rig.key(f"sign-in:{before['id']}")
        assert seconds - 120 < rig.redis.ttl(key) <= seconds
        rig.redis.expire(key, 100)
        renewed = gateway.post("/api/v1/renew", json={}, headers=page)
        assert renewed.headers["set-cookie"].startswith(page["Cookie"])
        assert seconds - 120 < rig.redis.ttl(key) <= seconds
        assert devices(gateway, page)[0]["last_seen_at"] > before["last_seen_at"]


@pytest.mark.parametrize(
    ("said", "label"),
    [
        ("(Linux; Android 10; K) AppleWebKit/537 Chrome/120 Safari/537", "Chrome on Android"),
        ("(Windows NT 10.0) AppleWebKit/537 Chrome/120 Safari/537 Edg/120", "Edge on Windows"),
        ("(Macintosh; Intel Mac OS X 14) Gecko/20100101 Firefox/130", "Firefox on Mac"),
        ("<b>curl</b>", "An unknown program"),
    ],
)
def test_a_device_is_named_by_its_browser_and_system(said, label):
    assert device_labels.of(said) == label
