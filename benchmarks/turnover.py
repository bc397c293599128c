"""Whether the bridge gets back to its first size, once agents have come and gone."""

import asyncio
import time
from itertools import pairwise

import httpx

from benchmarks.harness import Bench, megabytes, peak_megabytes, report
from interrupt_bridge import Agent, Client
from tests.support.a2a import BEARER, start_gateway
from tests.support.ports import LOCAL
from tests.support.processes import Process
from tests.support.rig import Rig, windows_of
from tests.support.waiting import until

AGENTS, TURNS, AT_ONCE = 1000, 100, 5
WINDOW_SECONDS = 15
LENGTHS = {b"stream": "XLEN", b"hash": "HLEN", b"zset": "ZCARD"}


def turnover(bench: Bench) -> None:
    """100,000 turns of 1,000 agents, a tenth of them linked. Each has one prompt answered."""
    bench.redis.flushall()
    with Rig(bench.server.url, bench.redis) as rig:
        quiet = "--log-level", "error"
        worker = rig.worker(*quiet, *windows_of(WINDOW_SECONDS))
        processes = {"worker": worker, "gateway": (gateway := start_gateway(rig, *quiet))}
        # The first use of each part loads code, scripts and connections.
        for first, last in pairwise((0, 10, AGENTS // 2, AGENTS)):
            asyncio.run(_come_and_go(rig, gateway, [f"agent-{n}" for n in range(first, last)]))
            time.sleep(2 * WINDOW_SECONDS)
            until(lambda: not bench.redis.zcount(rig.key("runtimes"), 0, "+inf"), 120)
            until(lambda: bench.redis.hlen(rig.key("away")) == 1, 120)
            name = f"after {last * TURNS:,} turns"
            bench.redis.slowlog_reset()
            keys = bench.redis.keys()
            size = sum(bench.redis.memory_usage(key, samples=0) for key in keys)
            used = bench.redis.info("memory")["used_memory"] / 1e6
            items = sum(bench.redis.execute_command(LENGTHS[bench.redis.type(k)], k) for k in keys)
            stored = f"{len(keys)} keys with {items} items in {size / 1e3:.0f} kB"
            report(name, f"{stored}; Redis uses {used:.1f} MB")
            for role, process in processes.items():
                peak = peak_megabytes(process)
                report(f"  the {role}", f"{megabytes(process):.1f} MB, at most {peak:.1f} MB")


async def _come_and_go(rig: Rig, gateway: Process, names: list[str]) -> None:
    remaining = iter(names)

    async def one_after_another() -> None:
        for name in remaining:
            way = {"redis_url": rig.url, "stream": rig.stream}
            if is_linked := name.endswith("0"):
                way = {"server": gateway.url, "token": await keyring.add(name, "connect", (name,))}
            async with Agent(name, **way) as agent:
                for _ in range(TURNS - 1):
                    async with agent.turn():
                        pass
                async with agent.turn() as turn:
                    await asyncio.gather(turn.permission("bash", "make"), approve(name))
            if is_linked:
                await keyring.revoke(name)

    async def approve(runtime: str) -> None:
        while True:
            async for update in bridge.pending():
                if update.metadata.bridge.runtime == runtime:
                    answer = {"request_id": update.interrupt.request_id, "reply": "once"}
                    (await http.post("/api/v1/answer", json=answer)).raise_for_status()
                    return
            await asyncio.sleep(0.1)

    # The gateway closes an idle connection, perhaps just as it is used again.
    headers = BEARER | {"Connection": "close"}
    http = httpx.AsyncClient(base_url=gateway.url, headers=headers, timeout=30, **LOCAL)
    async with Client(rig.url, rig.stream) as bridge, http:
        keyring = bridge.scope.keyring()
        await asyncio.gather(*(one_after_another() for _ in range(AT_ONCE)))
