"""Decides when a stream is swept. At rest, a glance each second stands in for most sweeps."""

import random
from contextlib import suppress
from time import monotonic

from interrupt_bridge.store.connection import RedisRefused
from interrupt_bridge.store.pipelining import pipelined
from interrupt_bridge.store.upkeep import Glance, Upkeep
from interrupt_bridge.timing import SWEEP_SECONDS
from interrupt_bridge.worker.lost_runtimes import LONGEST_STEP_SECONDS
from interrupt_bridge.worker.sweep import Sweep

LOOK_AT_CONNECTORS_SECONDS = 5 * SWEEP_SECONDS
"""A lease that runs out, or is taken, appends no event."""
_PHASE = random.random()
"""A process's streams glance at one moment, and so in one pipeline. Other processes' do not."""


class Pacing:
    def __init__(self, sweep: Sweep, upkeep: Upkeep, worker: str) -> None:
        self._sweep = sweep
        self._upkeep = upkeep
        self._worker = worker
        self._before_sweep: Glance | None = None
        self._due = 0.0
        """The first deadline, by Redis's clock. 0 if the last sweep has left work."""
        self._ticked = self._swept = self._looked = 0.0

    def seconds_to_next(self) -> float:
        if self._ticked == self._swept:
            return SWEEP_SECONDS
        # A timer may ring a little early, and that must not count as two moments.
        early = SWEEP_SECONDS / 10
        return SWEEP_SECONDS + early - (monotonic() + _PHASE + early) % SWEEP_SECONDS

    async def begin(self) -> None:
        await self._sweep_after(None)

    async def tick(self) -> None:
        glance = None
        # A sweep mends the cause, such as a Redis that is full, or fails with its name.
        with suppress(RedisRefused), pipelined():
            glance = await self._upkeep.glance(self._worker)
        last, self._ticked = self._ticked, monotonic()
        before, was_cut_off = self._before_sweep, self._ticked - last > LONGEST_STEP_SECONDS
        is_unchanged = glance and before and glance.input_mark == before.input_mark
        if not (glance and is_unchanged) or was_cut_off or glance.now >= self._due:
            await self._sweep_after(glance)
        elif self._ticked - self._swept >= self._sweep.longest_rest:
            await self._sweep.drop_cache()
            await self._sweep_after(glance)
        else:
            await self._rest(glance.now)

    async def _rest(self, now: int) -> None:
        unseen = self._ticked - self._looked
        if self._sweep.watches_a_lease or unseen > LOOK_AT_CONNECTORS_SECONDS - SWEEP_SECONDS / 2:
            self._looked = self._ticked
            with pipelined():
                await self._sweep.look_at_connectors(now, unseen)

    async def _sweep_after(self, glance: Glance | None) -> None:
        self._before_sweep = None
        is_finished = await self._sweep.run()
        self._due = await self._upkeep.next_due() if is_finished and glance else 0
        self._before_sweep = glance
        self._ticked = self._swept = self._looked = monotonic()
