"""The worker beside the ordinary handler and the floor."""

import time
from collections.abc import Sequence
from functools import partial
from operator import truediv
from statistics import median, quantiles

from benchmarks import workloads
from benchmarks.harness import Bench, report
from tests.support.rig import Rig

EVENTS = 100_000
# Its rate does not depend on the backlog, and all of it would take over a minute a round.
ORDINARY_EVENTS = 20_000
CONTENDERS = "worker", "ordinary", "floor"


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

    found = bench.medians({name: partial(trial, name) for name in CONTENDERS})
    for name, wait in found.items():
        report(name, f"{wait:.2f} ms median, {median(tails[name]):.2f} ms p99")
    report("worker / ordinary", f"{found['worker'] / found['ordinary']:.2f}")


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
    if bench.beside:
        rounds = _alternate(bench, events)
    else:
        shares = {"worker": events, "ordinary": events[:ORDINARY_EVENTS], "floor": events}
        rounds = bench.results({n: partial(bench.fresh_rate, s, n) for n, s in shares.items()})
    for name, rates in rounds.items():
        report(name, f"{median(rates):,.0f} events/s ({min(rates):,.0f} to {max(rates):,.0f})")
    ours = rounds.pop("worker")
    for name, theirs in rounds.items():
        digits = 1 if name == "ordinary" else 2
        each = list(map(truediv, ours, theirs))
        spread = f"single rounds: {min(each):.{digits}f} to {max(each):.{digits}f}"
        report(f"worker / {name}", f"{median(ours) / median(theirs):.{digits}f} ({spread})")


def _alternate(bench: Bench, events: list[bytes]) -> dict[str, list[float]]:
    """The two workers' rates. They take turns to go first, so that the order favours neither."""
    rates: dict[str, list[float]] = {"worker": [], "beside": []}
    for number in range(bench.rounds):
        for name in reversed(rates) if number % 2 else rates:
            rates[name].append(bench.fresh_rate(events, name))
    return rates
