"""Which records may be forgotten, once nothing has changed them for `--dedup-window`."""

from interrupt_bridge.lifecycle.loaded_state import State
from interrupt_bridge.lifecycle.records import (
    Chunk,
    Page,
    Record,
    Request,
    Seen,
    Session,
    Submission,
    Task,
    ids_in,
    keys_of,
    owner_key,
    task_key,
)
from interrupt_bridge.lifecycle.states import RequestPhase


def to_load(keys: set[str]) -> set[str]:
    """The keys that `judge` needs loaded.

    Event ids (many) and chunks (large) never change, so they are judged without being read.
    """
    owners = map(owner_key, keys_of(keys, Chunk))
    begun = (task_key(ids_in(key)) for key in keys_of(keys, Submission))
    return keys.difference(keys_of(keys, Seen, Chunk)).union(owners, begun)


def judge(state: State, keys: set[str], horizon: int) -> tuple[list[str], list[str]]:
    """Of keys written before `horizon`: those that may go, and those to look at again.

    A record that has changed since is in neither list: the journal lists it again, at that change.
    """
    gone, kept, chunks = keys_of(keys, Seen), list[str](), keys_of(keys, Chunk)
    for key in keys.difference(gone, chunks):
        record: Record | None = state.records[key]
        if record and record.at <= horizon:
            (kept if _still_needed(state, record) else gone).append(key)
    for key in chunks:
        task: Task | None = state.records[owner_key(key)]
        (kept if task and (not task.ended or task.at > horizon) else gone).append(key)
    return gone, kept


def _still_needed(state: State, record: Record) -> bool:
    match record:
        case Request():
            return record.phase == RequestPhase.PENDING
        case Page():
            return True
        case Task():
            return not record.ended
        case Submission():
            # It shows that the task was begun through the bridge, so that its end is announced.
            task: Task | None = state.records[task_key(record.id)]
            return bool(task and not task.ended)
        case Session():
            return bool(state.open_tasks(state.lineage(record.runtime, record.id)[-1]))
    return False


def abandoned(state: State, kept: list[str]) -> list[Task]:
    """The tasks among `kept` that have no pending request, and so no deadline to wait for."""
    tasks: list[Task] = [state.records[key] for key in keys_of(kept, Task)]
    return [task for task in tasks if not task.pending]


def listings(state: State, gone: list[str]) -> list[str]:
    """The members of the index `sessions` that go with these records."""
    sessions: list[Session] = [state.records[key] for key in keys_of(gone, Session)]
    return [listing for session in sessions if (listing := session.listing)]
