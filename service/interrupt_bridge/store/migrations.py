"""Brings a stream's keys from an earlier format up to `FORMAT`. A worker does so before it reads.

A migration can be cut short at any point, and several workers may run it at once. So a step must
be safe to repeat, and each of its writes must leave the data whole.
"""

import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable

import msgspec

from interrupt_bridge.lifecycle import claims, records
from interrupt_bridge.store.keys import FORMAT, claim_field
from interrupt_bridge.store.reader import Reader
from interrupt_bridge.store.scripts import Script

log = logging.getLogger(__name__)

_MIGRATE, _REPLACE = Script("migrate"), Script("replace_field")


async def migrate(store: Reader) -> None:
    await store.check_format()
    done = 0
    while old := await store.run(_MIGRATE, format=FORMAT, done=done):
        log.info("migrating from format %d", old, extra={"stream": store.stream})
        await STEPS[old](store)
        done = old


async def _from_1(store: Reader) -> None:
    """Claims become JSON, and people's messages leave the hash that subscribers can read."""
    keys, call = store.keys, store.connection.call
    async for field, old in _fields(store, claim_field(records.request_key("*", "*"))):
        if re.match(rb"\d+ \S", old):
            # Format 1 began an answer with 1 if its connector marked each step.
            said = await call("HGET", keys.answers, b"r" + field[1:]) or b""
            claim = claims.from_format_1(old, connector_marks=said.startswith(b"1"))
            new = msgspec.json.encode(claim)
            await store.run(
                _REPLACE, source=keys.state, target=keys.state, field=field, old=old, new=new
            )
    async for field, old in _fields(store, records.opening_key("*")):
        await store.run(
            _REPLACE, source=keys.state, target=keys.messages, field=field, old=old, new=old
        )
    # Its first workers kept no history. If one of those wrote last, the history is complete only
    # from when the next worker starts.
    recorded, logged = await call("HMGET", keys.meta, "history_offset", "offset")
    if recorded != logged:
        await call("HDEL", keys.meta, "history_since")


STEPS: dict[int, Callable[[Reader], Awaitable[None]]] = {1: _from_1}
"""By the format that each begins from."""


async def _fields(store: Reader, pattern: str) -> AsyncIterator[tuple[bytes, bytes]]:
    cursor = None
    while cursor != 0:
        arguments = store.keys.state, cursor or 0, "MATCH", pattern, "COUNT", 100
        cursor, page = await store.connection.call("HSCAN", *arguments)
        for item in page.items():
            yield item
