"""Gives up a runtime whose lease has run out, and in the end forgets it."""

import logging
from time import monotonic

from interrupt_bridge.store.leases import OFFLINE_MS
from interrupt_bridge.store.stream import Store
from interrupt_bridge.timing import LOST_SECONDS, SWEEP_SECONDS
from interrupt_contracts.commands import Connector

log = logging.getLogger(__name__)

LONGEST_STEP_SECONDS = 3 * SWEEP_SECONDS
"""A longer time between two looks was an outage, in which the connector could not renew either."""


class LostRuntimes:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._silent: dict[tuple[str, int], float] = {}
        """By runtime and end of lease: for how many seconds this worker has seen it run out."""
        self._looked = monotonic()

    @property
    def is_counting(self) -> bool:
        return bool(self._silent)

    async def look(self, connectors: dict[str, Connector], now: int, unseen: float) -> None:
        """A lease that has run out since the last look counts for up to `unseen` seconds."""
        step, self._looked = min(monotonic() - self._looked, LONGEST_STEP_SECONDS), monotonic()
        lapsed = []
        for name, declared in connectors.items():
            if declared.left_open is None and declared.until <= now:
                lapsed.append((name, declared.until))
            elif declared.holds_prompts and declared.until < now - OFFLINE_MS:
                await self._store.leases.dismiss(name, declared)
        earlier, self._silent = self._silent, {}
        for key in lapsed:
            so_far = min((now - key[1]) / 1000, unseen)
            self._silent[key] = earlier[key] + step if key in earlier else so_far
        for (name, _), seconds in self._silent.items():
            if seconds >= LOST_SECONDS:
                await self._give_up(name, connectors[name])

    async def _give_up(self, name: str, declared: Connector) -> None:
        # Its last events may open tasks.
        if await self._store.has_applied(f"{declared.until + 1}-0") and (
            tasks := await self._store.leases.give_up(name, declared)
        ):
            about = {"stream": self._store.stream, "runtime": name, "tasks": tasks}
            log.warning("a runtime has gone offline with work open", extra=about)
