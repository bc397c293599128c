"""A snapshot of a task, and the updates that follow it, give each update exactly once."""

import asyncio
import json

import pytest

from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.gateway.listener import Listener, Queued
from tests.support import events as e
from tests.support.tiers import short_and_full
from tests.support.waiting import eventually


@pytest.fixture
async def client(rig):
    rig.worker()
    rig.send(e.busy(), e.part("text", "text", "m", text=""), task_id="t")
    rig.settle()
    async with Client(rig.url, streams=rig.stream) as client:
        yield client


def step(n):
    return e.delta("text", f"word{n} "), e.asked(f"p{n}"), e.replied(f"p{n}")


def body(entry):
    (update,) = entry.values()
    return update


async def updates_after(snapshot, log):
    """What a listener that was given the whole log passes on, up to the task's end."""
    listener, found = Listener(), []
    for entry in log:
        listener.put(Queued.parse(json.dumps(entry).encode()))
    async with asyncio.timeout(30):
        while log[-1] not in found[-1:]:
            found.append(await listener.next_after(snapshot))
    return found


def not_counted_in(task, log):
    """The updates that the task's own record has not counted. Each adds one to a count."""
    return log[task.sequence + task.artifact_updates :]


async def test_a_snapshot_after_any_update_is_followed_by_exactly_the_rest(rig, client):
    snapshots = []
    for event in (*step(1), *step(2)):
        rig.send(event)
        await eventually(rig.caught_up)
        snapshots.append(await client.tasks.read("t"))
    rig.send(e.idle())
    rig.settle()
    log = rig.log()
    assert [await updates_after(each, log) for each in snapshots] == [log[n:] for n in range(2, 8)]


@pytest.mark.parametrize("steps", short_and_full(25, 100))
async def test_a_snapshot_taken_while_the_worker_commits_is_true_to_its_offset(rig, client, steps):
    snapshots = []
    for n in range(steps):
        for event in step(n):
            rig.send(event)
            snapshots.append(await client.tasks.read("t"))
    rig.send(e.idle())
    rig.settle()
    log = rig.log()
    for snapshot in snapshots:
        later = await updates_after(snapshot, log)
        assert later == not_counted_in(snapshot.task, log)
        pieces = [piece.content for piece in snapshot.output]
        pieces += [body(u)["artifact"]["parts"][0]["text"] for u in later if "artifactUpdate" in u]
        assert "".join(pieces) == "".join(f"word{n} " for n in range(steps))


async def test_an_event_id_may_have_any_form_and_another_streams_task_is_left_out(rig, client):
    snapshot = await client.tasks.read("t")
    rig.send(*step(1), e.idle())
    rig.settle()
    log, elsewhere = rig.log(), rig.log()
    for number, entry in enumerate(log):
        body(entry)["metadata"]["shared"]["stream"]["event_id"] = f"opaque-{-number}"
    for entry in elsewhere:
        body(entry)["metadata"]["bridge"]["stream"] = "another"
    assert await updates_after(snapshot, elsewhere + log) == log[1:]
