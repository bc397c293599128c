"""The worker's side of a stream's keys: one typed method for each script."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec

from interrupt_bridge.errors import RedisUnavailable
from interrupt_bridge.lifecycle.records import Record, Request, Task, decode_record, ids_in, keys_of
from interrupt_bridge.store.commit import Commit, Head, new_revision, pack
from interrupt_bridge.store.connection import Connection, Script
from interrupt_bridge.store.flat_lists import counted, pairs
from interrupt_bridge.store.keys import (
    CLAIM_MS,
    FORMAT,
    GROUP,
    Keys,
    check_format,
    claim_field,
    position,
)

BATCH_ENTRIES = 500
BATCH_BYTES = 1024 * 1024
JOURNAL_BYTES = 64 * 1024
LOAD_KEYS = 2000

_READ, _LOAD, _MEMORY = Script("read"), Script("load"), Script("memory")
_TRIM, _TRIM_HISTORY, _FORGET = Script("trim"), Script("trim_history"), Script("forget")
# By `Writer.overdraft`.
_COMMIT, _PREPARE, _EXPIRE = (
    {allowed: Script(name, allow_oom=allowed) for allowed in (False, True)}
    for name in ("commit", "prepare", "expire")
)

Entry = tuple[str, dict[bytes, bytes]]


class Conflict(Exception):
    """The state changed after it was read. Nothing was written."""


class NotPrepared(RedisUnavailable):
    """The stream's keys are missing."""


@dataclass
class Read:
    head: Head
    now: int
    """Redis's clock, in Unix milliseconds."""
    more: bool
    """The read stopped at its limit, so more entries may follow."""
    entries: list[Entry]


