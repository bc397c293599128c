"""Keeps one runtime connected: it takes the lease, or stands by, and starts over on failure."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from enum import StrEnum
from functools import partial
from itertools import count
from time import monotonic

from prometheus_client import CollectorRegistry

from interrupt_bridge.errors import BridgeError, NewerFormat
from interrupt_bridge.event_builders import NewEvent
from interrupt_bridge.jobs import Backoff, polls, replica_name, run_together
from interrupt_bridge.runtimes import name_check
from interrupt_bridge.runtimes.appender import RENEW_SECONDS, Appender, Overflow
from interrupt_bridge.runtimes.base import Rereadable, Runtime, RuntimeFailure
from interrupt_bridge.runtimes.executor import Executor, commands_of
from interrupt_bridge.runtimes.held import HeldPrompts
from interrupt_bridge.runtimes.held_reconciler import HeldReconciler
from interrupt_bridge.runtimes.metrics import ConnectorMetrics
from interrupt_bridge.runtimes.name_check import Name
from interrupt_bridge.runtimes.reconciler import Reconciler
from interrupt_bridge.runtimes.troubles import Troubles
from interrupt_bridge.store.leases import Lease, LeaseTaken
from interrupt_bridge.store.mailbox import Mailbox
from interrupt_bridge.timing import LEASE_SECONDS
from interrupt_contracts.commands import Connector

log = logging.getLogger(__name__)

REDECLARE_SECONDS = 30.0
LAST_EVENTS_SECONDS = 0.5
"""How long a process that is stopping waits for Redis to take what it has heard."""


class WhenTaken(StrEnum):
    """What a connector does if another process has its runtime's name."""

    STAND_BY = "stand by"
    """For a replica of the same server, that is. If it is another agent, the connector exits."""
    EXIT = "wait out one lease, then exit"
    NEXT_NAME = "take the first free NAME~2, NAME~3"


class NameTaken(BridgeError):
    """The runtime's name stands for another agent."""


class State(StrEnum):
    STARTING = "starting"
    CONNECTED = "connected"
    STANDING_BY = "standing by"
    DISCONNECTED = "disconnected"


