"""Every decision is on record."""

import asyncio
import csv
import io
import json
from datetime import UTC, datetime, timedelta

import pytest

from interrupt_bridge import Client, errors
from tests.support import events as e
from tests.support.rig import Rig
from tests.support.waiting import eventually, until

ANSWER = "resolution", "reason", "reply", "answers", "message", "answered_by", "verified"


def said(record):
    return {name: record[name] for name in ANSWER if record[name]}


async def test_each_way_that_a_prompt_ends_has_one_record(rig):
    rig.worker()
    rig.connect_by_hand()
    rig.send(e.asked("bridge", metadata={"command": "ls", "sql": "DROP"}), e.question("screen"))
    rig.send(e.asked("late", expiresIn=0.1), e.asked("lost"))
    rig.settle()
    async with rig.client() as bridge:
        answering = asyncio.create_task(
            bridge.answer("bridge", "reject", message="No", answered_by="ada")
        )
        with pytest.raises(errors.AnswerUnconfirmed):
            await bridge.answer(
                "lost", "reject", message="Never arrived", answered_by="ada", timeout=0
            )
        await eventually(lambda: "bridge" in str(rig.commands()))
        forged = e.event("permission.replied", requestID="lost", reply="once", verified=True)
        rig.send(
            e.replied("bridge", reply="reject"), e.answered("screen"), e.answered("screen"), forged
        )
        rig.send(e.asked("brief"), e.replied("brief"))
        await answering
        await eventually(lambda: len(rig.history()) == 5)
        typed = [record async for record in bridge.history(since=timedelta(hours=1))]
        assert [record.model_dump(mode="json")["resolved_at"] for record in typed] == [
            r["resolved_at"] for r in rig.history()
        ]
        assert [record.request_id async for record in bridge.history(by="ada")] == ["bridge"]
        assert [r async for r in bridge.history(since=datetime.now(UTC) + timedelta(hours=1))] == []
    records = {record["request_id"]: record for record in rig.history()}
    assert {name: said(record) for name, record in records.items()} == {
        "bridge": {
            "resolution": "replied",
            "reply": "reject",
            "message": "No",
            "answered_by": "ada",
        },
        "screen": {"resolution": "replied", "answers": [["Yes"]]},
        "late": {"resolution": "expired", "reason": "deadline"},
        "lost": {"resolution": "replied", "reply": "once"},
        "brief": {"resolution": "replied", "reply": "once"},
    }
    asked = rig.statuses()[0]["statusUpdate"]
    assert records["bridge"]["details"] == asked["metadata"]["shared"]["interrupt"]["details"]
    assert (records["bridge"]["asked_at"], records["bridge"]["task_id"]) == (
        asked["status"]["timestamp"],
        asked["taskId"],
    )
    assert rig.redis.hlen(rig.key("answers")) <= 1


def test_a_record_has_the_details_that_were_published_whatever_they_hold(rig):
    rig.worker()
    lookalikes = {"a": 1, "timestamp": "x", "details": {"b": 2, "display_message": "forged"}}
    lookalikes |= {"c": {"d": {"e": {}}}, "bridge": {}, "numbers": [10**30, 1e-7, -0.0]}
    asks = [e.question("question")]
    for size in (0, 1400, 5000, 300_000):
        command = 'é\u202e\n,"display_message":"' + "x" * size
        asks += [e.asked(f"p{size}", input=lookalikes, metadata={"command": command})]
    # One session's prompts are resolved by the commit that asks them, and the other's later.
    rig.send(*asks, runtime="later")
    rig.settle()
    rig.send(e.idle(), runtime="later")
    rig.send(*[e.event("server.heartbeat")] * 20, *asks, e.idle())
    rig.settle()
    published = [interrupt["details"] for interrupt in rig.interrupts("asked")]
    assert [record["details"] for record in rig.history()] == published
    assert len(published) == 2 * len(asks)


@pytest.mark.usefixtures("either_way")
def test_the_command_filters_and_its_csv_is_safe_in_a_spreadsheet(rig):
    rig.worker()
    commands = ["=cmd|' /C calc'!A0", " @SUM(1)", "-1+1", 'say "a,b"\n\x1b[2J', "x" * 40_000 + "=1"]
    for number, command in enumerate(commands):
        reply = e.event(
            "permission.replied", requestID=f"p{number}", reply="once", answeredBy="+ada"
        )
        rig.send(e.asked(f"p{number}", metadata={"command": command}), reply, runtime=f"r{number}")
    rig.settle()
    done = rig.run("history", "--csv", "--by", "+ada", "--since", "7d")
    assert "complete since" in done.stderr
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert [row["command"] for row in rows[:4]] == [
        *(f"'{c}" for c in commands[:3]),
        'say "a,b"\n\\x1b[2J',
    ]
    assert (rows[0]["answered_by"], rows[0]["verified"]) == ("'+ada", "false")
    assert max(len(cell) for row in rows for cell in row.values()) < 32_767
    text = rig.run("history", "--runtime", "r3", "--since", "2020-01-01").stdout
    assert "p3  r3  once  by (unverified) +ada" in text
    assert text.replace("\n", "").isprintable()
    assert rig.run("history", "--by", "nobody").stdout == "There are no such records.\n"
    assert rig.run("history", "--since", "lately").returncode == 2


