"""The inbox's cookie, and what other sites can do with it."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from tests.agents.acp.support import scripted
from tests.gateway.test_tokens import add, every_route
from tests.support import events as e
from tests.support.a2a import BEARER, TOKEN, sign_in, start_gateway
from tests.support.ports import LOCAL
from tests.support.waiting import until


@pytest.fixture
def http(gateway):
    with httpx.Client(base_url=gateway.url, **LOCAL) as http:
        yield http


def test_the_cookie_is_out_of_a_scripts_reach_and_ends_with_sign_out(rig, http):
    reply = http.post("/api/v1/sign-in", json={"token": TOKEN})
    cookie, key = reply.headers["set-cookie"], reply.json()["key"]
    assert {"HttpOnly", "SameSite=strict", "Max-Age=1209600"} <= set(cookie.split("; "))
    both = {"Cookie": cookie.partition(";")[0], "Inbox-Key": key}
    (stored,) = rig.redis.keys(rig.key("sign-in:[0-9a-f]*"))
    for secret in (both["Cookie"].partition("=")[2], key):
        assert secret.encode() not in stored + rig.redis.get(stored)
    assert rig.redis.ttl(stored) > 0
    assert http.get("/api/v1/me", headers=both).status_code == 200
    assert http.get("/metrics", headers=both).status_code == 401
    http.post("/api/v1/sign-out", json={}, headers=both)
    assert http.get("/api/v1/me", headers=both).status_code == 401
    over_tls = {"Origin": "https://inbox.example.com", "Sec-Fetch-Site": "same-origin"}
    assert (
        "Secure"
        in http.post("/api/v1/sign-in", json={"token": TOKEN}, headers=over_tls).headers[
            "set-cookie"
        ]
    )


def test_the_cookie_alone_does_nothing_and_replicas_share_a_sign_in(rig, gateway):
    ours, theirs = sign_in(gateway), sign_in(gateway)
    cookie, value = {"Cookie": ours["Cookie"]}, ours["Cookie"].partition("=")[2]
    renamed = f"{theirs['Cookie'].partition('=')[0]}={value}"
    for headers in (
        cookie,
        {"Inbox-Key": ours["Inbox-Key"]},
        cookie | {"Inbox-Key": value},
        theirs | {"Cookie": renamed},
        {"Cookie": f"bridge_sign_in={value}"},
        {"Authorization": f"Bearer {value}"},
    ):
        for verb, path in every_route():
            if path.startswith("/api/v1/") and "/sign-" not in path:
                assert gateway.request(verb, path, json={}, headers=headers).status_code == 401
        gateway.post("/api/v1/sign-out", json={}, headers=headers)
    for replica in (gateway, start_gateway(rig)):
        assert replica.get("/api/v1/me", headers=ours).status_code == 200


@pytest.mark.live
def test_a_new_sign_in_replaces_the_pages_own_and_a_token_has_at_most_100(rig, gateway, http):
    def works(headers):
        return http.get("/api/v1/me", headers=headers).status_code == 200

    token = add(rig, "ada")["Authorization"].split()[1]
    oldest, replaced = sign_in(gateway, token), sign_in(gateway, token)
    newer = sign_in(gateway, token, replaced)
    assert list(map(works, (oldest, replaced, newer))) == [True, False, True]
    for _ in range(99):
        http.post("/api/v1/sign-in", json={"token": token}).raise_for_status()
    assert list(map(works, (oldest, newer))) == [False, True]
    rig.run("tokens", "revoke", "ada")
    assert rig.redis.keys(rig.key("sign-in:*")) == []


def test_other_sites_can_neither_post_to_it_nor_frame_it(rig, gateway, http):
    rig.connect_by_hand()
    rig.send(e.asked("per"))
    rig.settle()
    http.headers.update(sign_in(gateway))
    said = {
        "request_id": "per",
        "runtime": "default",
        "stream": rig.stream,
        "reply": "once",
        "token": TOKEN,
    }
    for headers in (
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Content-Type": "text/plain"},
    ):
        for path in ("answer", "cancel", "sign-in", "sign-out"):
            assert http.post(f"/api/v1/{path}", json=said, headers=headers).status_code == 403
    assert http.get("/api/v1/answer", params=said).status_code == 405
    assert rig.commands() == []
    with ThreadPoolExecutor() as pool:
        own_page = {"Sec-Fetch-Site": "same-origin"}
        reply = pool.submit(http.post, "/api/v1/answer", json=said, headers=own_page)
        until(rig.commands)
        rig.send(e.replied("per"))
        assert reply.result().status_code == 200
    policy = http.get("/inbox").headers["content-security-policy"]
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


def test_every_file_that_the_page_names_is_served(http):
    wanted, seen = set(re.findall(r'"inbox/static/(.+?)"', http.get("/inbox").text)), set()
    while wanted - seen:
        seen.add(name := (wanted - seen).pop())
        found = http.get(f"/inbox/static/{name}").raise_for_status()
        if name.endswith((".js", ".webmanifest")):
            wanted |= set(re.findall(r'"(?:\./|inbox/static/)?([\w-]+\.(?:js|png))"', found.text))
    assert {"card.js", "alert-worker.js", "icon-512.png"} <= seen


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_with_a_real_agent_no_demo_prompt_waits(rig, tmp_path, end):
    rig.env = {
        "BRIDGE_STATE_DIR": tmp_path,
        "BRIDGE_GATEWAY_PORT": 0,
        "BRIDGE_TEST_LOST_SECONDS": 600,
    }
    first = rig.start("up", "--demo")
    until(lambda: "asked per_" in first.stdout)
    getattr(first, end)()
    rig.start("up", "--demo", "--acp", " ".join(scripted(tmp_path))).wait_ready()
    until(lambda: rig.run("pending").stdout == "Nothing is waiting.\n")
    assert "demo" not in rig.run("status").stdout


def test_pages_that_are_open_at_once_each_get_their_own_tokens_health(rig, gateway):
    tokens = BEARER, add(rig, "ada", "--can", "read", "--runtime", "ada"), BEARER
    url = f"{gateway.url}/api/v1/events"

    def until_ada_comes(news):
        names = set()
        while "ada" not in names:
            names |= {each["name"] for each in next(news)["runtimes"]}
        return names

    with httpx.Client(**LOCAL, timeout=30) as http, ExitStack() as stack:
        pages = [stack.enter_context(http.stream("GET", url, headers=each)) for each in tokens]
        news = [
            (json.loads(line[5:]) for line in page.iter_lines() if '"runtimes"' in line)
            for page in pages
        ]
        # A page's first check is its own. The later ones are shared.
        assert [next(each)["runtimes"] for each in news] == [[], [], []]
        for name in ("bob", "ada"):
            rig.connect_by_hand(name)
        assert list(map(until_ada_comes, news)) == [{"ada", "bob"}, {"ada"}, {"ada", "bob"}]
