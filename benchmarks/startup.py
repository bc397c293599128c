"""How long a short command takes, nearly all of it in imports."""

import resource
import subprocess
import time
from contextlib import ExitStack
from statistics import median

from benchmarks.harness import Bench, report
from tests.support import events as e
from tests.support.processes import COMMAND, environment
from tests.support.rig import Rig

RUNS_IN_A_ROUND = 4


def startup(bench: Bench) -> None:
    """`--help`, and `pending` with one prompt, by the clock and in CPU time"""
    programs = {"now": COMMAND} | ({"beside": [str(bench.beside)]} if bench.beside else {})
    with ExitStack() as stack:
        rigs = {name: stack.enter_context(Rig(bench.server.url)) for name in programs}
        for name, rig in rigs.items():
            rig.worker(command=programs[name])
            rig.send(e.asked("p1"))
            rig.settle()
        for argument in ("--help", "pending"):
            # In turns, so that a noisy minute hits both. The first run may compile.
            turns = [
                [_seconds([*programs[name], argument], rigs[name]) for name in programs]
                for _ in range(RUNS_IN_A_ROUND * bench.rounds + 1)
            ][1:]
            for place, measure in enumerate(("by the clock", "CPU time")):
                times = [[each[place] for each in turn] for turn in turns]
                text = ", beside ".join(
                    f"{median(each):.2f} s" for each in zip(*times, strict=True)
                )
                if bench.beside:
                    text += f": {median(now / beside for now, beside in times):.2f} times"
                report(f"{argument}, {measure}", text)


def _seconds(command: list[str], rig: Rig) -> tuple[float, float]:
    # An installed package has its bytecode.
    variables = environment(rig.env | {"PYTHONDONTWRITEBYTECODE": ""})
    began, used = time.perf_counter(), _children_cpu()
    subprocess.run(command, env=variables, check=True, capture_output=True)
    return time.perf_counter() - began, _children_cpu() - used


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
