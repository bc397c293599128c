"""Reads that are bounded in bytes. Redis's own commands take only a count.

A script stops at `PAGE_BYTES`. A user who may not run scripts starts with a few items, and judges
how many to read next by the sizes that it has just seen.
"""

from collections.abc import Iterable, Sequence

from interrupt_bridge.store.connection import Connection, NotPermitted, Script
from interrupt_bridge.store.flat_lists import pairs

PAGE_BYTES = 1024 * 1024
FEW = 4
"""How many items may be read with nothing known of their size."""
MOST = 200

_ENTRIES, _FIELDS = Script("read_entries"), Script("read_fields")

RawEntry = tuple[bytes, dict[bytes, bytes]]


async def fields(connection: Connection, key: str, names: Sequence[str]) -> list[bytes | None]:
    """A value for each name. They are not all read at one instant."""
    found: list[bytes | None] = []
    count = FEW
    while rest := [name.encode() for name in names[len(found) : len(found) + MOST]]:
        if connection.may_script:
            try:
                found += await connection.run(_FIELDS, [key], PAGE_BYTES, *rest)
            except NotPermitted:
                connection.may_script = False
        else:
            found += (page := await connection.call("HMGET", key, *rest[:count]))
            count = _next_count(count, (len(value or b"") for value in page))
    return found


class Tail:
    """Follows one stream."""

    def __init__(self, connection: Connection, key: str) -> None:
        self._connection = connection
        self._key = key
        self._behind = False
        self._count = FEW

    async def after(self, entry: str) -> list[RawEntry]:
        """Some of the entries after this one. It waits a while for the first."""
        connection = self._connection
        if self._behind and connection.may_script:
            try:
                if found := await connection.run(_ENTRIES, [self._key], entry, MOST, PAGE_BYTES):
                    return [(entry_id, pairs(flat)) for entry_id, flat in found]
            except NotPermitted:
                connection.may_script = False
        page = await connection.read(self._key, entry, self._count)
        self._behind = len(page) == self._count
        if self._behind and not connection.may_script:
            sizes = (sum(map(len, values.values())) for _, values in page)
            self._count = _next_count(self._count, sizes)
        else:
            self._count = FEW
        return page


def _next_count(count: int, sizes: Iterable[int]) -> int:
    return max(min(2 * count, MOST, PAGE_BYTES // max(*sizes, 1)), 1)
