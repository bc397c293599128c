"""What a machine's link to a gateway costs."""

import asyncio
import sys
import time
from contextlib import AsyncExitStack
from statistics import median

from benchmarks.harness import Bench, allow_open_files, cpu_seconds, peak_megabytes, report
from interrupt_bridge import Agent
from interrupt_bridge.agents.kit.held import HeldPrompts
from interrupt_bridge.client.interrupts import Client
from tests.link.support import linked, machine_token
from tests.support.a2a import start_gateway
from tests.support.processes import Process
from tests.support.rig import Rig
from tests.support.waiting import until

PROMPTS, LAPTOPS, IDLE_SECONDS = 50, 500, 20


def link(bench: Bench) -> None:
    """From an agent's ask to a subscriber, and from `answer()` to the agent: direct and linked"""
    with bench.running() as rig:
        gateway, token = start_gateway(rig, "--log-level", "error"), machine_token(rig)
        ways = {"direct": {"redis_url": rig.url}, "linked": {"server": gateway.url, "token": token}}
        times: dict[str, list[tuple[float, float]]] = {name: [] for name in ways}
        for _ in range(bench.rounds):
            for name, way in ways.items():
                time.sleep(2)  # No machine sends for long at this pace, so its allowance refills.
                times[name] += asyncio.run(_round_trips(rig, Agent("laptop", **way)))
        program = [sys.executable, "-m", "benchmarks.flood"]
        flood = rig.start(gateway.url, machine_token(rig, "flood", "flood"), command=program)
        until(lambda: flood.stdout)
        agent = Agent("laptop", **ways["linked"])
        times["linked, beside a flood"] = asyncio.run(_round_trips(rig, agent))
        for name, pairs in times.items():
            prompt, answer = (median(each) * 1000 for each in zip(*pairs, strict=True))
            report(f"{name}: prompt, answer", f"{prompt:.1f} ms, {answer:.1f} ms")


def laptops(bench: Bench) -> None:
    """One gateway with 500 idle machines, each with a token of its own"""
    allow_open_files(8 * LAPTOPS)
    with bench.running() as rig:
        gateway = start_gateway(rig, "--log-level", "error")
        share, connections = asyncio.run(_idle(rig, gateway))
        report("the gateway's share of a core", f"{share:.1%}")
        report("its peak memory", f"{peak_megabytes(gateway):.0f} MB")
        report("Redis's connections", str(connections))


async def _round_trips(rig: Rig, agent: Agent) -> list[tuple[float, float]]:
    times = []
    async with rig.client() as bridge, agent, agent.turn() as turn:
        updates = bridge.subscribe(await bridge.offsets())
        for _ in range(PROMPTS):
            began = time.perf_counter()
            asking = asyncio.create_task(turn.permission("bash", "make"))
            async for update in updates:
                if update.interrupt and update.interrupt.phase == "asked":
                    break
            shown = time.perf_counter()
            answering = asyncio.create_task(bridge.answer(update.interrupt.request_id, "once"))
            await asking
            times.append((shown - began, time.perf_counter() - shown))
            await answering
        await updates.aclose()
    return times


async def _idle(rig: Rig, gateway: Process) -> tuple[float, int]:
    async with Client(rig.url, rig.stream) as bridge, AsyncExitStack() as stack:
        for name in (f"laptop-{number}" for number in range(LAPTOPS)):
            token = await bridge.scope.keyring().add(name, "connect", (name,))
            await stack.enter_async_context(linked(gateway.url, token, HeldPrompts("test"), name))
        before = cpu_seconds(gateway)
        await asyncio.sleep(IDLE_SECONDS)
        return (cpu_seconds(gateway) - before) / IDLE_SECONDS, len(rig.redis.client_list())
