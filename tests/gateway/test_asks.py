"""Durable asks over HTTP: one prompt for an id, one decision, and only for the token that asked."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from interrupt_bridge import errors
from interrupt_bridge.client.asks import Asks
from interrupt_bridge.store.asks import MOST_A_MINUTE, MOST_BYTES_A_DAY, MOST_NAMES_A_DAY, MOST_OPEN
from interrupt_contracts.asks import Ask, WhichAsk
from tests.gateway.test_tokens import add
from tests.support import events as e
from tests.support.a2a import BEARER, PERMISSION, QUESTION, rpc, send, start_gateway, state
from tests.support.rig import windows_of
from tests.support.waiting import eventually, until

DEPLOY = {"id": "run-1", "text": "Deploy 1.4?", "command": "make deploy", "input": {"a": 1, "b": 2}}


class Script:
    def __init__(self, rig, gateway, name="ci", *flags):
        self.gateway, self.headers = gateway, add(rig, name, "--can", "ask", *flags)

    def post(self, **changes):
        return self.gateway.post("/api/v1/asks", json=DEPLOY | changes, headers=self.headers)

    def get(self, key="run-1", verb="GET", **query):
        return self.gateway.request(verb, f"/api/v1/asks/{key}", params=query, headers=self.headers)

    def shown(self, **changes):
        until(lambda: self.post(**changes).json()["shown"])
        return self.post(**changes).json()["request_id"]


@pytest.fixture
def ci(rig, gateway):
    return Script(rig, gateway)


def answer(gateway, request_id, who=BEARER, **said):
    return gateway.post("/api/v1/answer", json={"request_id": request_id} | said, headers=who)


def outcome(decision):
    return [decision[name] for name in ("reply", "answers", "message", "answered_by", "verified")]


def test_an_id_is_one_prompt_whose_decision_update_and_record_agree(rig, gateway, ci):
    ada = add(rig, "ada")
    with ThreadPoolExecutor() as pool:
        (request_id,) = set(pool.map(lambda _: ci.post().json()["request_id"], range(6)))
        assert ci.shown(input={"b": 2, "a": 1}, expires_in=1) == request_id
        waiting = pool.submit(ci.get, wait=600)

        listed = rig.run("pending")
        assert (listed.stderr, "offline" in listed.stdout) == ("", False)
        assert "Request: Deploy 1.4?" in listed.stdout
        assert "Command: make deploy" in listed.stdout
        assert gateway.get("/api/v1/me", headers=ada).json()["runtimes"] == []
        assert gateway.get("/api/v1/sessions", headers=ada).json()["sessions"] == []

        assert answer(gateway, request_id, reply="always").json()["error"] == "AnswerNotOffered"
        assert answer(gateway, request_id, ci.headers, reply="once").status_code == 403
        assert answer(gateway, request_id, ada, reply="once").status_code == 200
        decision = waiting.result().json()
    assert answer(gateway, request_id, reply="reject").json()["error"] == "AlreadyAnswered"
    assert decision["state"] == "approved"
    assert decision == ci.post().json() == ci.get(verb="DELETE").json()
    assert rig.briefs() == [
        f"input-required asked {request_id}",
        f"working resolved {request_id} replied once",
        "completed",
    ]
    (record,) = rig.history()
    assert outcome(record) == outcome(decision) == ["once", None, None, "ada", True]
    assert (record["runtime"], record["delivery"]) == ("ci", "confirmed")


def test_an_approval_reaches_neither_other_content_nor_another_token(rig, gateway):
    ci = Script(rig, gateway, "ci", "--runtime", "ci*")
    answer(gateway, ci.shown(), reply="once")
    others = {"text": "Deploy 1.5?", "command": None, "input": {"a": 1}, "options": ["a"]}
    for name, value in (others | {"free_text": True, "runtime": "ci-2"}).items():
        refused = ci.post(**{name: value})
        assert (refused.status_code, refused.json()["error"]) == (409, "AskConflict"), name
    assert ci.post().json()["state"] == "approved"

    stranger = Script(rig, gateway, "c[i]*")
    assert [stranger.get(verb=verb).status_code for verb in ("GET", "DELETE")] == [404, 404]
    assert [stranger.post(runtime=name).status_code for name in ("ci", None)] == [403, 200]
    assert stranger.get().json()["state"] == "waiting"
    rig.run("tokens", "revoke", "ci")
    assert (ci.get().status_code, Script(rig, gateway).get().status_code) == (401, 404)


def test_a2a_answers_and_cancels_an_ask_and_an_event_cannot_approve_one(rig, gateway, ci):
    ids = [ci.shown(id=key) for key in "abcde"] + [ci.shown(id="f", options=["eu", "us"])]
    tasks = [update["statusUpdate"]["taskId"] for update in rig.statuses()]
    assert rpc(gateway, PERMISSION, {"request_id": ids[0], "reply": "reject", "message": "No"})[
        "ok"
    ]
    assert "task" in send(gateway, {"request_id": ids[1], "reply": "once"}, taskId=tasks[1])
    assert rpc(gateway, "CancelTask", {"id": tasks[2]})["status"]["state"].endswith("CANCELED")
    assert ci.get("d", "DELETE").json()["state"] == "expired"
    assert answer(gateway, ids[3], reply="once").json()["error"] == "RequestExpired"
    rig.send(e.event("permission.replied", requestID=ids[4], reply="once"), runtime="ci")
    assert answer(gateway, ids[5], answers=[["mars"]]).json()["error"] == "AnswerNotOffered"
    assert rpc(gateway, QUESTION, {"request_id": ids[5], "answers": [["us"]]})["ok"]
    rig.settle()

    decisions = [ci.get(key).json() for key in "abcdef"]
    states = ["rejected", "approved", "expired", "expired", "expired", "approved"]
    assert [each["state"] for each in decisions] == states
    assert (decisions[0]["message"], decisions[5]["answers"]) == ("No", [["us"]])
    assert [state(gateway, task) for task in tasks].count("COMPLETED") == 4
    assert b"No" not in b"".join(rig.redis.hvals(rig.key("state")))


def test_an_empty_answer_is_no_go_ahead(rig, gateway, ci):
    asked = ci.shown(free_text=True)
    for empty in ([], [""], [" "]):
        assert "no empty answer" in answer(gateway, asked, answers=[empty]).json()["text"]
    taken = answer(gateway, asked, answers=[["eu"]], message="Not before noon").json()
    assert taken["message_passed"]
    assert outcome(ci.get().json())[1:3] == [[["eu"]], "Not before noon"]


def test_a_bad_ask_is_refused_with_its_cause(rig, ci):
    rig.connect_by_hand("ci")
    assert "is an agent's" in ci.post().json()["text"]
    rig.redis.hdel(rig.key("connectors"), "ci")
    for changes, cause in (
        ({"id": "../me"}, "id"),
        ({"text": " \n"}, "text"),
        ({"text": "x" * 4001}, "4000"),
        ({"command": "é" * 40_000}, "64 KiB"),
        ({"comand": "rm -r /"}, "comand"),
        ({"options": ["a", "a"]}, "the same"),
        ({"expires_in": 0}, "expires_in"),
    ):
        refused = ci.post(**changes)
        assert (refused.status_code, cause in refused.json()["text"]) == (400, True), changes
    assert rig.redis.xlen(rig.stream) == 0
    # With no options it is still a permission, so that no answer can pass for a yes.
    assert ci.shown(options=[], text="x" * 4000, command="é" * 30_000).startswith("per_")


async def test_a_caller_has_only_so_many_new_and_waiting_asks(rig, bridge):
    asks, other = Asks(bridge.scope, "ci"), Asks(bridge.scope, "other")
    rig.worker()

    async def make(numbers):
        return [await asks.ask(Ask(id=f"k{number}", text="Go?")) for number in numbers]

    def a_minute_passes():
        (recent,) = rig.redis.keys(rig.key("asks:" + "?" * 32))
        rig.redis.zunionstore(recent, {recent: 0})

    await make(range(MOST_A_MINUTE))
    with pytest.raises(errors.TooManyAsks, match="a minute"):
        await make([MOST_OPEN])
    a_minute_passes()
    await make(range(MOST_OPEN))
    with pytest.raises(errors.TooManyAsks, match="waiting"):
        await make([MOST_OPEN])
    await asks.withdraw(WhichAsk(id="k0"))
    rig.settle()
    assert (await make([MOST_OPEN]))[0].state == "waiting"
    assert (await other.ask(Ask(id="k", text="Go?"))).state == "waiting"


def test_a_token_has_only_so_many_names_and_bytes_a_day(rig, ci):
    assert ci.post().status_code == 200
    (today,) = rig.redis.keys(rig.key("asks:*:today"))
    assert 0 < rig.redis.ttl(today) <= 86400
    rig.redis.hset(today, mapping={f"ci~{number}": "" for number in range(2, MOST_NAMES_A_DAY)})
    replies = [ci.post(id=f"k{number}", runtime=f"ci~{number}") for number in (900, 901, 2)]
    assert [each.status_code for each in replies] == [200, 429, 200]
    rig.redis.hset(today, "", MOST_BYTES_A_DAY - 10_000)
    assert "MiB of asks a day" in ci.post(id="large", command="x" * 10_000).json()["text"]
    assert [ci.post(id=key).status_code for key in ("small", "run-1")] == [200, 200]


async def test_of_answers_and_a_withdrawal_one_wins_and_all_are_told_the_truth(rig, bridge):
    asks = Asks(bridge.scope, "ci")
    rig.worker()
    made = [await asks.ask(Ask(id=f"k{number}", text="Go?")) for number in range(12)]
    rig.settle()

    async def race(number, ask):
        async def withdraw():
            for _ in range(number % 6):
                await bridge.offsets()
            await asks.withdraw(WhichAsk(id=ask.id))

        replies = ("once", "reject")[:: -1 if number % 2 else 1]
        calls = [bridge.answer(ask.request_id, reply) for reply in replies]
        *results, _ = await asyncio.gather(*calls, withdraw(), return_exceptions=True)
        assert all(each is None or isinstance(each, errors.AnswerError) for each in results)
        return [reply for reply, error in zip(replies, results, strict=True) if not error]

    winners = [await race(*each) for each in enumerate(made)]
    rig.settle()
    decisions = [await asks.ask(Ask(id=ask.id, text="Go?")) for ask in made]
    assert [[each.reply] * bool(each.reply) for each in decisions] == winners
    assert [each["reply"] for each in rig.history()] == [each.reply for each in decisions]


async def test_without_a_worker_the_deadline_and_an_answer_still_hold(rig, bridge):
    asks, worker = Asks(bridge.scope, "ci"), rig.worker()
    answered = await asks.ask(Ask(id="a", text="Go?"))
    rig.settle()
    worker.kill()
    await bridge.answer(answered.request_id, "once", timeout=0)
    assert (await asks.ask(Ask(id="a", text="Go?"))).state == "approved"
    late = await asks.ask(Ask(id="b", text="Go?", expires_in=0.01, wait=30))
    assert (late.state, late.shown) == ("expired", False)

    lost = await asks.ask(Ask(id="c", text="Go?"))
    rig.redis.xdel(rig.stream, rig.redis.xrevrange(rig.stream, count=1)[0][0])
    assert (again := await asks.ask(Ask(id="c", text="Go?"))).request_id != lost.request_id
    rig.worker()
    rig.settle()
    assert [(each["reply"], each["reason"]) for each in rig.history()] == [
        ("once", None),
        (None, "deadline"),
    ]
    assert [each.interrupt.request_id async for each in bridge.pending()] == [again.request_id]


async def test_a_decision_is_forgotten_with_its_task_and_not_while_it_waits(rig):
    rig.worker(*windows_of(3), "--interrupt-ttl", 600)
    ci = Script(rig, gateway := start_gateway(rig))
    first = ci.shown()
    answer(gateway, ci.shown(id="later"), reply="reject")
    await eventually(lambda: ci.get("later").status_code == 404)
    assert answer(gateway, first, reply="once").status_code == 200
    await eventually(lambda: ci.get().status_code == 404)
    await eventually(lambda: rig.redis.hlen(rig.key("state")) == 1)
    assert rig.redis.hkeys(rig.key("messages")) == [b""]

    assert ci.shown(text="Drop the database?") != first
    assert answer(gateway, first, reply="once").status_code == 404
    assert ci.get().json()["state"] == "waiting"
