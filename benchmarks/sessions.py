"""Listing sessions as the store grows."""

import time
from statistics import median

import httpx

from benchmarks import workloads
from benchmarks.harness import Bench, report
from tests.support.a2a import TOKEN, start_gateway
from tests.support.ports import LOCAL

SIZES, RARE, CALLS = (1000, 100_000), 100, 40


def sessions(bench: Bench) -> None:
    """The first page of 50 sessions over HTTP, also for a token that sees only the oldest 100"""
    results: dict[str, list[float]] = {}
    for size in SIZES:
        with bench.running() as rig:
            bench.rate(rig, _finished(range(RARE)), ("runtime", "rare"))
            bench.rate(rig, _finished(range(RARE, size)))
            gateway = start_gateway(rig)
            narrow = rig.run("tokens", "add", "ada", "--runtime", "rare").stdout.strip()
            for name, token in (("every runtime", TOKEN), ("one runtime", narrow)):
                seconds = _first_page(gateway.url, token, CALLS * bench.rounds)
                results.setdefault(name, []).append(seconds)
                report(f"{size:,} sessions, {name}", f"{seconds * 1000:.1f} ms")
    for name, (small, large) in results.items():
        report(f"{SIZES[1]:,} against {SIZES[0]:,}, {name}", f"{large / small:.2f} times")


def _finished(numbers: range) -> list[bytes]:
    events = []
    for session in (f"ses_{number}" for number in numbers):
        part = {"id": f"prt_{session}", "type": "text", "text": "Shall I go on with item 2?"}
        events += (
            workloads.event("session.status", sessionID=session, status={"type": "busy"}),
            workloads.event("message.part.updated", sessionID=session, part=part),
            workloads.event("session.idle", sessionID=session),
        )
    return events


def _first_page(url: str, token: str, calls: int) -> float:
    times = []
    with httpx.Client(headers={"Authorization": f"Bearer {token}"}, **LOCAL) as http:
        for _ in range(calls):
            began = time.perf_counter()
            reply = http.get(f"{url}/api/v1/sessions")
            times.append(time.perf_counter() - began)
            assert len(reply.json()["sessions"]) == 50
    return median(times)
