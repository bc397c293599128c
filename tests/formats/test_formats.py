"""What any release has stored opens whole in this one."""

import json
from pathlib import Path

import pytest

from interrupt_bridge.store.keys import FORMAT
from tests.formats.record import ADA, CROWD, FINISHED, STREAM, TEAM, TEN_YEARS, TEXT, restore
from tests.gateway.test_tokens import call
from tests.support import events as e
from tests.support.a2a import rpc, send, start_gateway
from tests.support.model import check_promise
from tests.support.rig import Rig
from tests.support.waiting import until

FIRST = Path(__file__).with_name("1.jsonl")
SAVED = sorted(FIRST.parent.glob("*.jsonl"))


def test_this_format_has_a_saved_store():
    assert any(path.stem.partition("-")[0] == str(FORMAT) for path in SAVED)


@pytest.fixture(params=SAVED, ids=lambda path: path.stem)
def saved(request):
    return request.param


@pytest.fixture
def stored(saved, start_redis):
    with Rig(start_redis().url, stream=STREAM) as rig:
        restore(rig.redis, saved)
        yield rig


def briefs_of(rig, context):
    contexts = (update["statusUpdate"]["contextId"] for update in rig.statuses())
    return [brief for brief, its in zip(rig.briefs(), contexts, strict=False) if its == context]


async def test_prompts_wait_on_and_are_resolved_once(stored, saved):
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
    on_record = [] if saved == FIRST else ["closed"]  # The first release kept no history.
    recorded = {record["request_id"]: record for record in stored.history()}
    assert recorded.keys() == {"q", "early", *CROWD, *on_record}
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


@pytest.mark.parametrize("saved", sorted({*SAVED} - {FIRST}), ids=lambda p: p.stem)
def test_tokens_the_history_cursors_pushes_and_usage_go_on(stored):
    with Rig(stored.url, stream=TEAM) as rig:
        assert json.loads(rig.run("status", "--json").stdout)["targets"]
        rig.worker(*TEN_YEARS)
        gateway = start_gateway(rig, "--push-allow", "https://hooks.example.com")
        ada = {"Authorization": f"Bearer {ADA}"}
        (task,) = call(gateway, ada, "ListTasks", {"historyLength": 1}).json()["result"]["tasks"]
        assert task["history"][0]["parts"][1]["filename"] == "notes.txt"
        pushes = rpc(gateway, "ListTaskPushNotificationConfigs", {"taskId": task["id"]})
        assert [push["id"] for push in pushes["configs"]] == ["hook"]
        rig.send(e.step("s1", input=7), e.step("s2", input=2), e.replied("whole"), e.idle())
        rig.settle()
        assert rig.log()[-1]["statusUpdate"]["metadata"]["shared"]["usage"]["input_tokens"] == 9
        refused, whole = rig.history()
        said = [refused[name] for name in ("reply", "message", "answered_by", "verified")]
        assert said == ["reject", "Use staging", "ada", True]
        assert whole["details"]["input"] == {"query": "DROP TABLE t"}
        check_promise(rig.log())


def test_all_of_it_is_forgotten_in_time(stored):
    stored.send(e.abort())
    stored.worker("--dedup-window", 1)
    until(lambda: stored.redis.hlen(stored.key("state")) == 1, timeout=120)
    assert stored.redis.zcount(stored.key("tasks"), 0, "+inf") == 0
    assert not any(stored.redis.hkeys(stored.key("messages")))
