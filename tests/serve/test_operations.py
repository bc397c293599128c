import base64
import json
import sys

import pytest
from faststream.redis import RedisBroker

from tests.support import events as e
from tests.support.waiting import until

MIB = 1024 * 1024
BUGGY_WORKER = """
from interrupt_bridge.cli import main
from interrupt_bridge.lifecycle import tasks

ask = tasks.ask

def ask_then_fail(state, task, event, request_id, *rest):
    ask(state, task, event, request_id, *rest)
    if request_id == "cursed":
        raise ZeroDivisionError("a secret command")

tasks.ask = ask_then_fail
main()
"""


@pytest.mark.live
def test_metrics_and_status_describe_the_stream(rig):
    worker = rig.worker()
    rig.send(e.asked("p1"), e.asked("p1"), e.asked("p2"), e.replied("p1"), e.event("noise"))
    rig.add([{"event": "{"}])
    until(lambda: worker.metric("bridge_events_total", stream=rig.stream) == 6)
    assert worker.metric("bridge_events_total", type="permission.asked", outcome="applied") == 2
    for outcome in ("suppressed", "ignored", "dead"):
        assert worker.metric("bridge_events_total", outcome=outcome) == 1
    assert worker.metric("bridge_suppressed_total", reason="already_pending") == 1
    assert worker.metric("bridge_answer_seconds_count") == 1
    assert worker.metric("bridge_pending") == worker.metric("bridge_dead_letters") == 1
    assert worker.metric("bridge_oldest_pending_seconds") > 0

    assert len(json.loads(rig.run("status", "--json").stdout)["workers"]) == 1
    worker.stop()
    rig.send(e.busy(), e.idle())
    status = json.loads(rig.run("status", "--json").stdout)
    assert (status["lag"], status["pending"], status["dead_letters"]) == (2, 1, 1)
    assert rig.run("status").stdout.splitlines()[1].split()[:3] == [rig.stream, "2", "1"]


async def test_a_faststream_producer_needs_no_adapter(rig):
    rig.worker()
    async with RedisBroker(rig.url) as producer:
        await producer.publish(e.asked("p1"), stream=rig.stream)
    rig.add([{"type": "permission.replied", "properties": '{"request_id": "p1"}'}])
    rig.settle()
    assert rig.briefs() == ["input-required asked p1", "working resolved p1 replied"]


def test_bad_input_keeps_its_bytes_and_a_huge_diff_is_delivered(rig):
    rig.worker()
    huge = e.entry(e.asked("big", patterns=["x" * 9 * MIB]))
    deep = '{"type":"x","properties":' + "[" * 100_000 + "]" * 100_000 + "}"
    wide = {f"field{n}": "x" for n in range(9000)}
    rig.add([huge, {"event": deep}, {"event": b"\xff"}, wide])
    rig.send(e.asked("edit", metadata={"diff": "+line\n" * 2 * MIB}))
    rig.settle()
    (update,) = rig.log()
    details = update["statusUpdate"]["metadata"]["shared"]["interrupt"]["details"]
    assert (len(details["diff"]), details["diff_truncated"]) == (64 * 1024, True)

    letters = list(map(json.loads, rig.run("dead-letters", "list", "--json").stdout.splitlines()))
    assert [letter["truncated"] for letter in letters] == [True, False, False, True]
    assert letters[0]["fields"]["event"] == huge["event"][: 64 * 1024]
    assert letters[1]["fields"]["event"] == deep
    assert base64.b64decode(letters[2]["fields_base64"]["event"]) == b"\xff"
    done = rig.run("dead-letters", "retry", letters[0]["id"])
    assert (done.returncode, len(rig.dead())) == (1, 4)
    assert "only its start was kept" in done.stderr


def test_a_bug_in_the_rules_costs_one_event_until_it_is_retried(rig):
    buggy = rig.worker(command=[sys.executable, "-c", BUGGY_WORKER])
    cursed = e.with_id("evt_1", e.asked("cursed"))
    rig.send(e.asked("p1"), cursed, e.asked("p2"), *[e.event("noise")] * 1200, runtime="r")
    rig.settle()
    assert rig.briefs() == ["input-required asked p1", "input-required asked p2"]
    assert b"ZeroDivisionError" in rig.dead()[0][b"reason"]
    assert buggy.logged("a bug")
    assert "secret" not in buggy.stderr
    buggy.stop()

    rig.worker()
    assert rig.run("dead-letters", "retry", "1-1").returncode == 1
    assert rig.run("dead-letters", "retry", "--all").stdout == "Retried 1.\n"
    rig.settle()
    assert (rig.briefs()[-1], rig.dead()) == ("input-required asked cursed", [])
    assert rig.log()[-1]["statusUpdate"]["metadata"]["bridge"]["runtime"] == "r"


def test_a_wrong_declaration_is_named_and_hides_no_other_runtime(rig):
    rig.connect_by_hand("good")
    rig.redis.hset(rig.key("connectors"), "bad", '{"until": 1, "commands": []}')
    done = rig.run("status", "--json")
    assert list(json.loads(done.stdout)["runtimes"]) == ["good"]
    assert "'bad' is ignored: 'owner: Field required'" in done.stderr