class RuntimeConnector:
    def __init__(
        self,
        runtime: Runtime,
        name: str,
        mailbox: Mailbox,
        metrics: ConnectorMetrics | None = None,
        when_taken: WhenTaken = WhenTaken.STAND_BY,
    ) -> None:
        self.name = self._wanted = name
        self.state = State.STARTING
        self.problem: str | None = "starting"
        self._runtime = runtime
        self._mailbox = mailbox
        self._when_taken = when_taken
        self._owner = replica_name()
        self._appender: Appender | None = None
        self._backoff = Backoff()
        self._taken_since: float | None = None
        self._metrics = metrics or ConnectorMetrics(CollectorRegistry())
        if isinstance(runtime, HeldPrompts):
            runtime.count_not_shown = partial(self._count, "not_shown")

    def problems(self) -> list[str]:
        problem = self.problem or (self._appender.problem if self._appender is not None else None)
        return [f"runtime {self.name}: {problem}"] if problem else []

    async def observe(self) -> None:
        appender = self._appender
        for name, value in (
            ("active", self.state is State.CONNECTED),
            ("buffered", 0 if appender is None else len(appender)),
            ("problems", 0 if appender is None else len(appender.troubles.lines())),
        ):
            self._metrics.get(name, self._wanted).set(value)

    async def run(self) -> None:
        while True:
            try:
                await self._mailbox.check_format()
                troubles = Troubles(partial(self._count, "failures"), self._runtime.problems)
                await self._serve(Appender(await self._acquire(), troubles))
            except LeaseTaken:
                if not self._taken_since:
                    self._enter(State.STANDING_BY)
                await asyncio.sleep(RENEW_SECONDS)
            except (NewerFormat, NameTaken):
                raise
            except Exception as error:
                known = isinstance(error, BridgeError)
                cause = str(error) if known else repr(type(error))
                self._enter(State.DISCONNECTED, cause, trace=not known)
                await self._backoff.wait()

    async def flush(self, seconds: float) -> None:
        """Wait, for so long at most, until all that has happened is in Redis."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                async for _ in polls():
                    if self._appender is None or self._all_sent(self._appender):
                        return

    def _count(self, name: str, *labels: str) -> None:
        self._metrics.get(name, self._wanted, *labels).inc()

    def _all_sent(self, appender: Appender) -> bool:
        queued = isinstance(self._runtime, HeldPrompts) and self._runtime.unsent
        return not queued and appender.idle

    def _enter(self, state: State, problem: str | None = None, trace: bool = False) -> None:
        if (state, problem) != (self.state, self.problem):
            about = {"runtime": self.name} | ({"cause": problem} if problem else {})
            log.log(logging.ERROR if problem else logging.INFO, state, extra=about, exc_info=trace)
        self.state, self.problem = state, problem

    async def _declaration(self) -> Connector:
        return Connector(
            **vars(await self._runtime.declare()),
            owner=self._owner,
            commands=commands_of(self._runtime),
            confirms=True,
            holds_prompts=isinstance(self._runtime, HeldPrompts),
        )

    async def _acquire(self) -> Lease:
        declaration, numbers, name = await self._declaration(), count(2), self.name
        while True:
            lease = Lease(self._mailbox, name, declaration)
            try:
                await self._check_name(name, declaration)
                await lease.acquire()
            except LeaseTaken:
                if self._when_taken is not WhenTaken.NEXT_NAME:
                    raise
                name = f"{self._wanted}~{next(numbers)}"
            else:
                self.name = name
                return lease

    async def _check_name(self, name: str, declaration: Connector) -> None:
        found = await name_check.check(name, declaration, self._runtime, self._mailbox)
        if self._when_taken is WhenTaken.EXIT and found is Name.HELD_BY_REPLICA:
            found = Name.HELD_BY_ANOTHER_AGENT
        if found is not Name.HELD_BY_ANOTHER_AGENT or self._when_taken is WhenTaken.NEXT_NAME:
            self._taken_since = None
        # Its holder may have just died, so wait out one lease.
        elif monotonic() - (since := self._taken_since or monotonic()) > LEASE_SECONDS:
            raise NameTaken(
                f"the runtime name {name!r} is taken by another agent, which is connected or has"
                " tasks open: give this one a name of its own with --runtime"
            )
        else:
            self._taken_since = since
            self._enter(State.STANDING_BY, f"the name {name!r} is taken by another agent")
        if found is not Name.OURS:
            raise LeaseTaken

    async def _serve(self, appender: Appender) -> None:
        """One tenure. The lease is held only while connected, so it says that answers can go."""
        runtime, self._appender = self._runtime, appender
        executor = Executor(runtime, appender, partial(self._count, "commands"))
        reconciler: Reconciler | HeldReconciler | None = None
        if isinstance(runtime, HeldPrompts):
            runtime.name = self.name
            reconciler = HeldReconciler(runtime, appender, executor.starting)
        elif isinstance(runtime, Rereadable):
            reconciler = Reconciler(runtime, appender, executor.canceling)
        try:
            async with runtime.events() as events:
                self._count("connects")
                self._enter(State.CONNECTED)
                await run_together(
                    self._listen(events, appender, reconciler),
                    appender.run(),
                    executor.run(),
                    self._redeclare(appender.lease),
                    *([reconciler.run()] if reconciler else []),
                )
        except asyncio.CancelledError:
            if len(appender):
                with suppress(TimeoutError, BridgeError, LeaseTaken):
                    async with asyncio.timeout(LAST_EVENTS_SECONDS):
                        await appender.finish()
            if isinstance(reconciler, HeldReconciler):
                await reconciler.end_all()
            raise
        except (RuntimeFailure, Overflow) as error:
            self._enter(State.DISCONNECTED, str(error))
            await appender.finish()
            raise
        finally:
            self._appender = None
            # A declaration that stays behind tells the worker to end what is still open.
            held = reconciler if isinstance(reconciler, HeldReconciler) else None
            done = held and (held.ended or (held.left_nothing_open and appender.idle))
            await appender.release(forget=bool(done))

    async def _listen(
        self,
        events: AsyncIterator[NewEvent],
        appender: Appender,
        reconciler: Reconciler | HeldReconciler | None,
    ) -> None:
        async for event in events:
            appender.put(event)
            if isinstance(reconciler, Reconciler):
                reconciler.notice(event)
            self._count("events")
            self._backoff.reset()
        raise RuntimeFailure("the runtime ended its event stream")

    async def _redeclare(self, lease: Lease) -> None:
        while True:
            await asyncio.sleep(REDECLARE_SECONDS)
            self._backoff.reset()
            lease.holder = await self._declaration()
