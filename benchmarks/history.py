"""Reading a large history."""

import subprocess
import time
from statistics import median

from benchmarks import workloads
from benchmarks.harness import Bench, report
from tests.support.processes import COMMAND, environment
from tests.support.rig import Rig

RECORDS = 100_000


def history(bench: Bench) -> None:
    """`history` over 100,000 records, of which each of ten people answered a tenth"""
    with bench.running() as rig:
        events = []
        for number in range(RECORDS):
            request, session = workloads.new_id("per"), f"ses_{number % 2000}"
            said = {"requestID": request, "reply": "once", "answeredBy": f"person{number % 10}"}
            events += workloads.ask(request, session), workloads.event("permission.replied", **said)
        bench.rate(rig, events)
        size = bench.redis.memory_usage(rig.key("history"), samples=0)
        report("Redis bytes for each record", f"{size / RECORDS:,.0f}")
        for flags in ("--by person3", "--by person3 --csv", "--json", "--csv"):
            seconds, megabytes = zip(*(_run(rig, flags) for _ in range(bench.rounds)), strict=True)
            report(f"history {flags}", f"{median(seconds):.2f} s, {max(megabytes):.0f} MB")


def _run(rig: Rig, flags: str) -> tuple[float, float]:
    """Its time, and its peak memory."""
    # Through a small process, since a process that we fork would count our own memory as its peak.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3)"
    )
    measure += "; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    command = [COMMAND[0], "-S", "-c", measure, *COMMAND, "history", *flags.split()]
    began = time.perf_counter()
    peak = subprocess.check_output(command, env=environment(rig.env), stderr=subprocess.DEVNULL)
    return time.perf_counter() - began, int(peak) / 1000
