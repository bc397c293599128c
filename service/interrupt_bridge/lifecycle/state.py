"""The part of a stream's state that has been loaded, and what the rules changed in it.

Invariant: once `missing` is empty, every record that a loaded record refers to is loaded.
Reading any other key is a bug and raises KeyError; it never passes for "no such record".
"""

from collections.abc import Iterable
from itertools import filterfalse
from typing import Any

from msgspec import Struct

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


class StatusChange(Struct, gc=False):
    task: Task
    state: str
    sequence: int
    at: int
    request_key: str | None = None
    interrupt: dict[str, Any] | None = None
    message: str | None = None


class Output(Struct, gc=False):
    task: Task
    number: int
    piece: Piece
    last: bool


class State:
    def __init__(self) -> None:
        self.records: dict[str, Any] = {}
        self.changed: dict[str, Record | None] = {}
        self.updates: list[StatusChange | Output] = []
        self.taken = 0
        """Updates handed over by `take_updates` since the last `drain`."""

    def missing(self, keys: Iterable[str]) -> list[str]:
        records = self.records
        return list(filterfalse(records.__contains__, keys))

    def fill(self, loaded: Iterable[tuple[str, Record | None]]) -> list[str]:
        """Take in loaded records, and return the keys that must be loaded next."""
        records = self.records
        referenced: set[str] = set()
        for key, record in loaded:
            # The rules may have written the key while the load was under way.
            if key not in records:
                records[key] = record
                if record is not None:
                    referenced.update(record.references())
        return self.missing(referenced)

    def put(self, key: str, record: Record | None) -> None:
        self.records[key] = self.changed[key] = record

    def take_updates(self) -> list[StatusChange | Output]:
        updates, self.updates = self.updates, []
        self.taken += len(updates)
        return updates

    def drain(self) -> tuple[dict[str, Record | None], list[StatusChange | Output]]:
        """Hand over what has changed and been published since the last call."""
        result = self.changed, self.updates
        self.changed, self.updates, self.taken = {}, [], 0
        return result

    def save_session(self, session: Session, at: int) -> None:
        session.at = at
        self.put(session_key(session.runtime, session.id), session)

    def save_task(self, task: Task, at: int) -> None:
        task.at = at
        self.changed[task_key(task.id)] = task

    def task(self, task_id: str) -> Task:
        task: Task = self.records[task_key(task_id)]
        return task

    def lineage(self, runtime: str, session_id: str) -> list[Session]:
        """The session, its parent and so on; the last is the root. Unknown ones are blank."""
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

    def open_tasks(self, root: Session) -> list[Task]:
        """The open tasks of a tree. The root's own comes last, since it waits for the others."""
        tasks = [self.task(task_id) for task_id in root.adopted]
        if root.task:
            tasks.append(self.task(root.task))
        return tasks

    def page(self, task: Task, number: int) -> Page:
        page: Page = self.records[page_key(task.id, number)]
        return page

    def waiting(self, task: Task) -> Waiting:
        """All of a task's pending interrupts, oldest first."""
        found: Waiting = {}
        for number in task.pages:
            found |= self.page(task, number).waiting
        return found | task.waiting
