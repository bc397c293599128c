"""The gateway with many streams and much output, and the reading of large tasks and lists."""

import asyncio
import json
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from benchmarks.harness import Bench, allow_open_files, cpu_seconds, peak_megabytes, report
from tests.support import events as e
from tests.support.a2a import BEARER, TOKEN, start_gateway
from tests.support.processes import Process
from tests.support.rig import Rig

STREAMS = 1000
DELTAS = 20_000
IDLE_STREAMS, IDLE_SECONDS = 200, 15


def streams(bench: Bench) -> None:
    """1,000 open A2A streams on one gateway"""
    allow_open_files(4 * STREAMS)
    with bench.running() as rig:
        rig.add([e.entry(e.busy(f"s{n}"), task_id=f"t{n}") for n in range(STREAMS)])
        rig.settle()
        others = len(bench.redis.client_list())
        gateway = start_gateway(rig, "--log-level", "error")
        connections, seconds, correct = asyncio.run(_drive(rig, gateway.port))
        report("the gateway's Redis connections", str(connections - others))
        report("streams with exactly their own 3 updates", f"{correct:,}, in {seconds:.1f} s")
        report("the gateway's peak memory", f"{peak_megabytes(gateway):.0f} MB")


def overtaking(bench: Bench) -> None:
    """From the log to an A2A stream: a prompt behind 20,000 deltas of another followed task"""
    trials = {name: partial(_overtake, bench, c, 1) for name, c in _installed(bench).items()}
    trials["this, with ten streams on the deltas"] = partial(_overtake, bench, None, 10)
    for name, seconds in bench.medians(trials).items():
        report(name, f"{seconds:.2f} s")


def idle_streams(bench: Bench) -> None:
    """The gateway's share of a core with 200 streams on which nothing happens"""
    trials = {name: partial(_idle, bench, command) for name, command in _installed(bench).items()}
    trials["this, with the inbox's streams"] = partial(_idle, bench, None, inbox=True)
    for name, share in bench.medians(trials).items():
        report(name, f"{share:.1%}")


def reading(bench: Bench) -> None:
    """GetTask and `pending` at one size, and at ten times that"""
    for name, command in _installed(bench).items():
        for what, trial, size in (
            ("GetTask, 1.2 and 12 MB", _get_task, 2000),
            ("pending, 2,000 and 20,000", _pending, 2000),
            ("the same with --json", partial(_pending, flags=("--json",)), 2000),
        ):
            sizes = {str(n): partial(trial, bench, command, n) for n in (size, 10 * size)}
            small, large = bench.medians(sizes).values()
            report(f"{name}: {what}", f"{small:.3f} s, {large:.3f} s ({large / small:.1f} times)")


def _installed(bench: Bench) -> dict[str, list[str] | None]:
    return {"this": None} | ({"beside": [str(bench.beside.absolute())]} if bench.beside else {})


@contextmanager
def _serving(bench: Bench, command: list[str] | None) -> Iterator[tuple[Rig, Process]]:
    with bench.running("beside" if command else "worker") as rig:
        env = {"BRIDGE_GATEWAY_TOKEN": TOKEN}
        gateway = rig.start("gateway", "--log-level", "error", env=env, command=command)
        yield rig, gateway.wait_ready()


def _load(bench: Bench, rig: Rig, events: list[e.Event]) -> None:
    bench.load(rig.stream, [json.dumps(event).encode() for event in events])
    rig.settle()


async def _results(reader: asyncio.StreamReader) -> list[dict]:
    lines = (await reader.read()).splitlines()
    return [json.loads(line[5:])["result"] for line in lines if line.startswith(b"data:")]


