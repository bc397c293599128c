import pytest

from interrupt_bridge.store.keys import FORMAT, position
from interrupt_bridge.store.writer import JOURNAL_BYTES, LOAD_KEYS
from tests.faults.common import GROUP, LONG
from tests.support import events as e
from tests.support.model import check_promise
from tests.support.rig import Rig, windows_of
from tests.support.tiers import short_and_full
from tests.support.waiting import until
from tests.support.workload import workload


def test_a_prompt_expires_at_its_deadline_once(rig):
    for _ in range(2):
        rig.worker("--interrupt-ttl", 1)
    rig.send(e.asked("p1"))
    until(lambda: len(rig.log()) == 2)
    rig.send(e.replied("p1"))
    rig.settle()
    assert rig.briefs() == ["input-required asked p1", "working resolved p1 expired deadline"]
    assert rig.redis.xlen(rig.stream) == 3
    expires_at = rig.log()[0]["statusUpdate"]["metadata"]["shared"]["interrupt"]["expires_at"]
    assert int(rig.redis.xrange(rig.stream)[1][0].split(b"-")[0]) >= expires_at * 1000


def test_deadlines_that_pass_with_no_worker_up_lose_only_to_real_answers(rig):
    long_ago = 1_700_000_000_000
    events = [*(e.asked(f"p{n}", f"s{n}") for n in range(1200)), e.replied("p0")]
    for n, event in enumerate(events):
        rig.redis.xadd(rig.stream, e.entry(event), f"{long_ago}-{n}")
    rig.worker("--dedup-window", 10**8)
    until(lambda: rig.redis.xlen(rig.key("updates")) == 2400)
    briefs = rig.briefs()
    assert "working resolved p0 replied once" in briefs
    assert sum(brief.endswith("expired deadline") for brief in briefs) == 1199
    check_promise(rig.log())


def test_a_quiet_task_is_forgotten_and_fails_only_if_it_saw_a_busy(rig):
    rig.worker("--dedup-window", 1)
    rig.send(e.asked("p1", "plain"), e.replied("p1"), e.busy("stuck"), e.asked("p2", "waiting"))
    until(lambda: "failed" in rig.briefs())
    until(lambda: rig.redis.zcount(rig.key("open"), 0, 0) == 1)
    rig.send(e.replied("p2"))
    rig.settle()
    assert rig.briefs()[-2:] == ["failed", "working resolved p2 replied once"]


def test_input_that_another_group_has_not_finished_is_kept(rig):
    rig.redis.xgroup_create(rig.stream, "audit", "0", mkstream=True)
    ids = rig.send(*(e.busy(f"s{n}") for n in range(5)))
    rig.redis.xreadgroup("audit", "clerk", {rig.stream: ">"}, count=3)
    rig.redis.xack(rig.stream, "audit", *ids[:2])
    rig.worker("--input-retention", 0.001)

    def kept():
        return [entry for entry, _ in rig.redis.xrange(rig.stream)]

    until(lambda: kept() == ids[2:])
    rig.redis.xack(rig.stream, "audit", ids[2])
    until(lambda: kept() == ids[3:])
    rig.redis.xgroup_destroy(rig.stream, "audit")
    until(lambda: kept() == [])


def test_entries_that_a_producer_trims_unread_are_counted(rig):
    first = rig.worker()
    rig.send(e.busy())
    rig.settle()
    first.stop()
    for n in range(30):
        rig.redis.xadd(rig.stream, e.entry(e.asked(f"p{n}")), maxlen=10, approximate=False)
    worker = rig.worker()
    rig.settle()
    assert worker.metric("bridge_lost_events_total") == 20
    assert [line["lost"] for line in worker.logged("trimmed before")] == [20]
    assert worker.metric("bridge_lag") == 0


