"""Keeps one runtime connected: it takes the lease, or stands by, and starts over on failure."""

import asyncio
import logging
from collections.abc import AsyncIterator

from prometheus_client import CollectorRegistry, Counter, Gauge

from interrupt_bridge.errors import BridgeError, NewerFormat
from interrupt_bridge.jobs import Backoff, replica_name, run_together
from interrupt_bridge.runtimes.base import Heard, Runtime, RuntimeFailure
from interrupt_bridge.runtimes.executor import Executor
from interrupt_bridge.runtimes.outbox import RENEW_SECONDS, Outbox, Overflow
from interrupt_bridge.runtimes.reconciler import Reconciler
from interrupt_bridge.store.mailbox import LeaseTaken, Mailbox

log = logging.getLogger(__name__)

REDECLARE_SECONDS = 30.0


class RuntimeConnector:
    def __init__(
        self, runtime: Runtime, name: str, mailbox: Mailbox, registry: CollectorRegistry
    ) -> None:
        self._runtime = runtime
        self._name = name
        self._mailbox = mailbox
        self._owner = replica_name()
        self._state = "starting"
        self._problem: str | None = "starting"
        self._outbox: Outbox | None = None
        self._backoff = Backoff()

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"bridge_connector_{name}", text, labels, registry=registry)

        self._events = counter("events", "Events heard from the runtime")
        self._connects = counter("connects", "Times that the event stream was opened")
        self._commands = counter("commands", "Commands finished", "kind", "outcome")
        self._active = Gauge("bridge_connector_active", "1 with the lease", registry=registry)
        self._buffered = Gauge(
            "bridge_connector_buffered", "Events not in Redis", registry=registry
        )

    def problems(self) -> list[str]:
        problem = self._problem or (self._outbox.problem if self._outbox is not None else None)
        return [f"runtime {self._name}: {problem}"] if problem else []

    async def observe(self) -> None:
        self._active.set(self._state == "connected")
        self._buffered.set(len(self._outbox or ()))

    async def run(self) -> None:
        while True:
            try:
                await self._mailbox.check_format()
                await self._serve()
            except LeaseTaken:
                self._enter("standing by")
                await asyncio.sleep(RENEW_SECONDS)
            except NewerFormat:
                raise
            except Exception as error:
                known = isinstance(error, BridgeError)
                self._enter("disconnected", str(error) if known else repr(type(error)), not known)
                await self._backoff.wait()

    def _enter(self, state: str, problem: str | None = None, trace: bool = False) -> None:
        if (state, problem) != (self._state, self._problem):
            about = {"runtime": self._name} | ({"cause": problem} if problem else {})
            log.log(logging.ERROR if problem else logging.INFO, state, extra=about, exc_info=trace)
        self._state, self._problem = state, problem

    async def _serve(self) -> None:
        """One tenure. The lease is held only while connected, so it says that answers can go."""
        self._outbox = outbox = Outbox(
            self._mailbox, self._name, await self._runtime.declare(self._owner)
        )
        executor = Executor(self._runtime, outbox, lambda *ls: self._commands.labels(*ls).inc())
        reconciler = Reconciler(self._runtime, outbox, executor.canceling)
        await outbox.acquire()
        try:
            async with self._runtime.events() as events:
                self._connects.inc()
                self._enter("connected")
                await run_together(
                    self._listen(events, outbox, reconciler),
                    outbox.run(),
                    reconciler.run(),
                    executor.run(),
                    self._redeclare(outbox),
                )
        except (RuntimeFailure, Overflow) as error:
            self._enter("disconnected", str(error))
            await outbox.flush()
            raise
        finally:
            await outbox.release()

    async def _listen(
        self, events: AsyncIterator[Heard], outbox: Outbox, reconciler: Reconciler
    ) -> None:
        async for heard in events:
            outbox.hear(heard)
            reconciler.notice(heard)
            self._events.inc()
            self._backoff.reset()
        raise RuntimeFailure("the runtime ended its event stream")

    async def _redeclare(self, outbox: Outbox) -> None:
        while True:
            await asyncio.sleep(REDECLARE_SECONDS)
            self._backoff.reset()
            outbox.holder = await self._runtime.declare(self._owner)
