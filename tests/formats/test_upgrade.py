"""A worker of the first release and one of this share a stream."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.faults.common import chunks
from tests.support import events as e
from tests.support.a2a import rpc, send, shared, start_gateway, state
from tests.support.promise import check_promise
from tests.support.waiting import until

FIRST_RELEASE = "f5cf803"


@pytest.fixture(scope="module")
def old_command(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = [
        "git",
        "-C",
        Path(__file__).parents[2],
        "archive",
        FIRST_RELEASE,
        "service",
        "contracts",
    ]
    exported = subprocess.run(archive, capture_output=True)
    if exported.returncode:
        pytest.xfail("this copy has no git history from which to take the first release")
    subprocess.run(["tar", "-x", "-C", folder], input=exported.stdout, check=True)
    paths = os.pathsep.join(str(folder / name) for name in ("service", "contracts"))
    return ["env", f"PYTHONPATH={paths}", sys.executable, "-m", "interrupt_bridge"]


def prompts(numbers):
    """Each is resolved twenty prompts later, and so often by another worker."""
    for n in numbers:
        yield e.entry(e.asked(f"p{n}", f"s{n % 7}", expiresIn=3600))
        yield from [e.entry(e.replied(f"p{n - 20}"))] * 2 if n >= 20 else ()


def test_no_update_is_lost_or_repeated_and_the_history_says_when_it_is_whole(rig, old_command):
    old = rig.worker(command=old_command)
    rig.add(prompts(range(40)))
    rig.settle()
    assert "incomplete" in rig.run("history").stderr
    new = rig.worker()
    for entries in chunks(list(prompts(range(40, 600))), 5):
        rig.add(entries)
        rig.settle()
    assert new.metric("bridge_updates_total") > 0
    assert old.metric("bridge_updates_total") > 100
    assert rig.run("pending", command=old_command).stdout.count("permission, waiting") == 20
    old.stop()
    until(lambda: "complete since" in rig.run("history").stderr)

    rig.send(*(e.replied(f"p{n}") for n in range(580, 600)))
    rig.settle()
    check_promise(rig.log())
    assert sum("resolved" in brief for brief in rig.briefs()) == 600
    recorded = [record["request_id"] for record in rig.history()]
    assert recorded[-20:] == [f"p{n}" for n in range(580, 600)]
    assert len(recorded) == len(set(recorded))


def test_the_old_worker_serves_and_forgets_a_task_with_a_message_and_usage(rig, old_command):
    new, gateway = rig.worker(), start_gateway(rig)
    rig.connect_by_hand(prompt_fields=["model"])
    task_id = send(gateway, metadata=shared("a/b"))["task"]["id"]
    rig.send(e.busy(), e.step("first", input=1), task_id=task_id)
    rig.settle()
    new.stop()
    old = rig.worker(command=old_command)
    rig.send(e.step("first", input=1), e.idle())
    until(lambda: state(gateway, task_id) == "COMPLETED")
    assert rpc(gateway, "GetTask", {"id": task_id})["history"][0]["parts"] == [{"text": "hi"}]
    old.stop()
    rig.redis.zrem(rig.key("submitted"), task_id)  # As its connector would have.
    rig.worker("--dedup-window", 1, command=old_command)
    until(lambda: rig.redis.hlen(rig.key("state")) == 1)  # The placeholder stays.
    assert rig.dead() == []
