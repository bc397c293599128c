"""The policy on real processes: its own answers, its refusals, and what the record then says."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from interrupt_bridge import errors, jobs
from interrupt_bridge.client import policies
from interrupt_bridge.client.policies import Policy
from interrupt_bridge.store.audit import Actor
from interrupt_bridge.store.policy import Policies
from tests.gateway.test_asks import Script, answer
from tests.gateway.test_tokens import add, call
from tests.notify.conftest import new_receiver, receiver, start  # noqa: F401
from tests.policy.support import POLICY, runs, set_policy
from tests.support import events as e
from tests.support.a2a import BEARER, PERMISSION, message, sign_in, start_gateway
from tests.support.ports import LOCAL
from tests.support.redis_server import documented_users
from tests.support.rig import Rig
from tests.support.waiting import until

UNGUARDED = POLICY.partition('[[policy]]\nname = "production"')[0]


def cookie(gateway, headers):
    return sign_in(gateway, headers["Authorization"].removeprefix("Bearer "))


def cards(gateway, headers):
    """Those that a page gets as it opens."""
    with httpx.stream("GET", f"{gateway.url}/api/v1/events", headers=headers, **LOCAL) as events:
        return json.loads(next(x for x in events.iter_lines() if x.startswith("data: "))[6:])


def test_the_policy_answers_once_with_two_replicas_and_tells_nobody(rig, receiver, start):  # noqa: F811
    rig.connect_by_hand()
    rig.env["BRIDGE_TEST_PATIENCE_SECONDS"] = 600
    rig.send(runs("before", "git status"))
    start("--notify-after", "1h", "--notify-on", "failed")
    done = set_policy(rig, UNGUARDED)
    assert (done.returncode, done.stderr) == (0, "")
    rig.start("notify", "--notify-after", 0, "--notify-details").wait_ready()
    rig.send(runs("force", "ls; git push --force"), runs("other", "git status; make"))
    # The agent has confirmed no answer so far, and still only one prompt is announced.
    assert receiver.wait().json["message"].startswith("Allow bash: git status; make\n")
    until(lambda: len(rig.commands()) == 2)
    rig.send(e.replied("before"), e.replied("force", reply="reject"), e.replied("other"))
    rig.settle()
    said = [[r[k] for k in ("reply", "answered_by", "via", "message")] for r in rig.history()]
    assert said == [
        ["once", "policy:git", "policy", None],
        ["reject", "policy:no-force-push", "policy", "Open a pull request instead."],
        ["once", None, "terminal", None],
    ]
    assert len(rig.interrupts("asked")) == len(rig.interrupts("resolved")) == 3
    assert (len(rig.commands()), len(receiver.taken)) == (2, 1)

    strict = '[[policy]]\nname = "no-make"\ncommand = "make"\nthen = "reject"'
    tried = map(json.loads, set_policy(rig, strict, "try", "--json").stdout.splitlines())
    assert [(row["then"], row["differs"]) for row in tried] == [(None, False)] * 2 + [
        ("reject", True)
    ]
    assert "Of 3 prompt(s), it would reject 1," in set_policy(rig, strict, "try").stdout
    assert rig.run("policy", "show").stdout == UNGUARDED.rstrip() + "\n"


def test_a_prompt_that_the_policy_cannot_answer_yet_is_announced(rig, receiver, start):  # noqa: F811
    start("--notify-after", 0, "--notify-details")
    set_policy(rig, UNGUARDED)
    assert rig.run("ask", "Look?", "--command", "git log").returncode == 0
    rig.send(runs("unheard", "git status"))
    assert receiver.wait().json["message"].startswith("Allow bash: git status\n")
    rig.connect_by_hand()
    assert until(rig.commands)[0]["answered_by"] == "policy:git"
    assert len(receiver.taken) == 1


def test_require_holds_on_every_way_of_answering(rig):
    rig.worker()
    gateway = start_gateway(rig)
    ada, bob, _ = add(rig, "ada"), add(rig, "bob"), add(rig, "grace")
    ci = Script(rig, gateway, "deploy-ci")
    first = ci.shown()
    assert set_policy(rig).returncode == 0
    says = "Policy 'production': only ada or grace may approve"

    once = {"request_id": first, "reply": "once", "answered_by": "ada"}
    for who in (bob, cookie(gateway, bob), BEARER):
        refused = gateway.post("/api/v1/answer", json=once, headers=who)
        assert (refused.status_code, says in refused.json()["text"]) == (403, True)
    assert says in call(gateway, bob, PERMISSION, once).json()["error"]["message"]
    task = rig.statuses()[0]["statusUpdate"]["taskId"]
    by_message = {"message": message({"request_id": first, "reply": "once"}, taskId=task)}
    assert says in call(gateway, bob, "SendMessage", by_message).json()["error"]["message"]
    by_server = {"BRIDGE_SERVER": gateway.url, "BRIDGE_TOKEN": bob["Authorization"][7:]}
    for env in ({}, by_server):
        refused = rig.run("answer", first, "once", "--by", "ada", env=env)
        assert (refused.returncode, says in refused.stderr) == (1, True), refused.stderr
    assert says in rig.run("pending").stdout
    (bobs,), (adas,) = cards(gateway, bob), cards(gateway, ada)
    assert (bobs["policy"]["may_approve"], adas["policy"]["may_approve"]) == (False, True)
    assert says in bobs["policy"]["text"]
    assert ci.get().json()["state"] == "waiting"

    assert answer(gateway, first, cookie(gateway, ada), reply="once").status_code == 200
    question = ci.shown(id="q", options=["blue", "green"], command=None, input=None)
    assert answer(gateway, question, bob, answers=[["blue"]]).status_code == 403
    assert answer(gateway, question, bob, reply="reject").status_code == 200
    assert call(gateway, ada, PERMISSION, once | {"request_id": ci.shown(id="3")}).json()["result"]
    ci.post(id="4", command="git push --force")
    assert ci.get("4", wait=30).json()["answered_by"] == "policy:no-force-push"
    rig.settle()
    assert [(r["answered_by"], r["via"], r["requested_by"]) for r in rig.history()] == [
        ("ada", "inbox", "deploy-ci"),
        ("bob", "api", "deploy-ci"),
        ("ada", "a2a", "deploy-ci"),
        ("policy:no-force-push", "policy", "deploy-ci"),
    ]


def test_four_eyes_and_the_audit_of_it_all(rig):
    rig.worker()
    gateway = start_gateway(rig)
    ada, grace = add(rig, "ada", "--can", "send"), add(rig, "grace")
    set_policy(rig)
    rig.connect_by_hand("deploy-1")
    sent = {"text": "a s3cret", "runtime": "deploy-1", "message_id": "m"}
    task, _ = (gateway.post("/api/v1/send", json=sent, headers=ada).json()["task_id"] for _ in "12")
    rig.redis.zrem(rig.key("submitted"), task)
    rig.send(e.event("task.started", sessionID=e.ROOT), runtime="deploy-1", task_id=task)
    rig.send(runs("p", "make deploy"), runtime="deploy-1")
    rig.settle()
    refusal = answer(gateway, "p", ada, reply="once").json()["text"]
    assert (
        refusal == "Policy 'production': only grace may approve, and not ada, who began the task."
    )
    assert answer(gateway, "p", grace, reply="always").status_code == 403
    with ThreadPoolExecutor() as pool:
        approval = pool.submit(answer, gateway, "p", grace, reply="once")
        until(lambda: rig.commands("deploy-1")[1:])
        rig.send(e.replied("p"), runtime="deploy-1")
    assert approval.result().status_code == 200
    rig.settle()
    assert [(r["requested_by"], r["answered_by"]) for r in rig.history()] == [("ada", "grace")]

    other = gateway.post("/api/v1/send", json=sent | {"message_id": "n"}, headers=ada).json()
    assert gateway.post(
        "/api/v1/cancel", json={"task_id": other["task_id"]}, headers=ada
    ).is_success
    cookie(gateway, grace)
    paired = rig.run("pair", "grace", "--json", "--public-url", "https://inbox.example.com")
    sign_in(gateway, code := json.loads(paired.stdout)["code"])
    rig.run("tokens", "revoke", "grace")
    listed, me = rig.run("audit", "--json", "--since", "1h").stdout, Actor.local().name
    assert [(r["action"], r["by"], r["via"]) for r in map(json.loads, listed.splitlines())] == [
        *[("token_added", me, "redis")] * 2,
        ("policy_set", me, "redis"),
        *[("message", "ada", "api")] * 2,
        ("cancel", "ada", "api"),
        ("signed_in", "grace", "inbox"),
        ("pairing_code", me, "redis"),
        ("paired", "grace", "inbox"),
        ("token_revoked", me, "redis"),
    ]
    assert not any(secret in listed for secret in ("s3cret", "ibt_", code))
    assert "signed_in  via inbox  by (verified) grace" in rig.run("audit").stdout


@pytest.fixture
async def bridge(rig):
    rig.worker()
    rig.connect_by_hand()
    rig.send(runs("force", "git push --force"), runs("ls", "ls"))
    rig.settle()
    async with rig.client() as bridge:
        yield bridge


async def store(bridge, text):
    (stream,) = bridge.scope
    await Policies(stream.connection, stream.stream).set(text, 0, Actor.local())


async def test_a_policy_that_is_set_while_an_answer_is_checked_stops_it(rig, bridge, monkeypatch):
    judge = Policy.refusal

    async def judge_and_then_set(policy, *arguments):
        if policy.is_empty:
            await store(bridge, UNGUARDED)
        return await judge(policy, *arguments)

    monkeypatch.setattr(Policy, "refusal", judge_and_then_set)
    with pytest.raises(errors.RefusedByPolicy, match="Open a pull request"):
        await bridge.answer("force", "once")
    with pytest.raises(errors.SettingError, match="only the policy's own"):
        await bridge.answer("ls", "once", answered_by="policy:git")
    assert rig.commands() == []
    with pytest.raises(errors.AnswerUnconfirmed):
        await bridge.answer("ls", "once", timeout=0)
    assert [command["request_id"] for command in rig.commands()] == ["ls"]
    assert "no process applies the policy" in rig.run("status").stderr

    faulty = set_policy(rig)
    assert (faulty.returncode, "line 16: the approver 'ada'" in faulty.stderr) == (2, True)
    assert rig.run("policy", "show").stdout.strip() == UNGUARDED.strip()


async def test_while_a_long_prompt_is_judged_others_are_answered(rig, bridge, monkeypatch):
    await store(bridge, UNGUARDED)
    rig.send(runs("long", "".join(f"ls {n}\n" for n in range(1000)) + "git push --force"))
    rig.settle()
    rule, begun, may_end = policies.rule, threading.Event(), threading.Event()

    def held_if_long(entries, runtime, kind, details):
        if "\n" in details.command:
            assert threading.current_thread() is not threading.main_thread()
            begun.set()
            may_end.wait(60)
        return rule(entries, runtime, kind, details)

    monkeypatch.setattr(policies, "rule", held_if_long)
    long = asyncio.create_task(bridge.answer("long", "once"))
    await jobs.until(lambda: begun.is_set() or long.done())
    with pytest.raises(errors.AnswerUnconfirmed):
        await bridge.answer("ls", "once", timeout=0)
    may_end.set()
    with pytest.raises(errors.RefusedByPolicy, match="Open a pull request"):
        await long
    assert [command["request_id"] for command in rig.commands()] == ["ls"]


async def test_with_a_policy_that_cannot_be_read_nothing_is_approved(rig, bridge):
    await store(bridge, UNGUARDED + 'from_a_later_release = "x"')
    with pytest.raises(errors.RefusedByPolicy, match="cannot be read"):
        await bridge.answer("ls", "once")
    assert "cannot be read" in rig.run("status").stderr
    with pytest.raises(errors.AnswerUnconfirmed):
        await bridge.answer("force", "reject", timeout=0)
    assert set_policy(rig, "policy = []".encode("utf-16")).returncode == 0
    with pytest.raises(errors.AnswerUnconfirmed):
        await bridge.answer("ls", "once", timeout=0)
    assert [command["reply"] for command in rig.commands()] == ["reject", "once"]


async def test_the_audit_is_bounded_in_size_and_in_age(rig):
    async with rig.client() as bridge:
        for _ in range(600):
            await store(bridge, "policy = []")
    worker = rig.worker("--history-bytes", "1MiB")
    until(lambda: 300 < rig.redis.xlen(rig.key("audit")) < 400)
    assert "went for lack of room" in rig.run("audit").stderr
    worker.stop()
    rig.worker("--history-retention", "1")
    until(lambda: rig.redis.xlen(rig.key("audit")) == 0)


@pytest.mark.live
def test_with_the_documented_redis_users_and_across_a_killed_gateway(start_redis):
    server = start_redis(*documented_users())

    def user(name):
        return {"BRIDGE_REDIS_URL": f"redis://{name}:PASSWORD@127.0.0.1:{server.port}"}

    with Rig(server.url, stream="runtime-events") as rig:
        rig.env = user("bridge")
        rig.worker()
        gateway = start_gateway(rig)
        text = '[[policy]]\nname = "quiet"\npermission = "question"\nthen = "reject"\nmessage="No"'
        assert set_policy(rig, text).stderr == ""
        gateway.kill()
        rig.connect_by_hand()
        rig.send(e.question("q"))
        rig.settle()
        assert "Policy 'quiet' rejects this" in rig.run("pending", env=user("subscriber")).stdout
        assert "policy_set" in rig.run("audit", env=user("auditor")).stdout
        assert rig.run("policy", "show", env=user("auditor")).stdout.strip() == text
        assert set_policy(rig, "policy = []", "try").returncode == 0
        until(lambda: "no process applies" in rig.run("status").stderr)
        start_gateway(rig)
        until(rig.commands)
        assert [(c["reply"], c["message"]) for c in rig.commands()] == [("reject", "No")]


def test_a_prompt_that_is_asked_again_keeps_who_began_its_task(rig):
    rig.worker()
    gateway, ada = start_gateway(rig), add(rig, "ada", "--can", "send")
    rig.connect_by_hand("laptop")
    task = gateway.post("/api/v1/send", json={"text": "Go"}, headers=ada).json()["task_id"]
    for number, runtime in enumerate(["laptop", "laptop", "laptop", "another"]):
        turn = e.busy(), e.asked(f"p{number}"), e.ended(task)
        rig.send(*turn, runtime=runtime, task_id=task)
    rig.settle()
    assert [record["requested_by"] for record in rig.history()] == ["ada", "ada", "ada", None]
