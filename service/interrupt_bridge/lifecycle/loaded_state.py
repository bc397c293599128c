"""The part of a stream's state that has been loaded, and what the rules changed in it.

Invariant: once `missing` is empty, every record that a loaded record refers to is loaded.
Reading any other key is a bug and raises KeyError; it never passes for "no such record".
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import filterfalse
from typing import Any

from msgspec import Struct, field

from interrupt_bridge.lifecycle.records import (
    Mark,
    Page,
    Piece,
    Record,
    Seen,
    Session,
    Task,
    Waiting,
    mark_key,
    page_key,
    session_key,
    task_key,
)
from interrupt_contracts.events import InterruptType


class Interrupt(Struct, omit_defaults=True, gc=False):
    """The `interrupt` block of a status update, as it is published."""

    request_id: str
    hub_request_id: str = field(name="requestId")
    type: InterruptType
    phase: str
    subagent: dict[str, str] | None = None
    expires_at: int | None = None
    details: dict[str, Any] | None = None
    resolution: str | None = None
    reply: str | None = None
    reason: str | None = None
    answered_by: str | None = None


class StatusChange(Struct, gc=False):
    """A status update, before `wire` turns it into JSON."""

    task: Task
    state: str
    sequence: int
    at: int
    request_key: str | None = None
    interrupt: Interrupt | None = None
    message: str | None = None
    deadline: int | None = None
    """Of an ask that has one of its own, before `--interrupt-ttl`."""
    answers: list[list[str]] | None = None
    """Of a resolved question, as its event gave them. They go into the history alone."""
    traceparent: str | None = None
    asked_at: int | None = None
    """Of a resolved prompt that was asked with a `traceparent`."""


class Output(Struct, gc=False):
    """An artifact update, before `wire` turns it into JSON."""

    task: Task
    number: int
    piece: Piece
    last: bool
    traceparent: str | None = None


class Changes(Struct):
    """What one commit must write."""

    records: dict[str, Record]
    """By key."""
    ended: list[str]
    """The ids of the ended tasks among them."""
    seen: list[str]
    """The keys of the events that were applied."""
    deleted: list[str]
    updates: list[StatusChange | Output]
    marks: dict[str, Mark]
    """By key. They go into the hash `messages`."""
    listings: dict[str, bool]
    """Members to add to the index `sessions` (True), and to remove."""
    traced_waits: list[StatusChange]
    """The updates, taken or not, that have `asked_at`."""


class State:
    def __init__(self) -> None:
        self.records: dict[str, Any] = {}
        """By key. None means that there is no such record."""
        self.seen: set[str] = set()
        """Keys of events that are known to be applied. The rules look at no other part of them."""
        self.newly_seen: list[str] = []
        self.tasks: dict[str, Task] = {}
        """The tasks among `records`, by id."""
        # Two indexes that are not stored. With them, no event has to walk a wide tree.
        self._children: dict[str, set[str]] = defaultdict(set)
        """By a session's key, the ids of its loaded subagents."""
        self.asks: dict[str, dict[str, dict[str, int]]] = {}
        """By task and session, each pending request's rank in age. `asked_by` begins a task's."""
        self.changed: dict[str, Record] = {}
        self.deleted: list[str] = []
        self.changed_tasks: dict[str, Task] = {}
        self.updates: list[StatusChange | Output] = []
        self.marks: dict[str, Mark] = {}
        self.listings: dict[str, bool] = {}
        self.traced_waits: list[StatusChange] = []
        self.taken = 0
        """Updates handed over by `take_updates` since the last `drain`."""

    def missing(self, keys: Iterable[str]) -> set[str]:
        return set(filterfalse(self.records.__contains__, keys))

    def fill(self, keys: Iterable[str], stored: Mapping[str, Record]) -> set[str]:
        """Take in what was found under these keys, and return the keys to be loaded next."""
        records = self.records
        referenced: set[str] = set()
        for key, record in stored.items():
            if type(record) is Seen:
                self.seen.add(key)
            # The rules may have written the key while the load was under way.
            elif key not in records:
                records[key] = record
                referenced.update(record.references())
                if type(record) is Task:
                    self.tasks[record.id] = record
                elif type(record) is Session and record.parent:
                    self.index_child(record)
        for key in keys:
            records.setdefault(key)
        return self.missing(referenced)

    def unload(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.seen.discard(key)
            if type(record := self.records.pop(key, None)) is Task:
                del self.tasks[record.id]
                self.asks.pop(record.id, None)
            elif type(record) is Session and record.parent:
                parent = session_key(record.runtime, record.parent)
                self._children[parent].discard(record.id)
                if not self._children[parent]:
                    del self._children[parent]

    def put(self, key: str, record: Record) -> None:
        self.records[key] = self.changed[key] = record

    def delete(self, key: str) -> None:
        self.records[key] = None
        self.changed.pop(key, None)
        self.deleted.append(key)

    def take_updates(self) -> list[StatusChange | Output]:
        updates, self.updates = self.updates, []
        self.taken += len(updates)
        return updates

    def drain(self) -> Changes:
        """Hand over what has changed and been published since the last call."""
        tasks = self.changed_tasks
        self.changed.update(zip(map(task_key, tasks), tasks.values(), strict=True))
        changes = Changes(
            self.changed,
            [task.id for task in tasks.values() if task.ended],
            self.newly_seen,
            [key for key in self.deleted if key not in self.changed],
            self.updates,
            self.marks,
            self.listings,
            self.traced_waits,
        )
        self.marks, self.listings, self.traced_waits = {}, {}, []
        self.changed, self.changed_tasks, self.updates, self.taken = {}, {}, [], 0
        self.newly_seen, self.deleted = [], []
        return changes

    def save_session(self, session: Session, at: int) -> None:
        session.at = at
        self.put(session_key(session.runtime, session.id), session)

    def relist(self, session: Session, listed_at: int, at: int) -> None:
        if old := session.listing:
            self.listings[old] = False
        session.listed_at = listed_at
        if new := session.listing:
            self.listings[new] = True
        self.save_session(session, at)

    def add_mark(self, task: Task, mark: Mark) -> None:
        key = mark_key(task.id, task.marks)
        self.marks[key] = mark
        self.deleted.append(key)  # So the journal lists it, and it is forgotten with its task.
        task.marks += 1
        self.save_task(task, mark.at)

    def add_task(self, task: Task) -> None:
        self.records[task_key(task.id)] = self.tasks[task.id] = self.changed_tasks[task.id] = task

    def save_task(self, task: Task, at: int) -> None:
        task.at = at
        self.changed_tasks[task.id] = task

    def lineage(self, runtime: str, session_id: str) -> list[Session]:
        """The session, its parent and so on; the last is the root. Unknown ones start empty."""
        sessions = []
        current: str | None = session_id
        while current:
            session = self.records[session_key(runtime, current)] or Session(0, runtime, current)
            sessions.append(session)
            current = session.parent
        return sessions

    def descends(self, runtime: str, session_id: str, ancestor: str) -> bool:
        """Whether the session is `ancestor` itself or lies below it."""
        return any(session.id == ancestor for session in self.lineage(runtime, session_id))

    def index_child(self, session: Session) -> None:
        self._children[session_key(session.runtime, session.parent or "")].add(session.id)

    def subtree(self, top: Session) -> set[str]:
        """The ids of a session and of the loaded ones below it.

        Every subagent that is busy or has a pending request is loaded.
        """
        ids = [top.id]
        for session_id in ids:
            ids += self._children.get(session_key(top.runtime, session_id), ())
        return set(ids)

    def open_tasks(self, root: Session) -> list[Task]:
        """The open tasks of a tree. The root's own comes last, since it waits for the others."""
        own = [self.tasks[root.task]] if root.task else []
        return [*map(self.tasks.__getitem__, root.adopted), *own] if root.adopted else own

    def page(self, task: Task, number: int) -> Page:
        page: Page = self.records[page_key(task.id, number)]
        return page

    def waiting(self, task: Task) -> Waiting:
        """All of a task's pending interrupts, oldest first."""
        older: Waiting = {}
        for number in task.pages:
            older |= self.page(task, number).waiting
        return older | task.waiting

    def asked_by(self, task: Task, sessions: set[str]) -> list[str]:
        """The ids of a task's pending requests that these sessions made, oldest first."""
        if (asks := self.asks.get(task.id)) is None:
            asks = self.asks[task.id] = defaultdict(dict)
            for rank, (request_id, (_, session_id, *_)) in enumerate(self.waiting(task).items()):
                asks[session_id][request_id] = rank
        ranks = dict(pair for name in sessions if name in asks for pair in asks[name].items())
        return sorted(ranks, key=ranks.__getitem__)
