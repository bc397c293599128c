"""What the rules changed, in the form that commit.lua writes."""

from dataclasses import dataclass
from functools import lru_cache
from secrets import token_hex

import msgspec
from msgspec import Struct

from interrupt_bridge.lifecycle import wire
from interrupt_bridge.lifecycle.loaded_state import Changes, Output, StatusChange
from interrupt_bridge.lifecycle.states import TaskState
from interrupt_bridge.store.keys import GROUP, asked_field, position

pack = msgspec.msgpack.Encoder().encode
_encode_lines = msgspec.json.Encoder().encode_lines
_digits = lru_cache(maxsize=64)(str)


class Head(Struct, frozen=True):
    """How far a stream has got, as its `meta` hash records it."""

    cursor: str
    """The last entry applied."""
    offset: str
    """The last update logged."""
    revision: str
    """A random value that every write to the state replaces."""


def new_revision() -> str:
    return token_hex(12)


@dataclass(frozen=True)
class Publishing:
    stream: str
    channel: str
    as_v03: bool
    interrupt_ttl_ms: int


class Plan(Struct, gc=False):
    """All of a commit but its records and updates. It holds no bytes, which Lua could not unpack.

    A list with a Redis command beside it holds that command's arguments. A *place* stands for
    one of the commit's updates, counted from 1, so that its JSON is sent only once.
    """

    cursor: str
    channel: str
    first_offset: str
    offset: str
    """The last in the log after this commit."""
    group: str = GROUP
    entries: int = 0
    delivered: bool = False
    """The consumer group delivered the entries, so the script must check that none is left out."""
    messages: list[int | str] = []  # PUBLISH: a place, or the text in A2A 0.3's shape
    asked: list[str] = []  # ZADD pending
    deadlines: list[str] = []  # ZADD deadlines
    copies: list[str | int] = []  # HSET state: each asked update's field and place
    resolved: list[str] = []  # ZREM pending and deadlines
    dropped: list[str] = []  # HDEL state: the asked update of each of `resolved`
    endings: list[int] = []  # XADD history: the place of the resolved update of each of `resolved`
    brief: list[int] = []  # XADD history: both places of each request that this commit also asks
    labels: dict[int, str] = {}  # XADD history: by place, the answers that a question's event gave
    tasks: list[str] = []  # ZADD tasks
    opened: list[str] = []  # ZADD open
    ended: list[str] = []  # ZREM open
    runtimes: dict[str, int] = {}  # The latest deadline of each runtime that asked


class Commit(Struct, gc=False):
    """Records and updates travel as lines of JSON, since one call then encodes them all."""

    plan: Plan
    keys: bytes
    """The records' keys as a MessagePack list, or empty. The journal stores it as it is."""
    records: bytes
    """A line for each key, or `null` to delete it."""
    updates: bytes


class Draft:
    """Builds a `Commit`: gives each update its offset and JSON, and notes the index changes."""

    def __init__(self, head: Head, now: int, how: Publishing) -> None:
        milliseconds, self._logged = position(head.offset)
        self._start = f"{max(milliseconds, now)}-"
        self._how = how
        self._plan = Plan(head.cursor, how.channel, f"{self._start}{self._logged + 1}", head.offset)
        self._asked: dict[str, tuple[int, int, int | None]] = {}
        self._touched: dict[str, int] = {}
        self._lines: list[bytes] = []
        self.updates = 0

    def add_updates(self, updates: list[StatusChange | Output]) -> None:
        plan, how, asked, touched = self._plan, self._how, self._asked, self._touched
        start, logged, offset = self._start, self._logged, plan.offset
        entries = []
        for place, update in enumerate(updates, self.updates + 1):
            offset = f"{start}{logged + place}"
            entries.append(entry := wire.log_entry(update, how.stream, offset))
            if not isinstance(update, StatusChange):
                continue
            task = update.task
            plan.messages.append(wire.as_v03(entry, update.state) if how.as_v03 else place)
            touched[task.id] = update.at
            if update.sequence == 1:
                plan.opened += ("0", task.id)
            if not (key := update.request_key):
                continue
            if update.state == TaskState.INPUT_REQUIRED:
                plan.runtimes[task.runtime] = deadline = update.at + how.interrupt_ttl_ms
                asked[key] = deadline, place, update.deadline
                continue
            if here := asked.pop(key, None):
                plan.brief += (here[1], place)
            else:
                # Only a request that an earlier commit asked is in the index.
                plan.resolved.append(key)
                plan.endings.append(place)
            if update.answers is not None:
                plan.labels[place] = msgspec.json.encode(update.answers).decode()
        plan.offset = offset
        self._lines.append(_encode_lines(entries))
        self.updates += len(updates)

    def finish(self, changes: Changes) -> Commit:
        self.add_updates(changes.updates)
        plan = self._plan
        plan.dropped, plan.ended = list(map(asked_field, plan.resolved)), changes.ended
        asked, copies, tasks = plan.asked, plan.copies, plan.tasks
        for key, (deadline, place, own) in self._asked.items():
            asked += (_digits(deadline), key)
            copies += (asked_field(key), place)
            if own is not None:
                plan.deadlines += (str(own), key)
        for task_id, at in self._touched.items():
            tasks += (_digits(at), task_id)
        keys = pack(changes.keys) if changes.keys else b""
        return Commit(plan, keys, _encode_lines(changes.records), b"".join(self._lines))