class Writer:
    def __init__(self, connection: Connection, stream: str) -> None:
        self.connection = connection
        self.stream = stream
        self.keys = Keys(stream)
        self.overdraft = False
        """While set, it also writes to a Redis that is full."""

    async def memory(self) -> int:
        """Redis's estimate of the bytes in the stream's keys."""
        return int(await self.connection.run(_MEMORY, list(self.keys.types)))

    async def prepare(self, worker: str) -> tuple[int, bool]:
        """Create the keys that are missing, and record the worker's heartbeat.

        Return how many unread entries were lost, and whether the input was re-created.
        """
        k = self.keys
        keys = list(dict.fromkeys((k.input, k.log, k.meta, k.workers, *k.types)))
        reply = await self.connection.run(
            _PREPARE[self.overdraft],
            keys,
            FORMAT,
            GROUP,
            worker,
            new_revision(),
            *map(k.types.get, keys),
        )
        if reply[0] == b"format":
            check_format(self.stream, reply[1])
        return reply[1], bool(reply[2])

    async def read(self, after: str = "", count: int = BATCH_ENTRIES) -> Read:
        """Read the head, and the entries after the cursor or after the id given."""
        return await self._read(self.keys.input, after, "+", count, BATCH_BYTES)

    async def commit(self, old: Head, new: Head, commit: Commit, dead: list[list[bytes]]) -> int:
        """Write a batch whole or raise `Conflict`. Return how many publishes were refused."""
        k = self.keys
        streams = k.input, k.log, k.dead, k.journal
        keys = (
            *streams,
            k.meta,
            k.state,
            k.pending,
            k.tasks,
            k.open,
            k.runtimes,
            k.deadlines,
            k.history,
            k.answers,
        )
        # redis-py would copy bytes three times, but sends a memoryview as it is.
        bulk = [memoryview(part) for part in (commit.keys, commit.records, commit.updates)]
        reply = await self.connection.run(
            _COMMIT[self.overdraft],
            keys,
            old.revision,
            new.revision,
            pack(commit.plan),
            *bulk,
            *counted(dead),
        )
        if reply[0] == b"conflict":
            raise Conflict
        return int(reply[1])

    async def load(self, keys: set[str]) -> dict[str, Record]:
        """The records that exist under these keys, read in steps so as not to hold Redis up."""
        wanted, flat = list(keys), []
        for start in range(0, len(wanted), LOAD_KEYS):
            step = pack(wanted[start : start + LOAD_KEYS])
            flat += await self.connection.run(_LOAD, [self.keys.state], step)
        found = list(map(bytes.decode, flat[::2]))
        return dict(zip(found, map(decode_record, found, flat[1::2]), strict=True))

    async def trim(self, input_ms: int, log_ms: int, dead_ms: int, state_ms: int) -> bool:
        """Drop some of what is older than these ages. Return whether more may be left."""
        k = self.keys
        keys = k.input, k.log, k.dead, k.meta, k.runtimes, k.submitted
        retention = input_ms, log_ms, dead_ms, state_ms
        return bool(await self.connection.run(_TRIM, keys, GROUP, *retention))

    async def trim_history(self, retention_ms: int, most_bytes: int) -> bool:
        """Return whether more may be left."""
        keys = self.keys.history, self.keys.meta
        return bool(await self.connection.run(_TRIM_HISTORY, keys, retention_ms, most_bytes))

    async def journal(self, horizon: int) -> tuple[Head, set[str], str]:
        """The head, keys written up to `horizon`, and the journal id at which the rest begins."""
        read = await self._read(self.keys.journal, "0-0", max(horizon, 1), 1000, JOURNAL_BYTES)
        keys: set[str] = set()
        for _, fields in read.entries:
            keys.update(msgspec.msgpack.decode(fields[b"keys"]))
        milliseconds, number = position(read.entries[-1][0] if read.entries else "0")
        return read.head, keys, f"{milliseconds}-{number + 1}"

    async def forget(
        self,
        old: Head,
        journal_from: str,
        gone: list[str],
        kept: list[str],
        events: list[dict[str, str]],
    ) -> Head:
        """Delete records and append events, or raise `Conflict`. `kept` is looked at again."""
        k, new = self.keys, Head(old.cursor, old.offset, new_revision())
        work = {
            "fields": gone + list(map(claim_field, keys_of(gone, Request))),
            "requests": keys_of(gone, Request),
            "tasks": list(map(ids_in, keys_of(gone, Task))),
            "events": [list(chain.from_iterable(fields.items())) for fields in events],
        }
        reply = await self.connection.run(
            _FORGET,
            (k.input, k.journal, k.meta, k.state, k.tasks, k.owed, k.answers),
            *(old.revision, new.revision, journal_from, pack(kept) if kept else b"", pack(work)),
        )
        if reply == b"conflict":
            raise Conflict
        return new

    async def overdue(self, index: str, deadline: int, skip: int, count: int) -> list[str]:
        """Keys of the requests in `pending` or `deadlines` that are due by the time given."""
        found = await self.connection.call(
            "ZRANGEBYSCORE", index, 0, deadline, "LIMIT", skip, count
        )
        return [key.decode() for key in found]

    async def expire(self, events: Sequence[tuple[str, dict[str, str]]]) -> int:
        """Append each request's event unless the request is claimed. Return how many were left."""
        k = self.keys
        arguments = chain.from_iterable(
            (key, claim_field(key), fields["runtime"], fields["event"]) for key, fields in events
        )
        keys = k.input, k.state, k.pending, k.deadlines, k.owed
        return int(await self.connection.run(_EXPIRE[self.overdraft], keys, CLAIM_MS, *arguments))

    async def _read(self, key: str, after: str, last: Any, count: int, size: int) -> Read:
        stored, now, more, flat = await self.connection.run(
            _READ, (self.keys.meta, key), after, last, count, size
        )
        check_format(self.stream, stored[0])
        if stored[0] is None:
            raise NotPrepared(f"the state of stream {self.stream!r} is gone from Redis")
        entries = [
            (entry.decode(), {b"event": body} if type(body) is bytes else pairs(body))
            for entry, body in zip(flat[::2], flat[1::2], strict=True)
        ]
        return Read(Head(*(value.decode() for value in stored[1:])), now, bool(more), entries)
