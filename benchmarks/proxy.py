"""What `acp-proxy` adds to a message between an editor and its agent."""

import json
import subprocess
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from statistics import median

from benchmarks.harness import Bench, report
from tests.agents.acp.support import scripted
from tests.support.processes import COMMAND, environment
from tests.support.rig import Rig

TURNS = 500


def proxy(bench: Bench) -> None:
    """Turns of one chunk of text with a scripted ACP agent, which the proxy also publishes"""
    with bench.running() as rig:
        ways = {"direct": [], "through the proxy": [*COMMAND, "acp-proxy", "--"]}
        medians = bench.medians({name: partial(_turn_ms, rig, way) for name, way in ways.items()})
        assert len(rig.log()) > TURNS * bench.rounds
    for name, milliseconds in medians.items():
        report(name, f"{milliseconds:.2f} ms for a message and its reply")
    report("added to a message", f"{(medians['through the proxy'] - medians['direct']) / 2:.2f} ms")


def _turn_ms(rig: Rig, wrapper: Sequence[str]) -> float:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([*wrapper, *scripted(folder)], env=environment(rig.env), **pipes) as agent,
    ):

        def call(method: str, **params: object) -> dict:
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            agent.stdin.write(json.dumps(request).encode() + b"\n")
            agent.stdin.flush()
            return next(m for m in map(json.loads, agent.stdout) if "id" in m)["result"]

        call("initialize", protocolVersion=1)
        session, waits = call("session/new", cwd=folder)["sessionId"], []
        for _ in range(TURNS):
            began = time.perf_counter()
            call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Hi"}])
            waits.append(time.perf_counter() - began)
            time.sleep(0.005)
    return median(waits) * 1000
