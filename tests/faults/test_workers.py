import signal
from random import Random

import pytest

from interrupt_bridge.store import writer
from tests.faults.common import GROUP, SEEDS, chunks, verify
from tests.support import events as e
from tests.support.model import check_promise
from tests.support.processes import COMMAND
from tests.support.proxy import Proxy
from tests.support.rig import Rig
from tests.support.tiers import short_and_full
from tests.support.waiting import until
from tests.support.workload import workload


@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("events", short_and_full(6000, 50_000))
def test_three_workers_killed_and_paused_at_random_apply_each_event_once(rig, seed, events):
    random = Random(seed)
    # Forks would share one hash seed, and so hide a result that depends on the order of a set.
    workers = [rig.start("worker", command=how) for how in (None, None, COMMAND)]
    for worker in workers:
        worker.wait_ready()
    paused = None

    def applied():
        return int(rig.redis.hget(rig.key("meta"), "consumed"))

    for entries in chunks(workload(seed, events), size := min(events // 6, 2500)):
        target = applied() + random.randrange(1, size * 4 // 5)
        rig.add(entries)
        # Strike in the middle of the work.
        until(lambda target=target: applied() >= target)
        if paused:
            paused.send(signal.SIGCONT)
            paused = None
        slot = random.randrange(3)
        if random.random() < 0.5:
            workers[slot].kill()
            workers[slot] = rig.start("worker")
        else:
            paused = workers[slot]
            paused.send(signal.SIGSTOP)
    workers[0].send(signal.SIGSTOP)  # This one never returns.
    rig.send(e.asked("last"))
    verify(rig)

    running = {str(w.process.pid) for w in workers[1:] if w is not paused}
    until(lambda: rig.redis.xpending(rig.stream, GROUP)["pending"] == 0)
    until(
        lambda: all(
            consumer["name"].decode().split("-")[-2] in running
            for consumer in rig.redis.xinfo_consumers(rig.stream, GROUP)
        )
    )


def strand_then_idle(rig, event):
    """A dead consumer holds the event, so a worker is delivered only the idle behind it."""
    with rig.redis.pipeline() as together:
        together.xadd(rig.stream, e.entry(event))
        together.xreadgroup(GROUP, "dead", {rig.stream: ">"})
        together.xadd(rig.stream, e.entry(e.idle()))
        together.execute()


def test_an_entry_delivered_to_a_dead_consumer_is_applied_first(rig):
    rig.worker()
    strand_then_idle(rig, e.asked("p1"))
    verify(rig)
    assert rig.briefs()[0] == "input-required asked p1"


def test_a_commit_whose_reply_is_lost_is_not_repeated(start_redis):
    server, commit, commits = start_redis(), writer._COMMIT[False].sha.encode(), []

    def two_in_three(sent):
        return commit in sent and (commits.append(1) or len(commits) % 3)

    with Proxy(server.port) as proxy, Rig(server.url) as rig:
        published = rig.listen()
        rig.worker("--redis-url", f"redis://127.0.0.1:{proxy.port}")
        rig.send(e.busy("warm-up"))
        rig.settle()
        proxy.lose_reply_to = two_in_three
        for size in (1, 1, 1, 1, 3000):
            rig.add(workload(len(commits), size))
            rig.settle()
        verify(rig)
        assert len(commits) > 6
        assert published() == rig.statuses()


@pytest.mark.parametrize("events", short_and_full(6000, 30_000))
def test_sigterm_in_a_backlog_exits_cleanly_and_loses_nothing(rig, events):
    rig.add(workload(3, events))
    worker = rig.start("worker")
    until(lambda: rig.redis.xlen(rig.key("updates")))
    assert worker.stop() == 0
    rig.worker()
    verify(rig)


@pytest.mark.live
def test_sigterm_exits_cleanly_while_redis_hangs(start_redis):
    server = start_redis()
    with Rig(server.url) as rig:
        worker = rig.worker()
        server.process.send_signal(signal.SIGSTOP)
        until(lambda: not worker.ready())
        assert worker.stop() == 0


def test_an_event_that_is_committed_in_steps_still_waits_its_turn(rig):
    rig.worker()
    rig.send(*(e.asked(f"p{n}") for n in range(1200)))
    rig.settle()
    strand_then_idle(rig, e.replied("p0"))
    verify(rig)


@pytest.mark.parametrize("prompts", short_and_full(80, 300))
def test_workers_that_take_turns_on_one_task_blame_no_event(rig, prompts):
    workers = [rig.worker() for _ in range(2)]
    for n in range(prompts):
        for event in (e.asked(f"p{n}"), e.replied(f"p{n}")):
            rig.send(event)
            while n % 2 and not rig.caught_up():
                pass
    verify(rig)
    assert [worker.logged("a bug") for worker in workers] == [[], []]


@pytest.mark.parametrize("batches", short_and_full(25, 300))
def test_a_producers_maxlen_never_makes_workers_repeat_an_update(rig, batches):
    workers = [rig.worker() for _ in range(2)]
    for batch in range(batches):
        with rig.redis.pipeline(transaction=False) as pipeline:
            for n in range(200):
                event = e.entry((e.idle if n % 2 else e.busy)(f"s{batch}-{n // 2}"))
                pipeline.xadd(rig.stream, event, maxlen=600, approximate=False)
            pipeline.execute()
    rig.settle()
    until(lambda: rig.redis.hget(rig.key("meta"), "consumed") == b"%d" % (200 * batches))
    check_promise(rig.log())
    assert [worker.logged("re-created") for worker in workers] == [[], []]
