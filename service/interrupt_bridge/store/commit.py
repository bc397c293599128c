"""What the rules changed, in the form that commit.lua writes."""

from dataclasses import dataclass
from secrets import token_hex

import msgspec
from msgspec import Struct

from interrupt_bridge.lifecycle import wire
from interrupt_bridge.lifecycle.records import Record, Task, encode_record, request_key
from interrupt_bridge.lifecycle.state import Output, StatusChange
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
    resolved: list[str] = []  # ZREM pending
    tasks: list[str] = []  # ZADD tasks
    opened: list[str] = []  # ZADD open
    ended: list[str] = []  # ZREM open
    runtimes: dict[str, str] = {}

    def add_records(self, changed: dict[str, Record | None]) -> None:
        written = self.written
        for key, record in changed.items():
            if record is None:
                self.deleted.append(key)
                continue
            written.append(key)
            written.append(encode_record(record).decode())
            if type(record) is Task and record.ended:
                self.ended.append(record.id)

    def add_updates(
        self, updates: list[StatusChange | Output], after: str, now: int, how: Publishing
    ) -> None:
        milliseconds, number = position(after)
        start = f"{max(milliseconds, now)}-"
        self.offset = after
        messages = []
        asked: dict[str, tuple[StatusChange, str]] = {}
        touched: dict[str, int] = {}
        for update in updates:
            number += 1
            self.offset = offset = f"{start}{number}"
            self.offsets.append(offset)
            if isinstance(update, Output):
                entry = {"artifactUpdate": wire.artifact_update(update, how.stream, offset)}
                self.updates.append(wire.encode(entry).decode())
                continue
            body = wire.status_update(update, how.stream, offset)
            text = wire.encode({"statusUpdate": body}).decode()
            self.updates.append(text)
            messages.append(
                wire.encode(wire.as_v03(body, update.state)).decode() if how.as_v03 else text
            )
            task = update.task
            touched[task.id] = update.at
            if update.sequence == 1:
                self.opened += ("0", task.id)
            if interrupt := update.interrupt:
                key = request_key(task.runtime, interrupt["request_id"])
                if interrupt["phase"] == "asked":
                    asked[key] = update, text
                    self.runtimes[task.runtime] = str(update.at + how.interrupt_ttl_ms)
                elif not asked.pop(key, None):
                    self.resolved.append(key)
                    self.deleted.append(asked_field(key))
        for key, (update, text) in asked.items():
            self.asked += (str(update.at + how.interrupt_ttl_ms), key)
            self.written += (asked_field(key), text)
        for task_id, at in touched.items():
            self.tasks += (str(at), task_id)
        if how.as_v03 or len(messages) < len(updates):
            self.messages = messages
