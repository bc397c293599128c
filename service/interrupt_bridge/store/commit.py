"""What the rules changed, in the form that commit.lua writes."""

from dataclasses import dataclass
from secrets import token_hex

import msgspec
from msgspec import Struct

from interrupt_bridge.lifecycle import wire
from interrupt_bridge.lifecycle.records import Record, Task, encode_record
from interrupt_bridge.lifecycle.state import Output, StatusChange
from interrupt_bridge.lifecycle.tasks import INPUT_REQUIRED
from interrupt_bridge.store.keys import GROUP, asked_field, position

pack = msgspec.msgpack.Encoder().encode


class Head(Struct, frozen=True):
    cursor: str
    """The last entry applied."""
    offset: str
    """The last update logged."""
    revision: str
    """Changes with every write to the state, and never comes back."""


def new_revision() -> str:
    return token_hex(12)


@dataclass(frozen=True)
class Publishing:
    stream: str
    channel: str
    as_v03: bool
    interrupt_ttl_ms: int


class Commit(Struct, gc=False):
    """Lists are flat arguments of the Redis command named. Lua's MessagePack takes no bytes."""

    cursor: str
    entries: int
    delivered: bool
    """The entries came from the group, which does not promise that they follow the cursor."""
    channel: str
    group: str = GROUP
    offset: str = ""
    offsets: list[str] = []
    updates: list[str] = []
    messages: list[str] | None = None
    """What goes on the channel, if that is not `updates`."""
    written: list[str] = []  # HSET state
    deleted: list[str] = []  # HDEL state
    asked: list[str] = []  # ZADD pending
    copies: list[str | int] = []  # HSET state, with a place in `updates` for each value
    resolved: list[str] = []  # ZREM pending
    tasks: list[str] = []  # ZADD tasks
    opened: list[str] = []  # ZADD open
    ended: list[str] = []  # ZREM open
    runtimes: dict[str, int] = {}

    def add_records(self, changed: dict[str, Record | None]) -> None:
        write = self.written.append
        for key, record in changed.items():
            if record is None:
                self.deleted.append(key)
                continue
            write(key)
            write(encode_record(record).decode())
            if type(record) is Task and record.ended:
                self.ended.append(record.id)

    def add_updates(
        self, updates: list[StatusChange | Output], after: str, now: int, how: Publishing
    ) -> None:
        milliseconds, last = position(after)
        start = f"{max(milliseconds, now)}-"
        self.offsets = [f"{start}{n}" for n in range(last + 1, last + len(updates) + 1)]
        self.offset = self.offsets[-1] if updates else after
        placed = zip(updates, self.offsets, strict=True)
        self.updates = [wire.log_entry(update, how.stream, offset) for update, offset in placed]
        changes = [(n, u) for n, u in enumerate(updates, 1) if type(u) is StatusChange]
        if how.as_v03:
            self.messages = [wire.as_v03(self.updates[n - 1], u.state) for n, u in changes]
        elif len(changes) < len(updates):
            self.messages = [self.updates[n - 1] for n, _ in changes]
        self._index(changes, how.interrupt_ttl_ms)

    def _index(self, changes: list[tuple[int, StatusChange]], ttl_ms: int) -> None:
        asked: dict[str, tuple[int, StatusChange]] = {}
        for numbered in changes:
            change = numbered[1]
            if change.sequence == 1:
                self.opened += ("0", change.task.id)
            if not (key := change.request_key):
                continue
            if change.state == INPUT_REQUIRED:
                asked[key] = numbered
                self.runtimes[change.task.runtime] = change.at + ttl_ms
            elif not asked.pop(key, None):
                self.resolved.append(key)
                self.deleted.append(asked_field(key))
        for key, (number, change) in asked.items():
            self.asked += (str(change.at + ttl_ms), key)
            self.copies += (asked_field(key), number)
        for task_id, at in {change.task.id: change.at for _, change in changes}.items():
            self.tasks += (str(at), task_id)
