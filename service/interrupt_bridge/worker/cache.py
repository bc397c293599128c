"""A worker's copy of the records that it has used lately.

It may be out of date, which does no harm: Redis refuses a commit computed from an old revision.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence

from interrupt_bridge.lifecycle.loaded_state import State
from interrupt_bridge.lifecycle.records import Page, Record, Session, Task, keys_of
from interrupt_bridge.store.commit import Head

MAX_RECORDS = 40_000
LINKED = Session, Task, Page
"""The kinds that other records refer to. Events use them again and again, so they are kept."""


class Cache:
    def __init__(self, fetch: Callable[[list[str]], Awaitable[dict[str, Record]]]) -> None:
        """`fetch` returns the stored records that exist under some keys."""
        self._fetch = fetch
        self.state = State()
        self.head: Head | None = None

    @property
    def full(self) -> bool:
        return len(self.state.records) + len(self.state.seen) > MAX_RECORDS

    def clear(self) -> None:
        self.state, self.head = State(), None

    def follow(self, head: Head) -> None:
        """Drop the copy if Redis has moved on from it, or shrink it if it is full.

        No commit may be under way.
        """
        if head != self.head:
            self.state, self.head = State(), head
        elif self.full:
            records = self.state.records
            kept = keys_of(records, *LINKED)
            if len(kept) < MAX_RECORDS // 2:
                self.state.records, self.state.seen = {key: records[key] for key in kept}, set()
            else:
                self.state = State()

    def forgot(self, keys: list[str]) -> None:
        """Note that these records have been deleted."""
        self.state.unload(keys)
        # A loaded record may still refer to these, so they must read as absent, not as unloaded.
        self.state.fill(keys_of(keys, *LINKED), {})

    async def load(self, keys: Iterable[str], events: Sequence[str] = ()) -> None:
        """Load these records and all that they refer to, and learn which events are applied."""
        state = self.state
        missing = state.missing(keys)
        while missing or events:
            missing, events = state.fill(missing, await self._fetch([*missing, *events])), ()
