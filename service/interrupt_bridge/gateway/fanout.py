"""Reads the logs once, and hands each update to the HTTP streams that follow its task."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

import msgspec
from prometheus_client import CollectorRegistry, Counter, Gauge

from interrupt_bridge.client.snapshots import Snapshot
from interrupt_bridge.client.tasks import TaskClient
from interrupt_bridge.errors import BridgeError, LogGap
from interrupt_bridge.jobs import Backoff, run_together

log = logging.getLogger(__name__)

MAX_BEHIND_BYTES = 8 * 1024 * 1024
CHECK_SECONDS = 2
PROMPTS = ""
"""In place of a task's id: the asked and resolved updates of all tasks."""


class StreamBroken(BridgeError):
    """Updates were missed. Subscribing again gives a new snapshot."""


class Listener:
    """A queue of one task's updates, for one HTTP stream."""

    def __init__(self) -> None:
        self._entries: deque[bytes] = deque()
        self._bytes = 0
        self._broken: str | None = None
        self._wake = asyncio.Event()

    def put(self, entry: bytes) -> bool:
        """False if the reader has fallen too far behind."""
        if self._bytes > MAX_BEHIND_BYTES:
            self.fail("this stream was read too slowly")
            return False
        self._entries.append(entry)
        self._bytes += len(entry)
        self._wake.set()
        return True

    def fail(self, why: str) -> None:
        self._entries.clear()
        self._broken = why
        self._wake.set()

    async def next_after(self, snapshot: Snapshot) -> dict[str, Any]:
        """The next log entry that is newer than the snapshot."""
        while True:
            (update,) = (entry := await self.next()).values()
            logged = update["metadata"]["bridge"]
            # Another Redis stream may have a task with the same id.
            if logged["stream"] == snapshot.stream and not snapshot.includes(logged["offset"]):
                return entry

    async def next(self) -> dict[str, Any]:
        while True:
            if self._broken:
                raise StreamBroken(f"{self._broken}: subscribe to the task again")
            if not self._entries:
                self._wake.clear()
                await self._wake.wait()
                continue
            raw = self._entries.popleft()
            self._bytes -= len(raw)
            entry: dict[str, Any] = msgspec.json.decode(raw)
            return entry


class _Addressed(msgspec.Struct):
    taskId: str


class _Entry(msgspec.Struct):
    """Only the task's id is decoded, since most entries have no listener."""

    statusUpdate: _Addressed | None = None
    artifactUpdate: _Addressed | None = None


class Fanout:
    def __init__(self, client: TaskClient, registry: CollectorRegistry) -> None:
        self._client = client
        self._listeners: dict[str, set[Listener]] = {}
        self._following = asyncio.Event()
        self._problem: str | None = "starting"
        self._open = Gauge("bridge_gateway_streams", "Open streams", registry=registry)
        self._slow = Counter("bridge_gateway_slow_readers", "Streams cut off", registry=registry)

    @asynccontextmanager
    async def listen(self, task_id: str) -> AsyncIterator[Listener]:
        """Enter this before reading the task's snapshot, so that no later update is missed."""
        await self._following.wait()
        listener = Listener()
        self._listeners.setdefault(task_id, set()).add(listener)
        try:
            yield listener
        finally:
            self._remove(task_id, listener)

    def problems(self) -> list[str]:
        return [f"gateway: {self._problem}"] if self._problem else []

    async def observe(self) -> None:
        self._open.set(sum(map(len, self._listeners.values())))

    async def run(self) -> None:
        await run_together(self._follow(), self._check())

    async def _follow(self) -> None:
        decode, backoff = msgspec.json.Decoder(_Entry).decode, Backoff()
        while True:
            try:
                entries = await self._client.entries(await self._client.offsets())
                self._following.set()
                async with aclosing(entries):
                    async for raw in entries:
                        entry = decode(raw)
                        if update := entry.statusUpdate or entry.artifactUpdate:
                            self._dispatch(update.taskId, raw)
                        if entry.statusUpdate and b'"interrupt":{' in raw:
                            self._dispatch(PROMPTS, raw)
            except BridgeError as error:
                log.error("lost its place in the log", extra={"cause": str(error)})
                self._following.clear()
                why = "the log has a gap" if isinstance(error, LogGap) else "the log is unreadable"
                for listeners in self._listeners.values():
                    for listener in listeners:
                        listener.fail(why)
                await backoff.wait()

    def _dispatch(self, task_id: str, raw: bytes) -> None:
        for listener in list(self._listeners.get(task_id, ())):
            if not listener.put(raw):
                self._slow.inc()
                self._remove(task_id, listener)

    def _remove(self, task_id: str, listener: Listener) -> None:
        listeners = self._listeners.get(task_id, set())
        listeners.discard(listener)
        if not listeners:
            self._listeners.pop(task_id, None)

    async def _check(self) -> None:
        """Probe Redis for `/readyz`, since `_follow` retries through an outage and never fails."""
        while True:
            try:
                await self._client.offsets()
                await self._following.wait()
                self._problem = None
            except BridgeError as error:
                self._problem = str(error)
            await asyncio.sleep(CHECK_SECONDS)
