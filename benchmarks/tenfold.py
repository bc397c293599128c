"""What ten times as much of one thing costs."""

import asyncio
import time
import tracemalloc
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from statistics import median

from benchmarks import workloads
from benchmarks.harness import Bench, cpu_seconds, peak_megabytes, report
from interrupt_bridge import Agent, Client
from interrupt_bridge.jobs import stop
from tests.support import events as e
from tests.support.a2a import start_gateway
from tests.support.pages import Page
from tests.support.processes import Process
from tests.support.proxy import Proxy
from tests.support.rig import Rig

FAR_SECONDS = 0.2
PAGE_SECONDS = 20


def more_agents(bench: Bench) -> None:
    """Beside 50 and 500 agents of one name, each with a prompt open"""
    for count in (50, 500):
        with bench.running() as rig, Proxy(bench.server.port) as proxy:
            for name in ("bot", *(f"bot~{n}" for n in range(2, count + 1))):
                rig.connect_by_hand(name, provider="agent", holds_prompts=True)
                rig.send(e.busy(), e.asked(f"of-{name}"), runtime=name)
            rig.settle()
            asyncio.run(_among_agents(bench, rig, proxy, count))


def more_streams(bench: Bench) -> None:
    """On 10 and 100 streams, each with a prompt open and one in its history"""
    for count in (10, 100):
        bench.redis.flushall()
        with Rig(bench.server.url, bench.redis) as rig, Proxy(bench.server.port) as proxy:
            names = _streams(rig, count)

            async def measure(count: int = count, names: list[str] = names) -> None:
                async with Client(_url(proxy), names) as bridge:
                    for call in (bridge.pending, bridge.sessions, bridge.history):
                        job = partial(_exhaust, call)
                        await _measure(bench, proxy, f"{count}: {call.__name__}()", job)

            asyncio.run(measure())


def more_records(bench: Bench) -> None:
    """Reading all of 10,000 and of 100,000 sessions, and of as many records of the history"""
    for count in (10_000, 100_000):
        with bench.running() as rig, Proxy(bench.server.port) as proxy:
            ids = [(workloads.new_id("per"), workloads.new_id("ses")) for _ in range(count)]
            steps = workloads.ask, workloads.reply
            bench.rate(rig, [step(*each) for each in ids for step in steps])

            async def measure(count: int = count) -> None:
                async with Client(_url(proxy), rig.stream) as bridge:
                    for call in (bridge.sessions, bridge.history):
                        job = partial(_exhaust, call)
                        await _measure(bench, proxy, f"{count:,}: {call.__name__}()", job, rounds=1)

            asyncio.run(measure())


def more_pages(bench: Bench) -> None:
    """Idle pages on one gateway, each with a token of its own"""
    for pages, streams, delay in ((10, 100, 0), (100, 10, 0), (100, 100, 0), (1, 100, FAR_SECONDS)):
        bench.redis.flushall()
        with Rig(bench.server.url, bench.redis) as rig, Proxy(bench.server.port) as proxy:
            names = _streams(rig, streams)
            rig.env["BRIDGE_REDIS_URL"] = _url(proxy) if delay else rig.url
            gateway = start_gateway(rig, "--log-level", "error")
            tokens = asyncio.run(_tokens(rig, names, pages))
            proxy.delay = delay
            cut, share = asyncio.run(_idle(gateway, [Page(gateway, token) for token in tokens]))
            report(
                f"{pages} on {streams} streams" + ", Redis 200 ms away" * bool(delay),
                f"{cut} cut off, {share:.1%} of a core, {peak_megabytes(gateway):.0f} MB",
            )


async def _among_agents(bench: Bench, rig: Rig, proxy: Proxy, count: int) -> None:
    async def join() -> None:
        async with Agent("bot", _url(proxy), rig.stream):
            pass

    await _measure(bench, proxy, f'{count}: one more Agent("bot")', join)
    async with Client(_url(proxy), rig.stream) as bridge:
        await _measure(bench, proxy, f"{count}: interrupt()", partial(bridge.interrupt, "of-bot"))
        async with Agent("near", rig.url, rig.stream) as agent, agent.turn() as turn:
            asking = asyncio.create_task(turn.permission("deploy"))
            while len(asked := rig.interrupts("asked")) == count:
                await asyncio.sleep(0.05)
            proxy.delay, began = FAR_SECONDS, time.perf_counter()
            await bridge.answer(asked[-1]["request_id"], "once")
            report(f"{count}: answer(), Redis 200 ms away", f"{time.perf_counter() - began:.1f} s")
            await asking


async def _measure(
    bench: Bench, proxy: Proxy, name: str, job: Callable[[], Awaitable[object]], rounds: int = 0
) -> None:
    """The caller's CPU time with Redis's, and the caller's peak of Python's memory."""
    tracemalloc.start()
    await job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    samples = []
    for _ in range(rounds or bench.rounds):
        before = _counters(bench, proxy)
        await job()
        samples.append([b - a for a, b in zip(before, _counters(bench, proxy), strict=True)])
    seconds, trips, size = map(median, zip(*samples, strict=True))
    memory = f"{size / 1e3:,.0f} kB read, {peak / 1e6:.2f} MB held"
    report(name, f"{seconds * 1000:,.1f} ms of CPU, {trips:,.0f} round trips, {memory}")


def _counters(bench: Bench, proxy: Proxy) -> tuple[float, int, int]:
    cpu = bench.redis.info("cpu")
    seconds = time.process_time() + cpu["used_cpu_user"] + cpu["used_cpu_sys"]
    return seconds, proxy.round_trips, proxy.reply_bytes


async def _exhaust(call: Callable[[], AsyncIterator[object]]) -> None:
    async for _ in call():
        pass


def _streams(rig: Rig, count: int) -> list[str]:
    streams = [Rig(rig.url, rig.redis, f"stream-{n}") for n in range(count)]
    names = [each.stream for each in streams]
    rig.env["BRIDGE_STREAM"] = ",".join(names)
    rig.worker("--log-level", "error")
    for stream in streams:
        stream.connect_by_hand()
        stream.send(e.asked("p1"), e.replied("p1"), e.asked("p2"))
    for stream in streams:
        stream.settle()
    return names


def _url(proxy: Proxy) -> str:
    return f"redis://127.0.0.1:{proxy.port}"


async def _tokens(rig: Rig, streams: list[str], count: int) -> list[str]:
    async with Client(rig.url, streams) as bridge:
        keyring = bridge.scope.keyring()
        return [await keyring.add(f"person-{n}", "answer", ("*",)) for n in range(count)]


async def _idle(gateway: Process, pages: list[Page]) -> tuple[int, float]:
    """They connect at once, as after a restart."""
    listening = [asyncio.create_task(page.listen()) for page in pages]
    while not all(p.heartbeats or task.done() for p, task in zip(pages, listening, strict=True)):
        await asyncio.sleep(0.1)
    before = cpu_seconds(gateway)
    await asyncio.sleep(PAGE_SECONDS)
    share = (cpu_seconds(gateway) - before) / PAGE_SECONDS
    cut = sum(task.done() for task in listening)
    await stop(*listening)
    return cut, share