def _overtake(bench: Bench, command: list[str] | None, followers: int) -> float:
    words = [f"word{n} " for n in range(DELTAS)]

    async def text_of(reader: asyncio.StreamReader) -> str:
        updates = filter(None, (each.get("artifactUpdate") for each in await _results(reader)))
        return "".join(update["artifact"]["parts"][0]["text"] for update in updates)

    async def measure(rig: Rig, gateway: Process) -> float:
        opened = [await _subscribe(gateway.port, t) for t in ["asks", *["talks"] * followers]]
        # Paused, so that the time begins with everything in the log.
        gateway.send(signal.SIGSTOP)
        _load(bench, rig, [*(e.delta("text", word) for word in words), e.asked("p", "other")])
        texts = asyncio.gather(*(text_of(reader) for reader, _ in opened[1:]))
        began = time.perf_counter()
        gateway.send(signal.SIGCONT)
        await opened[0][0].readuntil(b"INPUT_REQUIRED")
        seconds = time.perf_counter() - began
        rig.send(e.idle())
        assert await texts == ["".join(words)] * followers
        for _, writer in opened:
            writer.close()
        return seconds

    with _serving(bench, command) as (rig, gateway):
        rig.send(e.busy(), e.part("text", "text", "m", text=""), task_id="talks")
        rig.send(e.busy("other"), task_id="asks")
        rig.settle()
        return asyncio.run(measure(rig, gateway))


def _idle(bench: Bench, command: list[str] | None, inbox: bool = False) -> float:
    async def measure(gateway: Process) -> float:
        opened = [
            await (_open_inbox(gateway.port) if inbox else _subscribe(gateway.port, f"t{n}"))
            for n in range(IDLE_STREAMS)
        ]
        before = cpu_seconds(gateway)
        await asyncio.sleep(IDLE_SECONDS)
        used = cpu_seconds(gateway) - before
        for _, writer in opened:
            writer.close()
        return used / IDLE_SECONDS

    with _serving(bench, command) as (rig, gateway):
        rig.add([e.entry(e.busy(f"s{n}"), task_id=f"t{n}") for n in range(IDLE_STREAMS)])
        rig.settle()
        return asyncio.run(measure(gateway))


async def _open_inbox(port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    headers = f"Host: x\r\nAuthorization: Bearer {TOKEN}"
    writer.write(f"GET /api/v1/events HTTP/1.1\r\n{headers}\r\n\r\n".encode())
    await reader.readuntil(b"event: health")
    return reader, writer


def _get_task(bench: Bench, command: list[str] | None, deltas: int) -> float:
    call = {"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": "t"}}
    with _serving(bench, command) as (rig, gateway):
        rig.send(e.busy(), e.part("text", "text", "m", text=""), task_id="t")
        _load(bench, rig, [e.delta("text", "x" * 600)] * deltas)
        times = []
        # The first call competes with the gateway's reading of the log.
        for _ in range(3):
            began = time.perf_counter()
            reply = gateway.post(
                "/", json=call, headers=BEARER | {"A2A-Version": "1.0"}, timeout=300
            )
            times.append(time.perf_counter() - began)
            assert len(reply.content) > 600 * deltas
        return min(times)


def _pending(
    bench: Bench, command: list[str] | None, prompts: int, flags: tuple[str, ...] = ()
) -> float:
    with bench.running("beside" if command else "worker") as rig:
        _load(bench, rig, [e.asked(f"per_{n}", f"s{n}") for n in range(prompts)])
        began = time.perf_counter()
        done = rig.run("pending", *flags, command=command)
        seconds = time.perf_counter() - began
        assert done.stdout.count("per_") >= prompts, done.stderr
        return seconds


async def _drive(rig: Rig, port: int) -> tuple[int, float, int]:
    opened = await asyncio.gather(*(_subscribe(port, f"t{n}") for n in range(STREAMS)))
    connections, began = len(rig.redis.client_list()), time.perf_counter()
    for n in range(STREAMS):
        rig.send(e.asked(f"p{n}", f"s{n}"), e.replied(f"p{n}"), e.idle(f"s{n}"))
    correct = 0
    for n, (reader, writer) in enumerate(opened):
        updates = await _results(reader)
        writer.close()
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
