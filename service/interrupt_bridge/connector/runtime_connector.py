"""Keeps one runtime connected: it takes the lease, or stands by, and starts over on failure."""

import asyncio
import logging
from collections.abc import AsyncIterator
from functools import partial
from itertools import count
from time import monotonic

from interrupt_bridge.agents.runtime import (
    Closed,
    HoldsPrompts,
    Rereadable,
    Runtime,
    RuntimeFailure,
)
from interrupt_bridge.connector import name_check
from interrupt_bridge.connector.appender import RENEW_SECONDS, Appender, Overflow
from interrupt_bridge.connector.executor import Executor, commands_of
from interrupt_bridge.connector.metrics import UNEXPORTED, ConnectorMetrics
from interrupt_bridge.connector.name_check import Name
from interrupt_bridge.connector.presence import Presence, State, WhenTaken
from interrupt_bridge.connector.problems import Problems
from interrupt_bridge.connector.reconcile import Reconciler
from interrupt_bridge.connector.reconcile.held import HeldReconciler
from interrupt_bridge.connector.reconcile.server import ServerReconciler
from interrupt_bridge.errors import BridgeError, NewerFormat
from interrupt_bridge.events.builders import NewEvent
from interrupt_bridge.jobs import Backoff, at_most, polls, run_together
from interrupt_bridge.machine import replica_name
from interrupt_bridge.store.leases import Lease, LeaseTaken
from interrupt_bridge.store.stream import Store
from interrupt_bridge.timing import LEASE_SECONDS
from interrupt_contracts.commands import Connector

log = logging.getLogger(__name__)

REDECLARE_SECONDS = 30.0
LAST_EVENTS_SECONDS = 0.5
"""How long a process that is stopping waits for Redis to take what it has heard."""


class NameTaken(BridgeError):
    """The runtime's name stands for another agent."""


