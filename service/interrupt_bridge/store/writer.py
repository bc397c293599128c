"""The worker's side of a stream's keys: one typed method for each script."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec

from interrupt_bridge.errors import RedisUnavailable
from interrupt_bridge.lifecycle.records import (
    ASK_TASK,
    Chunk,
    Record,
    Request,
    Task,
    ask_key,
    decode_record,
    ids_in,
    keys_of,
)
from interrupt_bridge.store.commit import Commit, Head, new_revision, pack
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.flat_lists import counted, pairs
from interrupt_bridge.store.keys import (
    FORMAT,
    GROUP,
    check_format,
    claim_field,
    position,
)
from interrupt_bridge.store.policy import REQUESTER_HELPER
from interrupt_bridge.store.scripts import Script, StreamKeys

BATCH_ENTRIES = 1000
BATCH_BYTES = 1024 * 1024
JOURNAL_BYTES = 64 * 1024
LOAD_KEYS = 2000

_READ, _LOAD, _MEMORY = Script("read"), Script("load"), Script("memory")
_TRIM, _TRIM_HISTORY, _FORGET = Script("trim"), Script("trim_history"), Script("forget")
# By `Writer.overdraft`.
_COMMIT, _PREPARE = (
    {allowed: Script(name, helpers=helpers, allow_oom=allowed) for allowed in (False, True)}
    for name, helpers in (("commit", REQUESTER_HELPER), ("prepare", ""))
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


class Writer(StreamKeys):
    def __init__(self, connection: Connection, stream: str) -> None:
        super().__init__(connection, stream)
        self.overdraft = False
        """While set, it also writes to a Redis that is full."""

    async def memory(self) -> int:
        """Redis's estimate of the bytes in the stream's keys."""
        return int(await self.run(_MEMORY))

    async def prepare(self, worker: str) -> tuple[int, bool]:
        """Create the keys that are missing, and record the worker's heartbeat.

        Return how many unread entries were lost, and whether the input was re-created.
        """
        types = self.keys.types
        reply = await self.run(
            _PREPARE[self.overdraft],
            format=FORMAT,
            group=GROUP,
            worker=worker,
            fresh_revision=new_revision(),
            key_types=pack(types),
        )
        if reply[0] == b"format":
            check_format(self.stream, reply[1])
            raise NotPrepared(f"the state of stream {self.stream!r} has yet to be migrated")
        return reply[1], bool(reply[2])

    async def read(self, after: str = "", count: int = BATCH_ENTRIES) -> Read:
        """Read the head, and the entries after the cursor or after the id given."""
        return await self._read(self.keys.input, after, "+", count, BATCH_BYTES)

    async def commit(self, old: Head, new: Head, commit: Commit, dead: list[list[bytes]]) -> int:
        """Write a batch whole or raise `Conflict`. Return how many publishes were refused."""
        # redis-py would copy bytes three times, but sends a memoryview as it is.
        reply = await self.run(
            _COMMIT[self.overdraft],
            *counted(dead),
            old_revision=old.revision,
            new_revision=new.revision,
            packed_plan=pack(commit.plan),
            packed_keys=memoryview(commit.keys),
            record_lines=memoryview(commit.records),
            update_lines=memoryview(commit.updates),
            ending_lines=memoryview(commit.endings),
        )
        if reply[0] == b"conflict":
            raise Conflict
        return int(reply[1])

    async def load(self, keys: list[str]) -> dict[str, Record]:
        """The records that exist under these keys, read in steps so as not to hold Redis up."""
        flat = []
        for start in range(0, len(keys), LOAD_KEYS):
            step = pack(keys[start : start + LOAD_KEYS])
            flat += await self.run(_LOAD, packed_keys=step)
        existing = list(map(bytes.decode, flat[::2]))
        return dict(zip(existing, map(decode_record, existing, flat[1::2]), strict=True))

    async def trim(self, input_ms: int, log_ms: int, dead_ms: int, state_ms: int) -> bool:
        """Drop some of what is older than these ages. Return whether more may be left."""
        ages = {"input_ms": input_ms, "log_ms": log_ms, "dead_ms": dead_ms, "state_ms": state_ms}
        return bool(await self.run(_TRIM, group=GROUP, **ages))

    async def trim_history(self, retention_ms: int, most_bytes: int) -> bool:
        """Return whether more may be left."""
        return bool(await self.run(_TRIM_HISTORY, retention_ms=retention_ms, most_bytes=most_bytes))

    async def history_bytes(self) -> int:
        return int(await self.connection.call("HGET", self.keys.meta, "history_bytes") or 0)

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
        listings: list[str],
    ) -> Head:
        """Delete records and append events, or raise `Conflict`. `kept` is looked at again."""
        new = Head(old.cursor, old.offset, new_revision())
        tasks = list(map(ids_in, keys_of(gone, Task)))
        asks = [ask_key(task_id) for task_id in tasks if task_id.startswith(ASK_TASK)]
        work = {
            "fields": gone + list(map(claim_field, keys_of(gone, Request))),
            "requests": keys_of(gone, Request),
            "chunks": keys_of(gone, Chunk) + asks,
            "tasks": tasks,
            "listings": listings,
            "events": [list(chain.from_iterable(fields.items())) for fields in events],
        }
        reply = await self.run(
            _FORGET,
            old_revision=old.revision,
            new_revision=new.revision,
            journal_from=journal_from,
            journal_entry=pack(kept) if kept else b"",
            packed_work=pack(work),
        )
        if reply == b"conflict":
            raise Conflict
        return new

    async def overdue(self, index: str, deadline: int, skip: int, count: int) -> list[str]:
        """Keys of the requests in `pending` or `deadlines` that are due by the time given."""
        keys = await self.connection.call("ZRANGEBYSCORE", index, 0, deadline, "LIMIT", skip, count)
        return [key.decode() for key in keys]

    async def _read(self, key: str, after: str, last: Any, count: int, size: int) -> Read:
        stored, now, more, flat = await self.run(
            _READ, stream=key, after=after, last=last, max_entries=count, max_bytes=size
        )
        check_format(self.stream, stored[0])
        if stored[0] is None:
            raise NotPrepared(f"the state of stream {self.stream!r} is gone from Redis")
        entries = [
            (entry.decode(), {b"event": body} if type(body) is bytes else pairs(body))
            for entry, body in zip(flat[::2], flat[1::2], strict=True)
        ]
        return Read(Head(*(value.decode() for value in stored[1:])), now, bool(more), entries)
