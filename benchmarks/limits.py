"""How the worker behaves as state, replicas and events grow."""

import asyncio
import time
from functools import partial
from statistics import median

from benchmarks import workloads
from benchmarks.harness import Bench, peak_megabytes, report
from benchmarks.speed import EVENTS
from tests.support.rig import Rig, windows_of
from tests.support.waiting import until

MIB = 1024 * 1024


def growth(bench: Bench) -> None:
    """Workload (a) on a store with 1,000,000 remembered requests and 100,000 pending"""
    with bench.running() as full:
        for _ in range(20):
            bench.rate(full, workloads.prompts(102_000, duplicates=0))
        sessions = [workloads.new_id("ses") for _ in range(20_000)]
        waiting = bench.redis.zcard(full.key("pending")) - 1
        asks = range(100_000 - waiting)
        bench.rate(
            full, [workloads.ask(workloads.new_id("per"), sessions[n // 4 % 20_000]) for n in asks]
        )
        began = time.perf_counter()
        first, count = asyncio.run(_list_pending(full))
        listed = f"{count:,} in {time.perf_counter() - began:.1f} s, the first in {first:.0f} ms"

        def on_empty() -> float:
            with Rig(full.url, bench.redis) as rig:
                rig.worker("--log-level", "error")
                return bench.rate(rig, workloads.prompts(EVENTS))

        rates = bench.medians(
            {"empty": on_empty, "full": lambda: bench.rate(full, workloads.prompts(EVENTS))}
        )
        report("full / empty", f"{rates['full'] / rates['empty']:.2f}")
        report("pending()", listed)
        report("worker's peak memory", f"{peak_megabytes(full.processes[0]):.0f} MB")


def shapes(bench: Bench) -> None:
    """One large task or session: a tenth of the size, then the whole"""
    for name, make, size in (
        ("open prompts in one task", workloads.open_prompts, 5000),
        ("turns in one session", workloads.turns, 10_000),
        ("subagents of one root", workloads.subagents, 5000),
    ):
        sizes = size // 10, size
        for who in ("worker", "beside") if bench.beside else ("worker",):
            trials = {str(n): partial(bench.fresh_rate, make(n), who) for n in sizes}
            small, large = bench.medians(trials).values()
            figures = f"{small:,.0f}, then {large:,.0f} events/s: {10 * small / large:.1f} times"
            report(f"{who}: {size:,} {name}", f"{figures} the time")


def sharing(bench: Bench) -> None:
    """Two workers on one stream, and two streams on one worker"""
    events = workloads.prompts(EVENTS)
    rates = bench.medians({str(n): partial(bench.fresh_rate, events, replicas=n) for n in (1, 2)})
    report("two workers / one", f"{rates['2'] / rates['1']:.2f}")

    bench.redis.flushall()
    with Rig(bench.server.url, bench.redis, "quiet") as quiet:
        last = bench.load("flooded", workloads.prompts(6 * EVENTS))
        streams = {"BRIDGE_STREAM": "quiet,flooded"}
        quiet.worker("--log-level", "error", env=streams)
        waits, offset = [], b"0"
        while bench.redis.hget("{flooded}:meta", "cursor") != last:
            began = time.perf_counter()
            quiet.redis.xadd("quiet", {"event": workloads.ask(workloads.new_id("per"), "s")})
            ((_, entries),) = quiet.redis.xread({quiet.key("updates"): offset}, block=4000)
            offset = entries[-1][0]
            waits.append((time.perf_counter() - began) * 1000)
        report(
            "a quiet stream beside a flood",
            f"{median(waits):.0f} ms median, {max(waits):.0f} ms worst",
        )


def footprint(bench: Bench) -> None:
    """Memory, in Redis and in the worker"""
    with bench.running() as rig:
        worker = rig.processes[0]
        bench.rate(rig, workloads.prompts(2 * EVENTS, duplicates=0))
        requests = bench.redis.xlen(rig.key("updates")) / 2
        for name, keys in (
            ("input", [rig.stream]),
            ("log", [rig.key("updates")]),
            ("history", [rig.key("history")]),
            ("state", [rig.key("state"), rig.key("journal")]),
        ):
            size = sum(bench.redis.memory_usage(key, samples=0) for key in keys)
            report(f"Redis bytes for each prompt: {name}", f"{size / requests:,.0f}")

        large = [workloads.ask(workloads.new_id("per"), "s", command="x" * MIB) for _ in range(500)]
        bench.rate(rig, large)
        report("worker's peak memory, then 1 MiB events too", f"{peak_megabytes(worker):.0f} MB")


def housekeeping(bench: Bench) -> None:
    """100,000 prompts expire at once, and everything is then forgotten"""
    bench.redis.flushall()
    with Rig(bench.server.url, bench.redis) as rig:
        sessions = [workloads.new_id("ses") for _ in range(20_000)]
        bench.load(rig.stream, [workloads.ask(workloads.new_id("per"), s) for s in sessions * 5])
        rig.worker("--log-level", "error", *windows_of(5))
        began = time.perf_counter()
        rig.settle()
        until(lambda: bench.redis.hlen(rig.key("state")) == 1, timeout=300)
        report("until the state is empty, with 5 s windows", f"{time.perf_counter() - began:.0f} s")


async def _list_pending(rig: Rig) -> tuple[float, int]:
    began, first, count = time.perf_counter(), 0.0, 0
    async with rig.client() as bridge:
        async for _ in bridge.pending():
            first, count = first or (time.perf_counter() - began) * 1000, count + 1
    return first, count
