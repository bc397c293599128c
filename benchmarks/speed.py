"""The worker beside two FastStream handlers and the floor."""

import time
from collections.abc import Sequence
from functools import partial
from operator import truediv
from statistics import median, quantiles

from benchmarks import workloads
from benchmarks.harness import Bench, report
from tests.support.rig import Rig

EVENTS = 100_000
# The ordinary handler's rate does not depend on the backlog, and all of it would take minutes.
SHARES = {"worker": EVENTS, "ordinary": 20_000, "expert": EVENTS, "floor": EVENTS}
CONTENDERS = tuple(SHARES)


def backlog(bench: Bench) -> None:
    """(a) A backlog of 100,000 asks and replies over 2,000 sessions, a tenth duplicates"""
    _compare(bench, workloads.prompts(EVENTS))


def recording(bench: Bench) -> None:
    """(b) A backlog of 100,000 events in the mix of a real recording"""
    _compare(bench, workloads.recorded(EVENTS))


def wrapped(bench: Bench) -> None:
    """Workload (b) as the connector appends it: in an envelope, with three more fields"""
    plain = workloads.recorded(EVENTS)
    events = [b'{"directory":"/srv/app","project":"global","payload":%s}' % e for e in plain]

    def trial() -> float:
        with bench.running() as rig:
            fields = "runtime", "default", "directory", "/srv/app", "provider", "opencode"
            return bench.rate(rig, events, fields)

    rates = bench.medians({"plain": partial(bench.fresh_rate, plain), "wrapped": trial})
    report("wrapped / plain", f"{rates['wrapped'] / rates['plain']:.2f}")


def latency(bench: Bench) -> None:
    """(c) 200 events a second, from XADD to a subscriber of the channel"""
    tails: dict[str, list[float]] = {name: [] for name in CONTENDERS}

    def trial(contender: str) -> float:
        with bench.running(contender) as rig:
            waits = delays(rig, workloads.prompts(1000, duplicates=0, sessions=50))
        tails[contender].append(quantiles(waits, n=100)[98])
        return median(waits)

    medians = bench.medians({name: partial(trial, name) for name in CONTENDERS})
    for name, wait in medians.items():
        report(name, f"{wait:.2f} ms median, {median(tails[name]):.2f} ms p99")
    for peer in ("ordinary", "expert"):
        report(f"worker / {peer}", f"{medians['worker'] / medians[peer]:.2f}")


def delays(rig: Rig, events: Sequence[bytes]) -> list[float]:
    """Milliseconds from each XADD to its update, at 200 events a second."""
    waits = []
    with rig.redis.pubsub() as pubsub:
        pubsub.subscribe(rig.channel)
        pubsub.get_message(timeout=10)
        for event in events:
            sent = time.perf_counter()
            rig.redis.xadd(rig.stream, {"event": event})
            assert pubsub.get_message(timeout=10), "no update came"
            waits.append(time.perf_counter() - sent)
            time.sleep(max(0.005 - waits[-1], 0))
    return [wait * 1000 for wait in waits]


def _compare(bench: Bench, events: list[bytes]) -> None:
    shares = {"worker": EVENTS, "beside": EVENTS} if bench.beside else SHARES
    rounds: dict[str, list[tuple[float, ...]]] = {name: [] for name in shares}
    for number in range(bench.rounds):
        # They take turns to go first, so that the order favours none.
        for name in reversed(shares) if number % 2 else shares:
            rounds[name].append(_trial(bench, events[: shares[name]], name))
    rates = {}
    for name, trials in rounds.items():
        rates[name], own, redis = zip(*trials, strict=True)
        spread = f"{min(rates[name]):,.0f} to {max(rates[name]):,.0f}"
        cpu = f"{median(own):.0f} µs of CPU for each, and {median(redis):.0f} in Redis"
        report(name, f"{median(rates[name]):,.0f} events/s ({spread}); {cpu}")
    ours = rates.pop("worker")
    for name, theirs in rates.items():
        digits = 1 if name in ("ordinary", "expert") else 2
        each = list(map(truediv, ours, theirs))
        spread = f"single rounds: {min(each):.{digits}f} to {max(each):.{digits}f}"
        report(f"worker / {name}", f"{median(ours) / median(theirs):.{digits}f} ({spread})")


def _trial(bench: Bench, events: list[bytes], contender: str) -> tuple[float, ...]:
    """Its rate, and the microseconds of CPU that it and Redis spent on each event."""
    bench.redis.config_resetstat()
    rate = bench.fresh_rate(events, contender)
    # FastStream acknowledges what its handler fails on, so a broken peer would only look fast.
    assert bench.redis.info("commandstats")["cmdstat_publish"]["calls"] > len(events) / 100
    return rate, *(seconds * 1e6 / len(events) for seconds in bench.cpu_seconds)
