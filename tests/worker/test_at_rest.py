"""A worker at rest misses nothing, and forgets the runtimes that have left."""

import time

import pytest

from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.stream import Store
from interrupt_bridge.worker.retired_runtimes import DECLARED_MS, RetiredRuntimes
from tests.faults.common import GROUP
from tests.support import events as e
from tests.support.rig import Rig
from tests.support.waiting import until

SLOW = {"BRIDGE_TEST_SWEEP_SECONDS": 1, "BRIDGE_TEST_REST_SECONDS": 59}
"""The real periods, with which a test times out before a rest is over."""
HOUR_MS = 3600_000


@pytest.fixture
def rig(server):
    with Rig(server.url, server.client) as rig:
        yield rig


def until_at_rest(rig):
    """Until two glances have had no sweep between them."""

    def counts():
        stats = rig.redis.info("commandstats")
        names = "cmdstat_xinfo|groups", "cmdstat_xtrim"
        return [stats.get(name, {"calls": 0})["calls"] for name in names]

    def rests():
        before = counts()
        until(lambda: counts()[0] >= before[0] + 2)
        return counts()[1] == before[1]

    until(rests)


@pytest.mark.live
def test_a_deadline_is_kept_at_rest(rig):
    rig.worker(env=SLOW)
    rig.send(e.asked("p1", expiresIn=9), e.asked("p2"))
    until_at_rest(rig)
    assert not rig.interrupts("resolved")
    (resolved,) = until(lambda: rig.interrupts("resolved"))
    assert (resolved["request_id"], resolved["reason"]) == ("p1", "deadline")


@pytest.mark.live
def test_a_worker_at_rest_takes_what_a_dead_one_was_handed(rig):
    rig.worker(env=SLOW)
    until_at_rest(rig)
    with rig.redis.pipeline() as both:
        both.xadd(rig.stream, e.entry(e.asked("p1")))
        both.xreadgroup(GROUP, "dead", {rig.stream: ">"}).execute()
    until(lambda: rig.briefs() == ["input-required asked p1"])


@pytest.mark.live
def test_a_lease_that_ends_at_rest_is_noticed_and_so_is_a_return(rig):
    rig.worker(env=SLOW | {"BRIDGE_TEST_LOST_SECONDS": 1})
    rig.connect_by_hand("lost", holds_prompts=True)
    rig.send(e.busy(), runtime="lost")
    rig.send(e.asked("p1", expiresIn=0.1), runtime="late")
    until(lambda: rig.interrupts("resolved"))
    until_at_rest(rig)
    rig.connect_by_hand("late")
    assert until(lambda: rig.commands("late"))[0]["reply"] == "reject"
    rig.connect_by_hand("lost", holds_prompts=True, until=int(time.time() * 1000))
    until(lambda: "failed" in rig.briefs())


@pytest.mark.live
def test_a_worker_at_rest_is_not_ready_while_redis_takes_no_writes(rig):
    worker = rig.worker(env=SLOW)
    until_at_rest(rig)
    rig.redis.config_set("min-replicas-to-write", 1)
    until(lambda: not worker.ready())
    rig.redis.config_set("min-replicas-to-write", 0)
    worker.wait_ready()


async def test_a_runtime_is_forgotten_only_once_nothing_of_it_is_left(rig):
    now, redis = int(time.time() * 1000), rig.redis
    rig.connect_by_hand("connected")
    rig.connect_by_hand("offline", until=now - DECLARED_MS + HOUR_MS)
    rig.connect_by_hand("retired", until=now - DECLARED_MS - HOUR_MS)
    redis.zadd(rig.key("sessions"), {f"listed\x1f{now:015}ses_1": 0})
    kept = {"connected": 0, "offline": 0, "listed": 0, "just away": now + HOUR_MS}
    redis.hset(rig.key("away"), mapping=kept | {"left": 0, "long away": 1, "retired": 0})
    redis.zadd(rig.key("runtimes"), {"brief": 1, "connected": 1, "asking": now + HOUR_MS})
    for name in (*kept, "left", "brief", "retired", "asking"):
        redis.xadd(rig.key(f"commands:{name}"), {"command": ""})

    async def away_after(retired):
        for _ in range(2):
            await retired.forget(await store.leases.all(), now)
        return set(await store.away.runtimes())

    async with Connection(rig.url) as connection:
        store = Store(connection, rig.stream)
        assert {"left", "long away"} < await away_after(RetiredRuntimes(store, HOUR_MS))
        assert await away_after(RetiredRuntimes(store, 0)) == set(kept)
        assert set(await store.leases.all()) == {"connected", "offline"}
        assert await store.members(store.keys.runtimes) == ["asking"]
    queues = {key.decode().rpartition(":")[2] for key in redis.keys(rig.key("commands:*"))}
    assert queues == {*kept, "asking"}
