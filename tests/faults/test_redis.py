import json
from contextlib import suppress
from itertools import count

import pytest
from redis import OutOfMemoryError

from tests.faults.common import GROUP, chunks, commands_between_failures, verify
from tests.support import events as e
from tests.support.a2a import rpc, start_gateway
from tests.support.rig import Rig
from tests.support.tiers import short_and_full
from tests.support.waiting import until
from tests.support.workload import workload

SPINNING = 300


@pytest.fixture
def server(start_redis):
    return start_redis("appendonly yes")


@pytest.fixture
def rig(server):
    with Rig(server.url) as rig:
        yield rig


@pytest.mark.parametrize("events", short_and_full(3000, 15_000))
def test_redis_killed_and_restarted_from_its_aof(server, rig, events):
    worker = rig.worker()
    for entries in chunks(workload(4, events), events // 3):
        logged = rig.redis.xlen(rig.key("updates"))
        rig.add(entries)
        until(lambda logged=logged: rig.redis.xlen(rig.key("updates")) > logged)
        server.kill()
        until(lambda: not worker.ready())
        server.start()
        rig.redis.connection_pool.disconnect()
    worker.wait_ready()
    verify(rig)


@pytest.mark.parametrize("fault", ["scripts", "group", "connections"])
@pytest.mark.parametrize("events", short_and_full(1200, 6000))
def test_flushed_scripts_a_destroyed_group_and_cut_connections_change_nothing(rig, fault, events):
    worker = rig.worker()
    for entries in chunks(workload(5, events), events // 4):
        rig.add(entries)
        if fault == "scripts":
            rig.redis.script_flush()
        elif fault == "group":
            until(lambda: rig.redis.xgroup_destroy(rig.stream, GROUP))
        else:
            rig.redis.client_kill_filter(_type="normal", skipme=True)
    verify(rig)
    worker.wait_ready()
    rig.send(e.asked("afterwards"))
    verify(rig)


@pytest.mark.live
def test_out_of_memory_is_not_ready_until_an_operator_frees_some(rig):
    worker = rig.worker()
    rig.redis.set("ballast", b"x" * 40_000_000)
    with rig.redis.pipeline() as together:
        for fields in workload(6, 2000):
            together.xadd(rig.stream, fields)
        together.config_set("maxmemory", 30_000_000)
        together.execute()
    until(lambda: "maxmemory" in worker.get("/readyz").text)
    assert commands_between_failures(rig.redis, worker) < SPINNING
    assert (worker.ready(), rig.log()) == (False, [])
    assert len(worker.logged("cannot make progress")) <= 2
    rig.redis.delete("ballast")
    verify(rig)
    worker.wait_ready()


def test_clean_up_goes_on_while_out_of_memory(rig):
    windows = "--input-retention", 2, "--log-retention", 2, "--dedup-window", 2
    rig.worker(*windows)
    rig.send(*(event for n in range(500) for event in (e.asked(f"p{n}"), e.idle())))
    rig.settle()
    rig.redis.config_set("maxmemory", 1)
    until(lambda: rig.redis.xlen(rig.stream) == rig.redis.xlen(rig.key("updates")) == 0)
    until(lambda: rig.redis.hlen(rig.key("state")) == 1)


@pytest.mark.live
@pytest.mark.parametrize("answered", short_and_full(True, False))
def test_a_redis_that_producers_filled_is_worked_free(start_redis, answered):
    server = start_redis("maxmemory 3mb")
    with Rig(server.url) as rig:
        with suppress(OutOfMemoryError):
            for start in count(step=100):
                names = [f"p{start + n}" for n in range(100)]
                rig.send(*(e.asked(name, name, patterns=["x" * 500]) for name in names))
                rig.send(*map(e.replied, names * answered))
        windows = "--interrupt-ttl", "--dedup-window", "--log-retention"
        worker = rig.start("worker", *(word for flag in windows for word in (flag, 1)))
        until(lambda: worker.logged("listening") and worker.ready() and rig.caught_up(), 60)
        assert worker.logged("Redis is full: applied input goes at once")
        assert rig.redis.hget(rig.key("meta"), "lost") is None


@pytest.mark.live
def test_a_full_redis_gives_up_output_and_the_log_before_the_history(rig):
    worker = rig.worker("--input-retention", 1)
    rig.send(e.busy(), *(e.part(f"t{n}", "text", "m", text="y" * 50_000) for n in range(40)))
    for number in range(100):
        rig.send(e.asked(f"p{number}", metadata={"command": "x" * 30_000}), e.replied(f"p{number}"))
    until(lambda: rig.caught_up() and not rig.redis.xlen(rig.stream))
    (task_id,) = {update["statusUpdate"]["taskId"] for update in rig.statuses()}
    logged = rig.redis.xlen(rig.key("updates"))

    def used():
        memory = rig.redis.info("memory")
        return memory["used_memory"] - memory["mem_not_counted_for_evict"]

    def squeeze_by(share):
        rig.redis.config_set("maxmemory", most := int(used() * (1 - share)))
        until(lambda: used() < most)
        worker.wait_ready()

    squeeze_by(0.25)
    assert 0 < rig.redis.xlen(rig.key("updates")) < logged
    assert (len(rig.history()), worker.metric("bridge_history_cut")) == (100, 0)
    assert "Redis was full" in str(rpc(start_gateway(rig), "GetTask", {"id": task_id}))

    squeeze_by(0.55)
    kept = len(rig.history())
    assert (rig.redis.xlen(rig.key("updates")), 0 < kept < 100) == (0, True)
    assert f"{100 - kept} earlier record(s) were removed" in rig.run("history").stderr
    assert worker.metric("bridge_history_cut") == 100 - kept


@pytest.mark.live
def test_an_id_in_the_future_neither_repeats_a_prompt_nor_stops_deadlines(rig):
    first = rig.worker()
    rig.send(e.asked("p1"), e.replied("p1"))
    rig.settle()
    first.stop()
    ahead = (rig.redis.time()[0] + 2 * 86400) * 1000
    rig.redis.xadd(rig.stream, e.entry(e.asked("p1")), id=f"{ahead}-0")
    worker = rig.worker("--interrupt-ttl", 1, "--input-retention", 1)
    rig.send(e.asked("p2"))
    until(lambda: len(rig.briefs()) > 3 and not rig.redis.xlen(rig.stream))
    assert rig.briefs()[2:] == ["input-required asked p2", "working resolved p2 expired deadline"]
    assert len(worker.logged("ahead of Redis's clock")) == 1
    assert json.loads(rig.run("status", "--json").stdout)["input_ahead_seconds"] > 86400


def test_redis_restarted_empty(start_redis):
    server = start_redis()
    with Rig(server.url) as rig:
        worker = rig.worker()
        rig.add(workload(7, 500))
        rig.settle()
        server.kill()
        server.start()
        rig.redis.connection_pool.disconnect()
        rig.add(workload(7, 500))
        verify(rig)
        worker.wait_ready()


def test_a_stream_recreated_with_lower_ids_is_applied_and_raises_an_alarm(rig):
    worker = rig.worker()
    rig.send(e.asked("p1"))
    rig.settle()
    with rig.redis.pipeline() as together:
        together.delete(rig.stream).xadd(rig.stream, e.entry(e.replied("p1")), "5-0").execute()
    until(lambda: rig.briefs() == ["input-required asked p1", "working resolved p1 replied once"])
    assert worker.metric("bridge_stream_recreated_total") == 1
    assert worker.logged("re-created")


def test_a_key_of_the_wrong_type_stops_everything_until_it_is_removed(rig):
    worker = rig.worker()
    rig.redis.set(rig.key("dead"), "squatter")
    rig.send(e.asked("p1"))
    until(lambda: "WRONGTYPE" in worker.get("/readyz").text)
    assert rig.log() == []
    rig.redis.delete(rig.key("dead"))
    verify(rig)


def test_an_acl_without_the_channel_costs_only_the_channel(server, rig):
    rig.redis.execute_command(
        *["ACL", "SETUSER", "mute", "on", ">pw", "~*", "resetchannels", "+@all"]
    )
    worker = rig.worker("--redis-url", f"redis://mute:pw@127.0.0.1:{server.port}")
    rig.send(e.asked("p1"), e.replied("p1"))
    verify(rig)
    until(lambda: worker.metric("bridge_publish_failures_total") == 2)


@pytest.mark.parametrize("command", ["hdel", "xreadgroup"])
def test_a_worker_that_lacks_a_command_is_not_ready_and_writes_nothing_partly(server, rig, command):
    rig.redis.execute_command(*f"ACL SETUSER lame on >pw ~* &* +@all -{command}".split())
    rig.send(e.asked("p1"))
    worker = rig.start("worker", "--redis-url", f"redis://lame:pw@127.0.0.1:{server.port}")
    until(lambda: worker.logged("cannot make progress"))
    assert commands_between_failures(rig.redis, worker) < SPINNING
    assert not any(worker.ready() for _ in range(20))
    assert not worker.logged("ready")
    rig.redis.execute_command("ACL", "SETUSER", "lame", "+@all")
    verify(rig)
    worker.wait_ready()


def test_a_stream_deleted_and_refilled_is_applied_once(rig):
    worker = rig.worker()
    rig.send(e.busy(), e.idle())
    rig.settle()
    worker.stop()
    rig.redis.delete(rig.stream)
    rig.send(e.busy(), e.idle(), e.busy(), e.asked("p1"))
    worker = rig.worker()
    rig.settle()
    rig.worker()  # Its first sweep looks at the counters again.
    assert rig.briefs() == [*["working", "completed"] * 2, "working", "input-required asked p1"]
    assert worker.metric("bridge_stream_recreated_total") == 1


async def test_a_deleted_log_goes_on_from_its_last_offset(rig):
    rig.worker()
    rig.send(e.asked("p1"))
    rig.settle()
    async with rig.client() as bridge:
        before = await bridge.offsets()
        rig.redis.delete(rig.key("updates"))
        until(lambda: rig.redis.exists(rig.key("updates")))
        assert await bridge.offsets() == before
