"""What tracing costs a worker."""

from functools import partial

from benchmarks import workloads
from benchmarks.harness import Bench, cpu_seconds, report
from tests.support.collector import Collector
from tests.support.rig import Rig

EVENTS = 30_000
SAMPLED = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


def tracing(bench: Bench) -> None:
    """The worker's CPU time for each event of a backlog, as the least of the rounds"""
    events = workloads.prompts(EVENTS)
    with Collector() as collector:

        def microseconds(is_on: bool, traceparent: str | None) -> float:
            bench.redis.flushall()
            collector.bodies.clear()
            with Rig(bench.server.url, bench.redis) as rig:
                worker = rig.worker("--log-level", "error", env=collector.env if is_on else {})
                before = cpu_seconds(worker)
                fields = ("traceparent", traceparent) if traceparent else ()
                bench.rate(rig, events, ("runtime", "bench", *fields))
                return (cpu_seconds(worker) - before) / EVENTS * 1e6

        trials = {
            "off": partial(microseconds, False, None),
            "on, and no entry has a traceparent": partial(microseconds, True, None),
            "off, and each entry has one": partial(microseconds, False, SAMPLED),
            "on, and each is not sampled": partial(microseconds, True, SAMPLED[:-1] + "0"),
            "on, and each is sampled": partial(microseconds, True, SAMPLED),
        }
        for name, results in bench.results(trials).items():
            report(name, f"{min(results):.0f} µs")
