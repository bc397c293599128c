"""When a record that nothing has changed for a whole window may be forgotten."""

from interrupt_bridge.lifecycle.records import (
    Chunk,
    Page,
    Record,
    Request,
    Session,
    Task,
    task_key,
)
from interrupt_bridge.lifecycle.state import State


def depends_on(record: Record | None) -> list[str]:
    """Keys that `still_needed` reads, beyond the record's own references."""
    return [task_key(record.task)] if isinstance(record, Chunk) else []


def still_needed(state: State, record: Record, horizon: int) -> bool:
    """Whether a record last changed before `horizon` must stay all the same."""
    match record:
        case Request():
            return record.phase == "pending"
        case Page():
            return True
        case Task():
            return not record.ended
        case Session():
            return bool(state.open_tasks(state.lineage(record.runtime, record.id)[-1]))
        case Chunk():
            task: Task | None = state.records[task_key(record.task)]
            return task is not None and (not task.ended or task.at > horizon)
    return False


def abandoned(record: Record) -> bool:
    """Whether this quiet record is an open task that nothing will end."""
    return isinstance(record, Task) and not record.ended and not record.pending
