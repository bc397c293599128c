"""What any release has stored opens whole in this one."""

import json
from pathlib import Path

import pytest

from interrupt_bridge.store.keys import FORMAT
from tests.formats.record import CROWD, FINISHED, STREAM, TEN_YEARS, TEXT
from tests.support import events as e
from tests.support.a2a import rpc, send, start_gateway
from tests.support.model import check_promise
from tests.support.rig import Rig
from tests.support.waiting import until


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, start_redis):
    with Rig(start_redis().url, stream=STREAM) as rig:
        for line in Path(__file__).with_name(f"{request.param}.jsonl").read_text().splitlines():
            rig.redis.execute_command(*(word.encode("latin-1") for word in json.loads(line)))
        yield rig


def briefs_of(rig, context):
    contexts = (update["statusUpdate"]["contextId"] for update in rig.statuses())
    return [brief for brief, its in zip(rig.briefs(), contexts, strict=False) if its == context]


async def test_prompts_wait_on_and_are_resolved_once(stored):
    stored.worker(*TEN_YEARS)
    async with stored.client() as bridge:
        assert {u.interrupt.request_id async for u in bridge.pending()} == {"q", *CROWD}
    before, finished = briefs_of(stored, e.ROOT), briefs_of(stored, "done")

    stored.send(*FINISHED, e.asked("p1"), e.replied("p0"), e.asked("early"), e.abort())
    stored.settle()
    assert briefs_of(stored, "done") == finished
    added = briefs_of(stored, e.ROOT)[len(before) :]
    assert [brief for brief in added if "replied" in brief] == [
        "working resolved p0 replied once",
        "working resolved early replied once",
    ]
    assert (sum("expired" in brief for brief in added), added[-1]) == (len(CROWD), "canceled")
    check_promise(stored.log())
    recorded = {record["request_id"]: record for record in stored.history()}
    assert recorded.keys() == {"q", "early", *CROWD}
    assert recorded["q"]["details"]["questions"]


def test_tasks_messages_and_dead_letters_can_be_read(stored):
    stored.worker(*TEN_YEARS)
    gateway = start_gateway(stored)
    tasks = {task["contextId"]: task["id"] for task in rpc(gateway, "ListTasks", {})["tasks"]}
    assert tasks.keys() == {"done", e.ROOT, "c1"}
    (artifact,) = rpc(gateway, "GetTask", {"id": tasks[e.ROOT]})["artifacts"]
    assert artifact["parts"][0]["text"] == TEXT
    assert send(gateway, messageId="m1", contextId="c1")["task"]["id"] == tasks["c1"]
    assert "invalid JSON" in stored.run("dead-letters", "list").stdout


def test_all_of_it_is_forgotten_in_time(stored):
    stored.send(e.abort())
    stored.worker("--dedup-window", 1)
    until(lambda: stored.redis.hlen(stored.key("state")) == 1, timeout=120)
    assert stored.redis.zcount(stored.key("tasks"), 0, "+inf") == 0
