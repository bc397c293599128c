"""A worker's copy of the records that it has used lately.

It can be stale but never harmful: what is computed from it commits only at its revision.
"""

from collections.abc import Iterable

from interrupt_bridge.lifecycle.loaded_state import State
from interrupt_bridge.lifecycle.records import Page, Session, Task, keys_of
from interrupt_bridge.store.commit import Head
from interrupt_bridge.store.writer import Writer

MAX_RECORDS = 40_000
LINKED = Session, Task, Page
"""The kinds that records refer to, and that are used again."""


class Cache:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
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
            records = self.state.records
            kept = keys_of(records, *LINKED)
            if len(kept) < MAX_RECORDS // 2:
                self.state.records = {key: records[key] for key in kept}
            else:
                self.state = State()

    def forgot(self, keys: list[str]) -> None:
        """Note that these records have been deleted."""
        self.state.unload(keys)
        self.state.fill(keys_of(keys, *LINKED), {})

    async def load(self, keys: Iterable[str]) -> None:
        """Load these records, and all that they refer to."""
        state = self.state
        missing = state.missing(keys)
        while missing:
            missing = state.fill(missing, await self._writer.load(missing))
