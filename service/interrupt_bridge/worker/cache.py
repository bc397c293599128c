"""A worker's copy of the records that it has used lately.

It can be stale but never harmful: what is computed from it commits only at its revision.
"""

from collections.abc import Iterable

from interrupt_bridge.lifecycle.state import State
from interrupt_bridge.store.commit import Head
from interrupt_bridge.store.reader import Reader

MAX_RECORDS = 40_000
LINKED = "stp"
"""Sessions, tasks and pages: the kinds that records refer to, and that are used again."""


class Cache:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.state = State()
        self.head: Head | None = None

    @property
    def full(self) -> bool:
        return len(self.state.records) > MAX_RECORDS

    def clear(self) -> None:
        self.state, self.head = State(), None

    def follow(self, head: Head) -> None:
        """Start from this head. No commit may be under way."""
        if head != self.head:
            self.state, self.head = State(), head
        elif self.full:
            kept = {key: found for key, found in self.state.records.items() if key[0] in LINKED}
            self.state.records = kept if len(kept) < MAX_RECORDS // 2 else {}

    def forgot(self, keys: Iterable[str]) -> None:
        """Note that these records have been deleted."""
        for key in keys:
            if key[0] in LINKED:
                self.state.records[key] = None
            else:
                self.state.records.pop(key, None)

    async def load(self, keys: Iterable[str]) -> None:
        """Load these records, and all that they refer to."""
        state = self.state
        missing = state.missing(keys)
        while missing:
            missing = state.fill(zip(missing, await self._reader.records(missing), strict=True))
