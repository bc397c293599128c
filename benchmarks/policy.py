"""How soon a large policy answers."""

import time
from statistics import median

from benchmarks.harness import Bench, report
from tests.policy.support import runs, set_policy
from tests.support import events
from tests.support.a2a import start_gateway

ENTRIES = 1000
PROMPTS = 300
KINDS = (
    'command = "tool{0} push*--force*"\nthen = "reject"',
    'file = "secrets{0}/*"\nthen = "reject"',
    'runtime = "deploy{0}-*"\nthen = "require"\nfour_eyes = true',
    'command = "tool{0} status*"\nthen = "allow"',
)


def policy(bench: Bench) -> None:
    """1,000 entries, of which the last matches: from a prompt's event to its answer's command"""
    entries = (f'[[policy]]\nname = "p{n}"\n{KINDS[n % 4].format(n)}\n' for n in range(ENTRIES))
    waits, last = [], "0"
    with bench.running() as rig:
        start_gateway(rig)
        rig.connect_by_hand()
        done = set_policy(rig, "\n".join(entries))
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        for number in range(PROMPTS):
            began = time.perf_counter()
            rig.send(runs(f"p{number}", f"tool{ENTRIES - 1} status {number}", always=["tool *"]))
            ((_, commands),) = rig.redis.xread({rig.key("commands:default"): last}, block=10_000)
            waits.append((time.perf_counter() - began) * 1000)
            last = commands[-1][0]
            rig.send(events.replied(f"p{number}"))
            time.sleep(0.02)
    p99 = sorted(waits)[PROMPTS * 99 // 100]
    report("answers after", f"{median(waits):.1f} ms median, {p99:.0f} p99, {max(waits):.0f} worst")
