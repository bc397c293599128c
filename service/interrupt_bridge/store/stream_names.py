"""Which streams a Redis has. All of this needs SCAN, which an ACL or a proxy may forbid."""

import re
from contextlib import suppress

from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.keys import Keys


async def streams_in(connection: Connection) -> set[str]:
    """Every stream that the bridge has served, or has a token or a connector for."""
    streams = set()
    for key in await _keys(connection, match="*{*}*:*", _type="hash"):
        start = key.rpartition(":")[0]
        stream = start[1:-1] if re.fullmatch(r"\{[^{}]+\}", start) else start
        with suppress(ValueError):
            keys = Keys(stream)
            if key in (keys.tokens, keys.meta, keys.connectors):
                streams.add(stream)
    return streams


async def possible_inputs(connection: Connection) -> set[str]:
    """The Redis streams that have no hash tag. The bridge's own all have one."""
    names = await _keys(connection, _type="stream")
    return {name for name in names if name.isprintable() and re.fullmatch(r"[^{}]+", name)}


async def _keys(connection: Connection, **only: str) -> list[str]:
    with connection.failures():
        scan = connection.redis.scan_iter(count=1000, **only)
        return [key.decode(errors="replace") async for key in scan]