@pytest.mark.parametrize("limit", [("--history-bytes", "200 kB"), ("--history-retention", "1s")])
def test_it_is_bounded_and_says_from_when_it_is_complete(rig, limit):
    rig.worker(*limit)
    began = int(rig.redis.hget(rig.key("meta"), "history_since"))
    for number in range(100):
        rig.send(e.asked(f"p{number}", metadata={"command": "x" * 5000}), e.replied(f"p{number}"))
    rig.settle()
    until(lambda: int(rig.redis.hget(rig.key("meta"), "history_bytes")) <= 200_000)
    assert rig.redis.memory_usage(rig.key("history"), samples=0) < 220_000
    assert int(rig.redis.hget(rig.key("meta"), "history_since")) > began
    cut = json.loads(rig.run("status", "--json").stdout)["history_cut"]
    assert ("for lack of room" in rig.run("history").stderr) == (cut > 0) == ("bytes" in limit[0])
    if "bytes" in limit[0]:
        assert cut + len(rig.history()) == 100
        kept = [record["request_id"] for record in rig.history()]
        assert len(kept) > 10
        assert kept == [f"p{number}" for number in range(100 - len(kept), 100)]


@pytest.mark.usefixtures("either_way")
async def test_a_damaged_record_costs_only_itself_and_is_reported(rig, caplog):
    worker = rig.worker()
    rig.send(e.asked("before"), e.replied("before"))
    rig.settle()
    ((_, good),) = rig.redis.xrange(rig.key("history"))
    damaged = [
        {"note": "not a record"},
        good | {b"details": b"{"},
        good | {b"details": b'{"command":"ls"}'},
        good | {b"details": good[b"details"].replace(b'["ls"]', b"5")},
        good | {b"ending": b"\xff"},
        good | {b"ending": good[b"ending"].replace(b'"once"', b'"maybe"')},
        good | {b"ending": good[b"ending"].replace(b'"permission",', b'"permission",99999')},
        good | {b"asked_at": b"x"},
        good | {b"said": b"[]", b"claim": b"1"},
        {"asked": "{", "resolved": "{}"},
    ]
    ids = [rig.redis.xadd(rig.key("history"), fields).decode() for fields in damaged]
    rig.send(e.asked("after"), e.replied("after"))
    rig.settle()
    for form in ([], ["--json"], ["--csv"]):
        done = rig.run("history", *form)
        assert (done.returncode, "before" in done.stdout, "after" in done.stdout) == (0, True, True)
        assert all(f"record {each} " in done.stderr for each in ids)
    async with rig.client() as bridge:
        assert [record.request_id async for record in bridge.history()] == ["before", "after"]
    assert caplog.text.count("cannot be read") == len(damaged)
    worker.stop()
    rig.worker("--history-retention", 1)
    until(lambda: not rig.redis.xlen(rig.key("history")))


def test_retention_goes_on_after_records_that_the_size_never_counted(rig):
    worker = rig.worker()
    rig.send(e.asked("counted"), e.replied("counted"))
    rig.settle()
    worker.stop()
    history, (seconds, _) = rig.key("history"), rig.redis.time()
    rig.redis.xadd(history, {"note": "x" * 5000})
    # Its id keeps this one until a later sweep than the other two.
    rig.redis.xadd(history, {"note": "x"}, id=f"{(seconds + 4) * 1000}-0")
    rig.worker("--history-retention", 1)
    until(lambda: not rig.redis.xlen(history))
    assert rig.redis.hget(rig.key("meta"), "history_bytes") == b"0"


async def test_several_streams_are_read_in_pages_and_in_one_order_of_time(rig):
    with Rig(rig.url) as other:
        rig.worker(env={"BRIDGE_STREAM": f"{rig.stream},{other.stream}"})
        for number in range(12):
            each = other if number % 3 else rig
            each.send(
                e.asked(str(number), metadata={"command": "x" * 400_000}), e.replied(str(number))
            )
            each.settle()
        async with Client(rig.url, streams=[rig.stream, other.stream]) as bridge:
            assert [int(record.request_id) async for record in bridge.history()] == list(range(12))
        assert json.loads(rig.run("history", "--json").stdout.splitlines()[-1])["request_id"] == "9"
