"""Notifications, to a receiver on loopback."""

import time
from contextlib import closing
from statistics import median

from benchmarks import workloads
from benchmarks.harness import Bench, report
from tests.notify.receiver import SECRET, Receiver


def webhook(bench: Bench) -> None:
    """50 updates a second, from the log to a webhook's receiver"""
    with bench.running() as rig, closing(Receiver()) as receiver:
        rig.start("notify", "--webhook-url", receiver.url, "--webhook-secret", SECRET).wait_ready()
        for event in workloads.prompts(500, duplicates=0, sessions=50):
            rig.redis.xadd(rig.stream, {"event": event})
            time.sleep(0.02)
        receiver.wait(500)
    offsets = (each.json["statusUpdate"]["metadata"]["bridge"]["offset"] for each in receiver.taken)
    waits = [
        each.at * 1000 - int(at.partition("-")[0])
        for each, at in zip(receiver.taken, offsets, strict=True)
    ]
    report("arrives after", f"{median(waits):.1f} ms median, {max(waits):.0f} ms worst")
