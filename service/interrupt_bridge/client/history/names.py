"""The runtimes and the people that the history has records of."""

import asyncio
from collections import defaultdict

from interrupt_bridge.client.scope import Scope
from interrupt_bridge.store import history
from interrupt_bridge.store.keys import position
from interrupt_bridge.store.reader import Reader


class Names:
    """Reads each stream's history once, and from then on only what has been added."""

    def __init__(self) -> None:
        self._latest = defaultdict[str, dict[tuple[str, str | None], int]](dict)
        """By stream, and then by runtime and person: the time of their newest record."""
        self._reading = asyncio.Lock()

    async def on_record(self, scope: Scope) -> set[tuple[str, str | None]]:
        """Each runtime that the scope sees, paired with each person who has answered for it."""
        async with self._reading:
            await scope.each(self._catch_up)
        return {
            (runtime, person)
            for stream in scope.stores
            for runtime, person in self._latest[stream]
            if scope.sees(stream, runtime)
        }

    async def _catch_up(self, reader: Reader) -> None:
        latest = self._latest[reader.stream]
        async for page in history.pages(
            reader,
            since_ms=max(latest.values(), default=0),
            by=None,
            before=None,
            newest_first=False,
            on_unreadable=lambda _: None,
        ):
            for record_id, entry in page:
                latest[entry.runtime, entry.answered_by] = position(record_id)[0]
        kept_since = await reader.meta_number("history_since")
        self._latest[reader.stream] = {key: at for key, at in latest.items() if at >= kept_since}
