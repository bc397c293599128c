"""What the hooks add to a tool call of Claude Code."""

import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.harness import Bench, report
from tests.agents.claude_code.hooks import Hooks, printed

CALLS = 100
EVENTS = "PreToolUse", "PostToolUse", "PostToolBatch"


def hooks(bench: Bench) -> None:
    """The three hooks of a tool call that asks nothing, each run through a shell"""
    with bench.running() as rig, tempfile.TemporaryDirectory() as folder:
        installed = Hooks(rig, Path(folder))
        report("with no connector", _call_ms(installed))
        installed.connector()
        report("with the connector", _call_ms(installed))


def _call_ms(installed: Hooks) -> str:
    waits = []
    for number in range(CALLS):
        call = {"session_id": "s", "tool_name": "Read", "tool_use_id": str(number)}
        began = time.perf_counter()
        for name in EVENTS:
            hook = installed.start(call | {"hook_event_name": name})
            hook.wait()
            printed(hook)
        waits.append((time.perf_counter() - began) * 1000)
    return f"{median(waits):.0f} ms median, {max(waits):.0f} ms worst"
