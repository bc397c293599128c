"""What the bridge costs while nothing happens."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.harness import Bench, cpu_seconds, peak_megabytes, report
from tests.gateway.inbox.browser import DESK, chromium
from tests.support import events as e
from tests.support.a2a import TOKEN, start_gateway
from tests.support.ports import NOWHERE
from tests.support.proxy import Proxy
from tests.support.redis_server import RedisServer
from tests.support.rig import Rig

SECONDS = 60
"""A stream at rest is swept once in this time."""
PAGE_SECONDS = 20
WEBHOOK = "--webhook-url", f"http://{NOWHERE}/", "--webhook-secret", "s" * 32
UPS = {
    "no agent": (),
    "--claude-code": ("--claude-code",),
    "--claude-code --codex": ("--claude-code", "--codex"),
    "--claude-code and a webhook": ("--claude-code", *WEBHOOK),
}


def idle_up(bench: Bench) -> None:
    """The commands that Redis counts for an idle `up`, with those that its scripts call"""
    with ExitStack() as stack:
        running = {}
        for name, flags in UPS.items():
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            stack.callback((server := RedisServer(folder / "redis")).kill)
            rig = stack.enter_context(Rig(server.url, server.client))
            places = "HOME", "BRIDGE_STATE_DIR", "CLAUDE_CONFIG_DIR", "CODEX_HOME"
            env = dict.fromkeys(places, folder) | {"BRIDGE_GATEWAY_PORT": 0}
            up = rig.start("up", "--log-level", "error", *flags, env=env).wait_ready()
            running[name] = server.client, up
        time.sleep(5)
        before = {name: cpu_seconds(up) for name, (_, up) in running.items()}
        for redis, _ in running.values():
            redis.config_resetstat()
        time.sleep(SECONDS)
        for name, (redis, up) in running.items():
            commands = redis.info("stats")["total_commands_processed"] / SECONDS
            share = (cpu_seconds(up) - before[name]) / SECONDS
            report(name, f"{commands:.1f} a second, and {share:.1%} of a core")


def idle_worker(bench: Bench) -> None:
    """A worker with 10 and with 100 idle streams, each with a connector and a waiting prompt"""
    bench.redis.flushall()
    with Rig(bench.server.url, bench.redis) as rig:
        workers = {}
        for count in (10, 100):
            streams = [Rig(rig.url, rig.redis, f"{count}-{n}") for n in range(count)]
            for stream in streams:
                stream.connect_by_hand()
                stream.send(e.asked("p1"))
            names = ",".join(each.stream for each in streams)
            workers[count] = rig.worker("--log-level", "error", env={"BRIDGE_STREAM": names})
        time.sleep(5)
        before = {count: cpu_seconds(worker) for count, worker in workers.items()}
        time.sleep(SECONDS)
        for count, worker in workers.items():
            share = (cpu_seconds(worker) - before[count]) / SECONDS
            report(f"{count} streams", f"{share:.1%} of a core, {peak_megabytes(worker):.0f} MB")


def idle_page(bench: Bench) -> None:
    """The bytes that an idle page in Chromium gets, while each agent renews its lease"""
    for agents in (50, 500):
        with bench.running() as rig, chromium() as browser:
            names = [f"agent-{n}" for n in range(agents)]
            for name in names:
                rig.connect_by_hand(name)
                rig.send(e.busy(), runtime=name)
            gateway = start_gateway(rig, "--log-level", "error")
            with Proxy(gateway.port) as proxy:
                page = browser.new_context(**DESK).new_page()
                page.goto(f"http://127.0.0.1:{proxy.port}/inbox#token={TOKEN}")
                page.get_by_text("Nothing is waiting").wait_for()
                for tab in ("Waiting", "Sessions", "Agents"):
                    page.locator("nav").get_by_text(tab).click()
                    page.wait_for_timeout(4000)
                    before, began = proxy.reply_bytes, time.monotonic()
                    while (seconds := time.monotonic() - began) < PAGE_SECONDS:
                        for name in names:
                            rig.connect_by_hand(name)
                        page.wait_for_timeout(1000)
                    megabytes = (proxy.reply_bytes - before) / seconds * 3600 / 1e6
                    report(f"{agents} agents, on the tab {tab}", f"{megabytes:.2f} MB an hour")
