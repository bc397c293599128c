"""What the rules changed, in the form that commit.lua writes."""

from dataclasses import dataclass
from functools import lru_cache
from secrets import token_hex

import msgspec
from msgspec import Struct

from interrupt_bridge.lifecycle import wire
from interrupt_bridge.lifecycle.loaded_state import Changes, Output, StatusChange
from interrupt_bridge.lifecycle.records import SEEN, encode_record
from interrupt_bridge.lifecycle.states import TaskState
from interrupt_bridge.store.history import Closing, closing
from interrupt_bridge.store.keys import GROUP, position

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
    copies: list[int] = []  # HSET state: the place of the asked update of each of `asked`
    seen: int = 0  # HSET state: how many of the commit's keys are events'
    seen_record: str = encode_record(SEEN).decode()
    deleted: list[str] = []  # HDEL state
    resolved: list[str] = []  # ZREM pending and deadlines
    prompts: list[int | str] = []  # For each ending: its asked update's place, or its request's key
    requested: dict[int, str] = {}  # By an ending's number: its task, if a client may have begun it
    tasks: list[str] = []  # ZADD tasks
    opened: list[str] = []  # ZADD open
    ended: list[str] = []  # ZREM open
    marks: list[str] = []  # HSET messages
    listed: list[str] = []  # ZADD sessions
    unlisted: list[str] = []  # ZREM sessions
    runtimes: dict[str, int] = {}  # The latest deadline of each runtime that asked


class Commit(Struct, gc=False):
    """Records and updates travel as lines of JSON, since redis-py is slow with many arguments."""

    plan: Plan
    keys: bytes
    """A MessagePack list, or empty: the keys of `records`, of events, and then `Plan.deleted`.

    The journal stores it as it is. It leaves out the requests of `Plan.asked`, since none of them
    can be forgotten before it has changed again.
    """
    records: bytes
    """A line for each of `Plan.asked`, and then for each other record."""
    updates: bytes
    endings: bytes
    """A `Closing` of store/history.py for each prompt that is resolved."""


class Draft:
    """Builds a `Commit`: gives each update its offset and JSON, and notes the index changes."""

    def __init__(self, head: Head, now: int, publishing: Publishing) -> None:
        milliseconds, self._logged = position(head.offset)
        self._start = f"{max(milliseconds, now)}-"
        self._publishing = publishing
        self._plan = Plan(
            head.cursor, publishing.channel, f"{self._start}{self._logged + 1}", head.offset
        )
        self._asked: dict[str, tuple[int, int, int | None]] = {}
        self._touched: dict[str, int] = {}
        self._lines: list[bytes] = []
        self._endings: list[Closing] = []
        self.updates = 0

    def add_updates(self, updates: list[StatusChange | Output]) -> None:
        plan, publishing, asked, touched = self._plan, self._publishing, self._asked, self._touched
        start, logged, offset = self._start, self._logged, plan.offset
        entries, endings = [], self._endings
        for place, update in enumerate(updates, self.updates + 1):
            offset = f"{start}{logged + place}"
            entry = wire.log_entry(update, publishing.stream, offset)
            entries.append(entry)
            if not isinstance(update, StatusChange):
                continue
            task = update.task
            plan.messages.append(wire.as_v03(entry, update.state) if publishing.as_v03 else place)
            touched[task.id] = update.at
            if update.sequence == 1:
                plan.opened += ("0", task.id)
            if not (key := update.request_key):
                continue
            if update.state == TaskState.INPUT_REQUIRED:
                plan.runtimes[task.runtime] = deadline = update.at + publishing.interrupt_ttl_ms
                asked[key] = deadline, place, update.deadline
                continue
            if here := asked.pop(key, None):
                plan.prompts.append(here[1])
            else:
                # Only a request that an earlier commit asked is in the index.
                plan.prompts.append(key)
                plan.resolved.append(key)
            endings.append(closing(update))
            # No client has begun a task whose id the rules made up.
            if task.token not in task.id:
                plan.requested[len(endings)] = task.id
            elif task.continues and task.producer_id:
                plan.requested[len(endings)] = task.producer_id
        plan.offset = offset
        self._lines.append(_encode_lines(entries))
        self.updates += len(updates)

    def finish(self, changes: Changes) -> Commit:
        self.add_updates(changes.updates)
        plan = self._plan
        plan.ended, plan.deleted, plan.seen = changes.ended, changes.deleted, len(changes.seen)
        records = list(map(changes.records.pop, self._asked))
        records += changes.records.values()
        asked, copies, tasks = plan.asked, plan.copies, plan.tasks
        for key, (deadline, place, own) in self._asked.items():
            asked += (_digits(deadline), key)
            copies.append(place)
            if own is not None:
                plan.deadlines += (str(own), key)
        for task_id, at in self._touched.items():
            tasks += (_digits(at), task_id)
        for key, mark in changes.marks.items():
            plan.marks += (key, encode_record(mark).decode())
        for member, is_listed in changes.listings.items():
            if is_listed:
                plan.listed += ("0", member)
            else:
                plan.unlisted.append(member)
        keys = [*changes.records, *changes.seen, *changes.deleted]
        lines = _encode_lines(records), b"".join(self._lines), _encode_lines(self._endings)
        return Commit(plan, pack(keys) if keys else b"", *lines)
