from contextlib import aclosing

import pytest

from interrupt_bridge.errors import LogGap
from tests.support import events as e
from tests.support.rig import Rig
from tests.support.waiting import take
from tests.support.workload import workload


def offsets(rig):
    return [u["statusUpdate"]["metadata"]["bridge"]["offset"] for u in rig.statuses()]


@pytest.mark.live
async def test_a_subscriber_misses_nothing_across_a_restart_of_redis(start_redis):
    server = start_redis("appendonly yes", "appendfsync always")
    with Rig(server.url) as rig:
        rig.worker()
        async with rig.client() as bridge, aclosing(bridge.subscribe("0")) as updates:
            seen = []
            for seed in range(3):
                rig.add(workload(seed, 500))
                rig.settle()
                seen += [(await anext(updates)).offset for _ in range(50)]
                server.kill()
                server.start()
                rig.redis.connection_pool.disconnect()
            logged = offsets(rig)
            seen += [(await anext(updates)).offset for _ in logged[len(seen) :]]
        assert seen == logged


@pytest.mark.live
@pytest.mark.parametrize("kept", [1, 0])
async def test_an_offset_that_the_log_no_longer_reaches_is_an_error(rig, kept):
    rig.worker()
    rig.send(e.asked("p1"), e.asked("p2"), e.asked("p3"))
    rig.settle()
    first, second, third = offsets(rig)
    rig.redis.xtrim(rig.key("updates"), maxlen=kept, approximate=False)
    async with rig.client() as bridge:
        with pytest.raises(LogGap) as gap:
            await take(bridge.subscribe(first), 1)
        assert (gap.value.stream, gap.value.offset) == (rig.stream, first)
        # The update at an offset may itself be gone, as long as none after it is.
        rig.send(e.asked("p4"))
        (update,) = await take(bridge.subscribe(second if kept else third), 1)
        assert update.interrupt.request_id == ("p3" if kept else "p4")
    done = rig.run("watch", "--after", first)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"no longer holds every update after {first}" in done.stderr


@pytest.mark.live
async def test_a_live_subscriber_is_told_when_redis_comes_back_empty(start_redis):
    server = start_redis()
    with Rig(server.url) as rig:
        rig.worker()
        rig.send(e.asked("p1"))
        async with rig.client() as bridge, aclosing(bridge.subscribe("0")) as updates:
            await anext(updates)
            server.kill()
            server.start()
            with pytest.raises(LogGap):
                await anext(updates)
