"""The inbox's cookie, and what other sites can do with it."""

import json
import re
from contextlib import ExitStack
from itertools import islice

import httpx
import pytest

from tests.acp.support import scripted
from tests.gateway.test_tokens import add
from tests.support import events as e
from tests.support.a2a import BEARER, TOKEN
from tests.support.waiting import until


@pytest.fixture
def http(gateway):
    with httpx.Client(base_url=gateway.url, trust_env=False) as http:
        yield http


def test_the_cookie_is_out_of_a_scripts_reach_and_ends_with_sign_out(rig, http):
    cookie = http.post("/inbox/sign-in", json={"token": TOKEN}).headers["set-cookie"]
    assert {"HttpOnly", "SameSite=strict", "Max-Age=1209600"} <= set(cookie.split("; "))
    stolen = {"Cookie": cookie.partition(";")[0]}
    (key,) = rig.redis.keys(rig.key("sign-in:*"))
    assert stolen["Cookie"].partition("=")[2].encode() not in key + rig.redis.get(key)
    assert rig.redis.ttl(key) > 0
    assert http.get("/inbox/api/me").status_code == 200
    assert http.get("/metrics", headers=stolen).status_code == 401
    http.post("/inbox/sign-out", json={})
    assert http.get("/inbox/api/me", headers=stolen).status_code == 401
    over_tls = {"Origin": "https://inbox.example.com", "Sec-Fetch-Site": "same-origin"}
    assert (
        "Secure"
        in http.post("/inbox/sign-in", json={"token": TOKEN}, headers=over_tls).headers[
            "set-cookie"
        ]
    )


def test_other_sites_can_neither_post_to_it_nor_frame_it(rig, http):
    rig.connect_by_hand()
    rig.send(e.asked("per"))
    rig.settle()
    http.post("/inbox/sign-in", json={"token": TOKEN})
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
        for path in ("api/answer", "api/cancel", "sign-in", "sign-out"):
            assert http.post(f"/inbox/{path}", json=said, headers=headers).status_code == 403
    assert http.get("/inbox/api/answer", params=said).status_code == 405
    assert rig.commands() == []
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
    for name in ("ada", "bob"):
        rig.connect_by_hand(name)
    tokens = BEARER, add(rig, "ada", "--can", "read", "--runtime", "ada"), BEARER
    url = f"{gateway.url}/inbox/api/events"

    def runtimes_in_second_health(response):
        data = (line[5:] for line in response.iter_lines() if '"doubts"' in line)
        return [each["name"] for each in json.loads(next(islice(data, 1, None)))["runtimes"]]

    with httpx.Client(trust_env=False, timeout=30) as http, ExitStack() as stack:
        pages = [stack.enter_context(http.stream("GET", url, headers=each)) for each in tokens]
        seen = list(map(runtimes_in_second_health, pages))
    assert seen == [["ada", "bob"], ["ada"], ["ada", "bob"]]