@pytest.mark.timeout(900)
@pytest.mark.parametrize("events", short_and_full(300, 50_000 if LONG else 2000))
def test_with_short_windows_memory_is_flat_and_nothing_is_left(start_redis, events):
    with Rig(start_redis().url) as rig:
        rig.worker(*windows_of(1))

        def sizes():
            count = {b"stream": "XLEN", b"hash": "HLEN", b"zset": "ZCARD"}
            keys = set(rig.redis.keys()) - {rig.key(n).encode() for n in ("meta", "workers")}
            return {k: rig.redis.execute_command(count[rig.redis.type(k)], k) for k in keys}

        empty, used = sizes(), []
        for seed in range(10):
            text = e.part(f"prt{seed}", "text", "msg", text="x" * 2000)
            rig.add([*workload(seed, events), {"event": "broken"}])
            rig.send(e.busy(), text)
            rig.settle()
            if LONG or seed in (2, 9):
                until(lambda: sizes() == empty, timeout=60)
                used.append(rig.redis.info("memory")["used_memory_dataset"])
        assert used[-1] < used[0] + 500_000
        assert rig.redis.xpending(rig.stream, GROUP)["pending"] == 0


def test_start_up_warns_of_eviction_and_of_no_persistence(start_redis):
    risky, safe = start_redis("maxmemory-policy allkeys-lru"), start_redis("appendonly yes")
    with Rig(risky.url) as one, Rig(safe.url) as other:
        warned, content = one.worker(), other.worker()
        assert warned.logged("noeviction")
        assert warned.logged("appendonly")
        assert "warning" not in content.stderr


def test_a_newer_format_is_refused_at_start_and_while_running(rig):
    worker = rig.worker()
    assert rig.redis.hget(rig.key("meta"), "format") == b"%d" % FORMAT
    rig.redis.hset(rig.key("meta"), mapping={"format": FORMAT + 1, "revision": "newer"})
    rig.send(e.asked("p1"))
    assert worker.process.wait(30) == 1
    for command in ("worker", "pending", "status"):
        done = rig.run(command, env={"BRIDGE_HTTP_PORT": 0})
        assert done.returncode == 1
        assert f"has format '{FORMAT + 1}'" in done.stderr.splitlines()[-1]
    assert rig.log() == []


@pytest.mark.live
def test_forgetting_large_output_does_not_read_it(start_redis):
    with Rig(start_redis().url) as rig:
        first = rig.worker()
        parts = (e.part(f"prt{n}", "text", "msg", text="x" * 2**20) for n in range(20))
        rig.send(e.busy(), *parts, e.idle())
        rig.settle()
        first.stop()
        rig.redis.config_resetstat()
        rig.worker("--dedup-window", 1)
        until(lambda: rig.redis.hlen(rig.key("state")) == 1)
        assert rig.redis.info("stats")["total_net_output_bytes"] < 2**20


def keys_in_each_script(rig, command, total):
    """Let a worker forget everything, and count the requests that each script gives `command`."""
    counts = [0]
    with rig.redis.monitor() as monitor:
        rig.worker("--dedup-window", 1)
        while sum(counts) < total:
            name, *arguments = monitor.next_command()["command"].split(" ")
            if name.startswith("EVAL"):
                counts.append(0)
            elif name == command and arguments[0] == rig.key("state"):
                counts[-1] += sum(key.startswith("r") for key in arguments[1:])
    until(lambda: rig.redis.hlen(rig.key("state")) == 1)
    return counts


def test_forgetting_many_records_reads_a_few_in_each_script(start_redis):
    with Rig(start_redis().url) as rig:
        first = rig.worker()
        rig.send(*(e.replied(f"p{n}") for n in range(2 * LOAD_KEYS)))
        rig.settle()
        first.stop()
        assert max(keys_in_each_script(rig, "HMGET", 2 * LOAD_KEYS)) <= LOAD_KEYS


@pytest.mark.live
def test_a_burst_after_a_quiet_spell_is_forgotten_in_small_steps(start_redis):
    with Rig(start_redis().url) as rig:
        first = rig.worker()
        # Redis is read in growing steps, which reach their full size over these small commits.
        for n in range(15):
            rig.send(e.replied(f"quiet{n}"))
            rig.settle()
        first.stop()
        rig.send(*(e.replied(f"{n:0100}") for n in range(4000)))
        second = rig.worker()
        rig.settle()
        second.stop()
        newest, _ = position(rig.redis.xrevrange(rig.key("journal"), count=1)[0][0].decode())
        until(lambda: rig.redis.time()[0] > newest // 1000 + 1)
        steps = keys_in_each_script(rig, "HDEL", 4000)
        assert max(steps) * 100 < 2 * JOURNAL_BYTES
