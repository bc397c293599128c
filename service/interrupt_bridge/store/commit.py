"""What the rules changed, in the form that commit.lua writes."""

from dataclasses import dataclass
from secrets import token_hex

import msgspec
from msgspec import Struct

from interrupt_bridge.lifecycle import wire
from interrupt_bridge.lifecycle.records import SEEN, Record, Task, encode_record
from interrupt_bridge.lifecycle.state import Output, StatusChange
from interrupt_bridge.lifecycle.tasks import INPUT_REQUIRED
from interrupt_bridge.store.keys import GROUP, asked_field, position

pack = msgspec.msgpack.Encoder().encode
_SEEN = encode_record(SEEN).decode()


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
    offset: str
    channel: str
    group: str = GROUP
    entries: int = 0
    delivered: bool = False
    """The entries came from the group, which does not promise that they follow the cursor."""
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


class Draft:
    """Builds a `Commit`. Updates are added a few at a time, while they are in the CPU's cache."""

    def __init__(self, head: Head, now: int, how: Publishing) -> None:
        milliseconds, self._logged = position(head.offset)
        self._start = f"{max(milliseconds, now)}-"
        self._how = how
        self._commit = Commit(head.cursor, head.offset, how.channel)
        self._messages: list[str] = []
        self._asked: dict[str, tuple[int, int]] = {}
        self._touched: dict[str, int] = {}

    def add_updates(self, updates: list[StatusChange | Output]) -> None:
        commit, how, asked = self._commit, self._how, self._asked
        for place, update in enumerate(updates, len(commit.updates) + 1):
            commit.offset = offset = f"{self._start}{self._logged + place}"
            commit.offsets.append(offset)
            commit.updates.append(entry := wire.log_entry(update, how.stream, offset))
            if isinstance(update, Output):
                continue
            task = update.task
            self._messages.append(wire.as_v03(entry, update.state) if how.as_v03 else entry)
            self._touched[task.id] = update.at
            if update.sequence == 1:
                commit.opened += ("0", task.id)
            if not (key := update.request_key):
                continue
            if update.state == INPUT_REQUIRED:
                commit.runtimes[task.runtime] = deadline = update.at + how.interrupt_ttl_ms
                asked[key] = deadline, place
            elif not asked.pop(key, None):
                commit.resolved.append(key)
                commit.deleted.append(asked_field(key))

    def finish(self, changed: dict[str, Record | None]) -> Commit:
        commit = self._commit
        for key, record in changed.items():
            if record is SEEN:
                commit.written += (key, _SEEN)
            elif record is None:
                commit.deleted.append(key)
            else:
                commit.written += (key, encode_record(record).decode())
                if type(record) is Task and record.ended:
                    commit.ended.append(record.id)
        for key, (deadline, place) in self._asked.items():
            commit.asked += (str(deadline), key)
            commit.copies += (asked_field(key), place)
        for task_id, at in self._touched.items():
            commit.tasks += (str(at), task_id)
        if self._how.as_v03 or len(self._messages) < len(commit.updates):
            commit.messages = self._messages
        return commit
