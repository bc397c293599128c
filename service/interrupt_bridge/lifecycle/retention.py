"""Which records may be forgotten, once nothing has changed them for `--dedup-window`."""

from interrupt_bridge.lifecycle.loaded_state import State
from interrupt_bridge.lifecycle.records import (
    Chunk,
    Page,
    Record,
    Request,
    Seen,
    Session,
    Task,
    keys_of,
    owner_key,
)
from interrupt_bridge.lifecycle.states import RequestPhase


def to_load(keys: set[str]) -> set[str]:
    """The keys that `judge` needs loaded.

    Event ids (many) and chunks (large) never change, so they are judged without being read.
    """
    owners = map(owner_key, keys_of(keys, Chunk))
    return keys.difference(keys_of(keys, Seen, Chunk)).union(owners)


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
        case Session():
            return bool(state.open_tasks(state.lineage(record.runtime, record.id)[-1]))
    return False


def abandoned(state: State, kept: list[str]) -> list[Task]:
    """The tasks among `kept` that have no pending request, and so no deadline to wait for."""
    tasks: list[Task] = [state.records[key] for key in keys_of(kept, Task)]
    return [task for task in tasks if not task.pending]
