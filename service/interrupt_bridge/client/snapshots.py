"""A task as it is at one instant."""

from dataclasses import dataclass, field
from typing import Any, cast

import msgspec

from interrupt_bridge.lifecycle import records, wire
from interrupt_bridge.lifecycle.artifacts import merge
from interrupt_bridge.lifecycle.records import Piece, Submission, Task, decode_record
from interrupt_bridge.store.keys import asked_field
from interrupt_bridge.store.mailbox import Mailbox

SUBMITTED = "submitted"


@dataclass(frozen=True)
class Snapshot:
    mailbox: Mailbox
    task: Task
    """Its `sequence` and `artifact_updates` say which updates this snapshot includes."""
    asked: list[dict[str, Any]] = field(default_factory=list)
    """The asked update of each pending interrupt, oldest first."""
    output: list[Piece] = field(default_factory=list)
    """One piece for each artifact."""


def is_visible(task: Task | None) -> bool:
    """False for a task that was forgotten without a terminal update."""
    return task is not None and (not task.ended or task.state in wire.TERMINAL)


def not_begun(submission: Submission) -> Task:
    at, task_id, runtime = submission.at, submission.id, submission.runtime
    return Task(at, task_id, task_id, runtime, "", "", submission.context, {}, SUBMITTED, at)


async def read(mailbox: Mailbox, task_id: str, *, output: bool = True) -> Snapshot | None:
    key = records.task_key(task_id)
    task, submission = await mailbox.records([key, records.submission_key(task_id)])
    if task is None:
        return Snapshot(mailbox, not_begun(submission)) if submission else None
    asked: list[bytes | None] = []
    while task.pending:
        names = [
            asked_field(records.request_key(task.runtime, n)) for n in await mailbox.waiting(task)
        ]
        stored, *asked = await mailbox.fields([key, *names])
        if stored is None:
            return None
        before, task = task, cast(Task, decode_record(key, stored))
        if task.sequence == before.sequence:
            break
        asked = []
    if not is_visible(task):
        return None
    updates = [msgspec.json.decode(update)["statusUpdate"] for update in asked if update]
    return Snapshot(mailbox, task, updates, await _output(mailbox, task) if output else [])


async def _output(mailbox: Mailbox, task: Task) -> list[Piece]:
    # Chunks never change, so they can be read after the task.
    chunks = await mailbox.records([records.chunk_key(task.id, n) for n in range(task.chunks)])
    whole: dict[str, Piece] = {}
    for piece in (*(piece for chunk in chunks if chunk for piece in chunk.pieces), *task.output):
        earlier = whole.get(piece.artifact_id)
        whole[piece.artifact_id] = merge(earlier, piece) if earlier else piece
    return list(whole.values())
