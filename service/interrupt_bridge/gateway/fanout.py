"""Reads the logs once, and hands each update to the HTTP streams that follow its task."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

import msgspec
from prometheus_client import CollectorRegistry, Counter, Gauge

from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.errors import BridgeError, LogGap
from interrupt_bridge.gateway.listener import Listener, Queued
from interrupt_bridge.jobs import Backoff, run_together

log = logging.getLogger(__name__)

CHECK_SECONDS = 2
PROMPTS = ""
"""In place of a task's id: the asked and resolved updates of all tasks."""


class _Addressed(msgspec.Struct):
    taskId: str


class _Entry(msgspec.Struct):
    """Only the task's id is decoded, since most entries have no listener."""

    statusUpdate: _Addressed | None = None
    artifactUpdate: _Addressed | None = None


class Fanout:
    def __init__(self, client: Client, registry: CollectorRegistry) -> None:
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
                        backoff.reset()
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
        if task_id not in self._listeners:
            return
        entry = Queued.parse(raw)
        for listener in list(self._listeners[task_id]):
            if not listener.put(entry):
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
