"""The inbox, in Chromium."""

import time
from statistics import median

from benchmarks import workloads
from benchmarks.harness import Bench, report
from tests.gateway.inbox.browser import DESK, chromium
from tests.support.a2a import TOKEN, start_gateway

# The time of the frame after the next change to the list.
NEXT_PAINT = """() => {
    window.painted = new Promise((done) => new MutationObserver(
        () => requestAnimationFrame(() => setTimeout(() => done(Date.now())))
    ).observe(document.getElementById("cards"), {childList: true}));
}"""


def inbox(bench: Bench) -> None:
    """From an event to its card on screen, and a page load with 1,000 prompts waiting"""
    with bench.running() as rig, chromium() as browser:
        rig.connect_by_hand()
        gateway, page = start_gateway(rig), browser.new_context(**DESK).new_page()
        page.goto(f"{gateway.url}/inbox#token={TOKEN}")
        page.get_by_text("Nothing is waiting").wait_for()
        waits = []
        for _ in range(20):
            page.evaluate(NEXT_PAINT)
            sent = time.time() * 1000
            rig.redis.xadd(rig.stream, {"event": workloads.ask(workloads.new_id("per"), "s")})
            waits.append(page.evaluate("window.painted") - sent)
        report("on screen after", f"{median(waits):.0f} ms median, {max(waits):.0f} ms worst")

        bench.rate(rig, [workloads.ask(workloads.new_id("per"), f"s{n}") for n in range(980)])
        loads = []
        for _ in range(bench.rounds):
            began = time.perf_counter()
            page.reload(wait_until="commit")
            page.get_by_role("button", name="Allow once").first.wait_for()
            loads.append(time.perf_counter() - began)
            assert page.title() == "(1000) Inbox"
        report("shown with 1,000 waiting after", f"{median(loads):.2f} s")
