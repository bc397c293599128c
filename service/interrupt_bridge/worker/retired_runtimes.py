"""Forgets the runtimes that have left, so that short-lived agents leave nothing in Redis."""

from time import monotonic

from interrupt_bridge.store import session_index
from interrupt_bridge.store.pipelining import together
from interrupt_bridge.store.stream import Store
from interrupt_bridge.store.upkeep import Upkeep
from interrupt_contracts.commands import Connector

DECLARED_MS = 7 * 86400 * 1000
"""How long the declaration of an offline connector stays, if its agent holds the prompts."""
ABSENT_SECONDS = 3600
"""A connector that is being restarted has no declaration either, and must keep its Away."""
AT_ONCE = 500


class RetiredRuntimes:
    def __init__(self, store: Store, window_ms: int) -> None:
        self._store = store
        self._upkeep = Upkeep(store.connection, store.stream)
        self._window_ms = window_ms
        self._absent_since: dict[str, float] = {}

    async def forget(self, connectors: dict[str, Connector], now: int) -> None:
        horizon, store = now - self._window_ms, self._store
        known = set(await store.away.runtimes())
        silent = set(await self._upkeep.runtimes_silent_since(horizon))
        absent = await self._long_absent(known - connectors.keys(), horizon)
        # Those not `known` came and went between two sweeps, or never had a connector.
        gone = absent | (silent - known)
        offline = {name for name, each in connectors.items() if each.until < now - DECLARED_MS}
        if gone or offline:
            with_sessions = set(await session_index.runtimes_of(store))
            gone, offline = gone - with_sessions, offline - with_sessions
        for name in offline:
            await store.leases.dismiss(name, connectors[name])
        names = list(gone | (silent & known))
        for start in range(0, len(names), AT_ONCE):
            await together(
                self._upkeep.forget_runtime(name, horizon, is_gone=name in gone)
                for name in names[start : start + AT_ONCE]
            )

    async def _long_absent(self, undeclared: set[str], horizon: int) -> set[str]:
        self._absent_since = {
            name: self._absent_since.get(name, monotonic()) for name in undeclared
        }
        latest = monotonic() - min(self._window_ms / 1000, ABSENT_SECONDS)
        absent = [name for name, since in self._absent_since.items() if since <= latest]
        away_since = await self._store.away.since(absent)
        return {name for name, since in away_since.items() if since <= horizon}
