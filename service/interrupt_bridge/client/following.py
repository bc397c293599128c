"""Reading the logs from an offset on, raising `LogGap` if an update is missing."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Mapping

from interrupt_bridge.errors import LogGap, RedisUnavailable
from interrupt_bridge.jobs import Backoff, run_together
from interrupt_bridge.store.bounded import Tail
from interrupt_bridge.store.keys import position
from interrupt_bridge.store.reader import Reader

log = logging.getLogger(__name__)

OLDEST = "0"
# Waiting cures an outage, but not a wrong password or ACL.
REFUSALS = ("no permissions", "invalid username-password", "WRONGPASS", "WRONGTYPE")


async def follow(starts: Mapping[Reader, str]) -> AsyncGenerator[bytes, None]:
    """Entries of several logs, each in its own order, read no faster than they are taken."""
    queue: asyncio.Queue[list[bytes] | Exception] = asyncio.Queue(1)

    async def pump(reader: Reader, offset: str) -> None:
        try:
            async for entries in _follow_one(reader, offset):
                await queue.put(entries)
        except Exception as error:
            await queue.put(error)
            await asyncio.Future()

    pumps = asyncio.create_task(run_together(*(pump(*start) for start in starts.items())))
    try:
        while True:
            entries = await queue.get()
            if isinstance(entries, Exception):
                raise entries
            for entry in entries:
                yield entry
    finally:
        pumps.cancel()
        await asyncio.wait([pumps])


async def _follow_one(reader: Reader, offset: str) -> AsyncIterator[list[bytes]]:
    backoff, idle, connected = Backoff(), True, True
    tail = Tail(reader)
    while True:
        try:
            # If the log ends past our offset and the read then finds nothing, updates were trimmed.
            last = await reader.last_offset() if idle and offset != OLDEST else offset
            entries = await tail.after(offset)
        except RedisUnavailable as error:
            if any(refusal in str(error) for refusal in REFUSALS):
                raise
            if connected:
                log.warning("reconnecting: %s", error)
            idle, connected = True, False
            await backoff.wait()
            continue
        backoff.reset()
        idle, connected = not entries, True
        if idle and last != offset:
            raise LogGap(reader.stream, offset)
        updates: list[bytes] = []
        for entry, fields in entries:
            following = entry.decode()
            # The second half of an offset counts the updates, so it shows when one is missing.
            if offset != OLDEST and position(following)[1] != position(offset)[1] + 1:
                yield updates
                raise LogGap(reader.stream, offset)
            offset = following
            if update := fields.get(b"update"):
                updates.append(update)
        if updates:
            yield updates
