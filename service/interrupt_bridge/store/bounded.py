"""Reads that are bounded in bytes. Redis's own commands take only a count.

A script stops at `PAGE_BYTES`. A user who may not run scripts starts with a few items, and judges
how many to read next by the sizes that it has just seen.
"""

from collections.abc import Iterable, Sequence

from interrupt_bridge.store.connection import NotPermitted
from interrupt_bridge.store.flat_lists import pairs
from interrupt_bridge.store.scripts import Script, StreamKeys

PAGE_BYTES = 1024 * 1024
FEW = 4
"""How many items may be read with nothing known of their size."""
MOST = 200

_ENTRIES, _FIELDS = Script("read_entries"), Script("read_fields")

RawEntry = tuple[bytes, dict[bytes, bytes]]


async def fields(store: StreamKeys, names: Sequence[str]) -> list[bytes | None]:
    """These fields of the state. They are not all read at one instant."""
    connection = store.connection
    values: list[bytes | None] = []
    count = FEW
    while rest := [name.encode() for name in names[len(values) : len(values) + MOST]]:
        if connection.may_script:
            try:
                values += await store.run(_FIELDS, *rest, max_bytes=PAGE_BYTES)
            except NotPermitted:
                connection.may_script = False
        else:
            page = await connection.call("HMGET", store.keys.state, *rest[:count])
            values += page
            count = _next_count(count, (len(value or b"") for value in page))
    return values


class Tail:
    """Follows the log."""

    def __init__(self, store: StreamKeys) -> None:
        self._store = store
        self._behind = False
        self._count = FEW

    async def after(self, entry: str) -> list[RawEntry]:
        """Some of the entries after this one. It waits a while for the first."""
        store, connection = self._store, self._store.connection
        if self._behind and connection.may_script:
            try:
                if entries := await store.run(
                    _ENTRIES, after=entry, max_entries=MOST, max_bytes=PAGE_BYTES
                ):
                    return [(entry_id, pairs(flat)) for entry_id, flat in entries]
            except NotPermitted:
                connection.may_script = False
        page = await connection.read(store.keys.log, entry, self._count)
        self._behind = len(page) == self._count
        if self._behind and not connection.may_script:
            sizes = (sum(map(len, values.values())) for _, values in page)
            self._count = _next_count(self._count, sizes)
        else:
            self._count = FEW
        return page


def _next_count(count: int, sizes: Iterable[int]) -> int:
    return max(min(2 * count, MOST, PAGE_BYTES // max(*sizes, 1)), 1)
