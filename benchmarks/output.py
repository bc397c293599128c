"""What an agent's answer leaves in Redis."""

import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.harness import Bench, report
from tests.agents.opencode.server import PASSWORD, OpenCode
from tests.support.agents.model import Model, Streamed
from tests.support.output import text_of
from tests.support.waiting import until

WORDS = 1000
WORDS_A_SECOND = 50
ANSWER = " ".join(f"word{number % 100}" for number in range(WORDS))


def answer(bench: Bench) -> None:
    """Redis memory for a 1,000-word answer that the real OpenCode streams at 50 words a second"""
    model = Model()
    with tempfile.TemporaryDirectory() as home:
        opencode = OpenCode(Path(home), model).start()
        try:
            contenders = ["worker", *(["beside"] if bench.beside else [])]
            sizes = bench.medians({c: partial(_bytes, bench, opencode, c) for c in contenders})
        finally:
            opencode.kill()
            model.shutdown()
    report("this connector and worker", f"{sizes['worker'] / 1000:,.0f} kB")
    if bench.beside:
        report("those beside", f"{sizes['beside'] / 1000:,.0f} kB")
        report("ratio (target: at most 0.20)", f"{sizes['worker'] / sizes['beside']:.2f}")


def _bytes(bench: Bench, opencode: OpenCode, contender: str) -> float:
    command = [str(bench.beside.absolute())] if contender == "beside" else None
    with bench.running(contender) as rig:
        rig.env["OPENCODE_SERVER_PASSWORD"] = PASSWORD
        flags = "--url", opencode.url, "--log-level", "error"
        rig.start("opencode", *flags, command=command).wait_ready()
        empty, began = _memory(bench), []

        def pace(number: int) -> None:
            began.append(time.monotonic())
            time.sleep(max(began[0] + number / WORDS_A_SECOND - began[-1], 0))

        opencode.prompt(opencode.model.script(Streamed(ANSWER, pace)))
        while "completed" not in rig.briefs():
            assert not {"failed", "canceled"} & {*rig.briefs()}
            time.sleep(1)
        until(rig.caught_up)
        assert text_of(rig) == ANSWER
        return _memory(bench) - empty


def _memory(bench: Bench) -> int:
    return sum(bench.redis.memory_usage(key, samples=0) or 0 for key in bench.redis.scan_iter())
