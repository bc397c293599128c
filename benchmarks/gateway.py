"""Many open streams on one gateway."""

import asyncio
import json
import resource
import time

from benchmarks.harness import Bench, peak_megabytes, report
from tests.support import events as e
from tests.support.a2a import TOKEN, start_gateway
from tests.support.rig import Rig

STREAMS = 1000


def streams(bench: Bench) -> None:
    """1,000 open A2A streams on one gateway"""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(4 * STREAMS, limit), limit))
    with bench.running() as rig:
        rig.add([e.entry(e.busy(f"s{n}"), task_id=f"t{n}") for n in range(STREAMS)])
        rig.settle()
        others = len(bench.redis.client_list())
        gateway = start_gateway(rig, "--log-level", "error")
        connections, seconds, correct = asyncio.run(_drive(rig, gateway.port))
        report("the gateway's Redis connections", str(connections - others))
        report("streams with exactly their own 3 updates", f"{correct:,}, in {seconds:.1f} s")
        report("the gateway's peak memory", f"{peak_megabytes(gateway):.0f} MB")


async def _drive(rig: Rig, port: int) -> tuple[int, float, int]:
    opened = await asyncio.gather(*(_subscribe(port, f"t{n}") for n in range(STREAMS)))
    connections, began = len(rig.redis.client_list()), time.perf_counter()
    for n in range(STREAMS):
        rig.send(e.asked(f"p{n}", f"s{n}"), e.replied(f"p{n}"), e.idle(f"s{n}"))
    correct = 0
    for n, (reader, writer) in enumerate(opened):
        lines = (await reader.read()).splitlines()
        writer.close()
        updates = [json.loads(line[5:])["result"] for line in lines if line.startswith(b"data:")]
        correct += [update["statusUpdate"]["taskId"] for update in updates] == [f"t{n}"] * 3
    return connections, time.perf_counter() - began, correct


async def _subscribe(port: int, task_id: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Returns once the snapshot has been read. An HTTP client would be the bottleneck."""
    call = json.dumps(
        {"jsonrpc": "2.0", "id": 1, "method": "SubscribeToTask", "params": {"id": task_id}}
    )
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    headers = f"Authorization: Bearer {TOKEN}\r\nA2A-Version: 1.0\r\nConnection: close"
    request = (
        f"POST / HTTP/1.1\r\nHost: x\r\n{headers}\r\nContent-Length: {len(call)}\r\n\r\n{call}"
    )
    writer.write(request.encode())
    await reader.readuntil(b"data:")
    await reader.readline()
    return reader, writer
