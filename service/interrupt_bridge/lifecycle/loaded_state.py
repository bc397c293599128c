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
    Page,
    Piece,
    Record,
    Session,
    Task,
    Waiting,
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


class Output(Struct, gc=False):
    """An artifact update, before `wire` turns it into JSON."""

    task: Task
    number: int
    piece: Piece
    last: bool


class Changes(Struct):
    """What one commit must write."""

    keys: list[str]
    records: list[Record | None]
    """One for each key. None deletes it."""
    ended: list[str]
    """The ids of the ended tasks among them."""
    updates: list[StatusChange | Output]


class State:
    def __init__(self) -> None:
        self.records: dict[str, Any] = {}
        """By key. None means that there is no such record."""
        self.tasks: dict[str, Task] = {}
        """The tasks among `records`, by id."""
        # Two indexes that are not stored. With them, no event has to walk a wide tree.
        self._children: dict[str, set[str]] = defaultdict(set)
        """By a session's key, the ids of its loaded subagents."""
        self.asks: dict[str, dict[str, dict[str, int]]] = {}
        """By task and session, each pending request's rank in age. `asked_by` begins a task's."""
        self.changed: dict[str, Record | None] = {}
        self.changed_tasks: dict[str, Task] = {}
        self.updates: list[StatusChange | Output] = []
        self.taken = 0
        """Updates handed over by `take_updates` since the last `drain`."""

    def missing(self, keys: Iterable[str]) -> set[str]:
        return set(filterfalse(self.records.__contains__, keys))

    def fill(self, keys: Iterable[str], found: Mapping[str, Record]) -> set[str]:
        """Take in what was found under these keys, and return the keys to be loaded next."""
        records = self.records
        referenced: set[str] = set()
        for key, record in found.items():
            # The rules may have written the key while the load was under way.
            if key not in records:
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
            if type(record := self.records.pop(key, None)) is Task:
                del self.tasks[record.id]
                self.asks.pop(record.id, None)
            elif type(record) is Session and record.parent:
                parent = session_key(record.runtime, record.parent)
                self._children[parent].discard(record.id)
                if not self._children[parent]:
                    del self._children[parent]

    def put(self, key: str, record: Record | None) -> None:
        self.records[key] = self.changed[key] = record

    def take_updates(self) -> list[StatusChange | Output]:
        updates, self.updates = self.updates, []
        self.taken += len(updates)
        return updates

    def drain(self) -> Changes:
        """Hand over what has changed and been published since the last call."""
        tasks = self.changed_tasks
        changes = Changes(
            [*self.changed, *map(task_key, tasks)],
            [*self.changed.values(), *tasks.values()],
            [task.id for task in tasks.values() if task.ended],
            self.updates,
        )
        self.changed, self.changed_tasks, self.updates, self.taken = {}, {}, [], 0
        return changes

    def save_session(self, session: Session, at: int) -> None:
        session.at = at
        self.put(session_key(session.runtime, session.id), session)

    def add_task(self, task: Task) -> None:
        self.records[task_key(task.id)] = self.tasks[task.id] = self.changed_tasks[task.id] = task

    def save_task(self, task: Task, at: int) -> None:
        task.at = at
        self.changed_tasks[task.id] = task

    def lineage(self, runtime: str, session_id: str) -> list[Session]:
        """The session, its parent and so on; the last is the root. Unknown ones start empty."""
        line = []
        current: str | None = session_id
        while current:
            session = self.records[session_key(runtime, current)] or Session(0, runtime, current)
            line.append(session)
            current = session.parent
        return line

    def descends(self, runtime: str, session_id: str, ancestor: str) -> bool:
        """Whether the session is `ancestor` itself or lies below it."""
        return any(session.id == ancestor for session in self.lineage(runtime, session_id))

    def index_child(self, session: Session) -> None:
        self._children[session_key(session.runtime, session.parent or "")].add(session.id)

    def subtree(self, top: Session) -> set[str]:
        """The ids of a session and of the loaded ones below it. Those that are busy or ask are."""
        found = [top.id]
        for session_id in found:
            found += self._children.get(session_key(top.runtime, session_id), ())
        return set(found)

    def open_tasks(self, root: Session) -> list[Task]:
        """The open tasks of a tree. The root's own comes last, since it waits for the others."""
        own = [self.tasks[root.task]] if root.task else []
        return [*map(self.tasks.__getitem__, root.adopted), *own] if root.adopted else own

    def page(self, task: Task, number: int) -> Page:
        page: Page = self.records[page_key(task.id, number)]
        return page

    def waiting(self, task: Task) -> Waiting:
        """All of a task's pending interrupts, oldest first."""
        found: Waiting = {}
        for number in task.pages:
            found |= self.page(task, number).waiting
        return found | task.waiting

    def asked_by(self, task: Task, sessions: set[str]) -> list[str]:
        """The ids of a task's pending requests that these sessions made, oldest first."""
        if (asks := self.asks.get(task.id)) is None:
            asks = self.asks[task.id] = defaultdict(dict)
            for rank, (request_id, (_, session_id)) in enumerate(self.waiting(task).items()):
                asks[session_id][request_id] = rank
        ranks = dict(pair for name in sessions if name in asks for pair in asks[name].items())
        return sorted(ranks, key=ranks.__getitem__)