class RuntimeConnector(Presence):
    lease_seconds = LEASE_SECONDS
    runtime_outlives_it = False
    """True if the runtime goes on when this connector is cancelled, so its work stays open."""

    def __init__(
        self,
        runtime: Runtime,
        name: str,
        store: Store,
        metrics: ConnectorMetrics = UNEXPORTED,
        when_taken: WhenTaken = WhenTaken.STAND_BY,
    ) -> None:
        super().__init__(name)
        self._runtime = runtime
        self._store = store
        self._when_taken = when_taken
        self._owner = replica_name()
        self._appender: Appender | None = None
        self._backoff = Backoff()
        self._taken_since: float | None = None
        self._metrics = metrics
        self._reconciler = Reconciler()
        self._not_shown = 0

    def problems(self) -> list[str]:
        problem = self.problem or (self._appender.outage if self._appender is not None else None)
        return [f"runtime {self.name}: {problem}"] if problem else []

    async def observe(self) -> None:
        appender = self._appender
        for name, value in (
            ("active", self.state is State.CONNECTED),
            ("buffered", 0 if appender is None else len(appender)),
            ("problems", 0 if appender is None else len(appender.problems.lines())),
        ):
            self._metrics.get(name, self._wanted).set(value)

    async def run(self) -> None:
        try:
            await self._stay_connected()
        except asyncio.CancelledError:
            if not self.runtime_outlives_it:
                await self._note_stopped(stopped=True)
            raise

    async def flush(self, seconds: float) -> None:
        """Wait, for so long at most, until all that has happened is in Redis."""
        await at_most(seconds, self._until_all_sent())

    async def _stay_connected(self) -> None:
        while True:
            try:
                await self._store.check_format()
                problems = Problems(partial(self._count, "failures"), self._runtime.problems)
                await self._serve(Appender(self._store, await self._acquire(), problems))
            except LeaseTaken:
                if not self._taken_since:
                    self.enter(State.STANDING_BY)
                await asyncio.sleep(RENEW_SECONDS)
            except (NewerFormat, NameTaken):
                raise
            except Exception as error:
                known = isinstance(error, BridgeError)
                cause = str(error) if known else repr(type(error))
                self.enter(State.DISCONNECTED, cause, trace=not known)
                if isinstance(error, RuntimeFailure):
                    await self._note_stopped(stopped=isinstance(error, Closed))
                await self._backoff.wait()

    async def _note_stopped(self, *, stopped: bool) -> None:
        noting = self._store.leases.note_stopped(self.name, self._owner, stopped=stopped)
        await at_most(LAST_EVENTS_SECONDS, noting, BridgeError)

    def _count(self, name: str, *labels: str) -> None:
        self._metrics.get(name, self._wanted, *labels).inc()

    def _report_not_shown(self, total: int) -> None:
        self._metrics.get("not_shown", self._wanted).inc(max(total - self._not_shown, 0))
        self._not_shown = total

    async def _until_all_sent(self) -> None:
        async for _ in polls():
            has_unread = await self._reconciler.has_unread_events()
            if self._appender is None or (self._appender.idle and not has_unread):
                return

    async def _declaration(self) -> Connector:
        return Connector(
            **vars(await self._runtime.declare()),
            owner=self._owner,
            commands=commands_of(self._runtime),
            confirms=True,
            holds_prompts=isinstance(self._runtime, HoldsPrompts),
        )

    async def _acquire(self) -> Lease:
        declaration, name = await self._declaration(), self.name
        numbered = (f"{self._wanted}~{number}" for number in count(2))
        held: set[str] | None = None
        while True:
            lease = Lease(self._store, name, declaration, self.lease_seconds)
            try:
                await self._take(lease)
            except LeaseTaken:
                if self._when_taken is not WhenTaken.NEXT_NAME:
                    raise
                if held is None:
                    held = await name_check.held_by_others(declaration, self._store)
                name = next(each for each in numbered if each not in held)
            else:
                self.name = name
                return lease

    async def _take(self, lease: Lease) -> None:
        await self._check_name(lease.runtime, lease.holder)
        await lease.acquire()

    async def _check_name(self, name: str, declaration: Connector) -> None:
        may_stand_by = self._when_taken is WhenTaken.STAND_BY
        verdict = await name_check.check(
            name, declaration, self._runtime, self._store, may_stand_by=may_stand_by
        )
        if verdict is not Name.HELD_BY_ANOTHER_AGENT or self._when_taken is WhenTaken.NEXT_NAME:
            self._taken_since = None
        # Its holder may have just died, so wait out one lease.
        elif monotonic() - (since := self._taken_since or monotonic()) > self.lease_seconds:
            raise NameTaken(
                f"the runtime name {name!r} is taken by another agent, which is connected or has"
                " tasks open: give this one a name of its own with --runtime"
            )
        else:
            self._taken_since = since
            self.enter(State.STANDING_BY, f"the name {name!r} is taken by another agent")
        if verdict is not Name.OURS:
            raise LeaseTaken

    async def _serve(self, appender: Appender) -> None:
        """One tenure. The lease is held only while connected, so it says that answers can go."""
        executor = Executor(self._runtime, appender, partial(self._count, "commands"))
        self._appender, self._reconciler = appender, self._reconciler_for(appender, executor)
        released = False
        try:
            await executor.recover()
            async with self._runtime.events() as events:
                await self._reconciler.begin()
                self._count("connects")
                self.enter(State.CONNECTED)
                await run_together(
                    self._listen(events, appender),
                    appender.run(),
                    executor.run(),
                    self._redeclare(appender),
                    self._reconciler.run(),
                )
        except asyncio.CancelledError:
            if self.runtime_outlives_it:
                raise
            if len(appender):
                await at_most(LAST_EVENTS_SECONDS, appender.finish(), BridgeError, LeaseTaken)
            released = await self._reconciler.stop()
            raise
        except (RuntimeFailure, Overflow) as error:
            self.enter(State.DISCONNECTED, str(error))
            await appender.finish()
            raise
        finally:
            self._appender = None
            if not released:
                # The declaration stays behind, and tells the worker to end what is still open.
                await appender.release()

    def _reconciler_for(self, appender: Appender, executor: Executor) -> Reconciler:
        match self._runtime:
            case HoldsPrompts() as runtime:
                return HeldReconciler(runtime, appender, executor.starting, self._report_not_shown)
            case Rereadable() as runtime:
                return ServerReconciler(runtime, appender, executor.canceling)
        return Reconciler()

    async def _listen(self, events: AsyncIterator[NewEvent], appender: Appender) -> None:
        async for event in events:
            for missed in await self._reconciler.missed_before(event):
                appender.put(missed)
            appender.put(event)
            self._reconciler.notice(event)
            self._count("events")
            self._backoff.reset()
        raise RuntimeFailure("the runtime ended its event stream")

    async def _redeclare(self, appender: Appender) -> None:
        while True:
            await at_most(REDECLARE_SECONDS, self._runtime.until_declaration_changes())
            self._backoff.reset()
            appender.redeclare(await self._declaration())
