"""Starts the contenders and times them."""

import re
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import sub
from pathlib import Path
from statistics import median

import psutil

from tests.support.processes import Process
from tests.support.redis_server import RedisServer
from tests.support.rig import Rig
from tests.support.waiting import until


class Bench:
    def __init__(self, server: RedisServer, rounds: int, beside: Path | None = None) -> None:
        self.server = server
        self.redis = server.client
        self.rounds = rounds
        self.beside = beside
        """The command of the contender `beside`: another installation's `interrupt-bridge`."""
        self.cpu_seconds = 0.0, 0.0
        """What the contenders, and Redis, spent on the last `rate`."""

    @contextmanager
    def running(self, contender: str = "worker", replicas: int = 1) -> Iterator[Rig]:
        """An empty Redis, with the contender started and waiting."""
        self.redis.flushall()
        with Rig(self.server.url, self.redis, "runtime-events") as rig:
            for _ in range(replicas):
                if contender == "worker":
                    rig.worker("--log-level", "error")
                elif contender == "beside":
                    rig.worker("--log-level", "error", command=[str(self.beside.absolute())])
                else:
                    program = [sys.executable, "-m", f"benchmarks.{contender}"]
                    rig.start(rig.url, rig.stream, rig.channel, command=program)
            until(lambda: any(c["cmd"] == "xreadgroup" for c in self.redis.client_list()))
            yield rig

    def load(self, stream: str, events: Sequence[bytes], fields: Sequence[str] = ()) -> bytes:
        """Append events as fast as Redis takes them, and return the last id."""
        words = [word.encode() for word in ("XADD", stream, "*", *fields, "event")]
        start = b"*%d\r\n" % (len(words) + 1)
        start += b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words)
        with socket.create_connection(("127.0.0.1", self.server.port)) as connection:
            connection.sendall(b"CLIENT REPLY OFF\r\n")
            connection.sendall(b"".join(b"%s$%d\r\n%s\r\n" % (start, len(e), e) for e in events))
            connection.sendall(b"CLIENT REPLY ON\r\n")
            connection.recv(16)
        return self.redis.xinfo_stream(stream)["last-generated-id"]

    def rate(self, rig: Rig, events: Sequence[bytes], fields: Sequence[str] = ()) -> float:
        """Events a second over a backlog. The contenders are paused while it is loaded."""
        for process in rig.processes:
            process.send(signal.SIGSTOP)
        last = self.load(rig.stream, events, fields)
        spent = self._cpu_seconds(rig)
        began = time.perf_counter()
        for process in rig.processes:
            process.send(signal.SIGCONT)
        while not self._finished(rig, last):
            assert all(process.process.poll() is None for process in rig.processes)
            # Seldom, since this poll takes CPU from the contender, but exact to half a percent.
            time.sleep(max((time.perf_counter() - began) / 200, 0.002))
        rate = len(events) / (time.perf_counter() - began)
        self.cpu_seconds = tuple(map(sub, self._cpu_seconds(rig), spent))
        return rate

    def fresh_rate(
        self, events: Sequence[bytes], contender: str = "worker", replicas: int = 1
    ) -> float:
        with self.running(contender, replicas) as rig:
            return self.rate(rig, events)

    def results(self, trials: dict[str, Callable[[], float]]) -> dict[str, list[float]]:
        """Run the trials in turn, several times over, so that a noisy minute hits them all."""
        rounds = [{name: trial() for name, trial in trials.items()} for _ in range(self.rounds)]
        return {name: [results[name] for results in rounds] for name in trials}

    def medians(self, trials: dict[str, Callable[[], float]]) -> dict[str, float]:
        return {name: median(values) for name, values in self.results(trials).items()}

    def _cpu_seconds(self, rig: Rig) -> tuple[float, float]:
        return sum(map(cpu_seconds, rig.processes)), cpu_seconds(self.server)

    def _finished(self, rig: Rig, last: bytes) -> bool:
        if cursor := self.redis.hget(rig.key("meta"), "cursor"):
            return cursor == last
        (group,) = self.redis.xinfo_groups(rig.stream)
        return group["last-delivered-id"] == last and not group["pending"]


def cpu_seconds(process: Process | RedisServer) -> float:
    times = psutil.Process(process.process.pid).cpu_times()
    return times.user + times.system


def megabytes(process: Process, field: str = "VmRSS") -> float:
    status = Path(f"/proc/{process.process.pid}/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) * 1024 / 1e6


def peak_megabytes(process: Process) -> float:
    return megabytes(process, "VmHWM")


def allow_open_files(count: int) -> None:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, limit), limit))


def report(name: str, result: str) -> None:
    print(f"  {name:<46}{result}", flush=True)
