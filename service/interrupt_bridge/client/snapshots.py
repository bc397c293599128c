"""A task as it is at one instant."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any, cast

import msgspec

from interrupt_bridge.lifecycle import records, wire
from interrupt_bridge.lifecycle.records import Chunk, Piece, Submission, Task, decode_record
from interrupt_bridge.lifecycle.states import ArtifactKind, TaskState
from interrupt_bridge.store import bounded
from interrupt_bridge.store.keys import asked_field, position
from interrupt_bridge.store.reader import Reader

DROPPED = Piece(
    "output-dropped",
    ArtifactKind.TEXT,
    "[Earlier output was dropped: Redis was full.]",
    append=False,
)


@dataclass(frozen=True)
class Snapshot:
    stream: str
    offset: str
    """Where the stream's log ended at that instant."""
    task: Task
    asked: list[dict[str, Any]] = field(default_factory=list)
    """The asked update of each pending interrupt, oldest first."""
    output: list[Piece] = field(default_factory=list)
    """One piece for each artifact."""

    def includes(self, offset: str) -> bool:
        """Whether the update at this offset of the stream's log has had its effect here."""
        return position(offset) <= position(self.offset)


def is_visible(task: Task | None) -> bool:
    """False for a task that was forgotten without a terminal update."""
    return task is not None and (not task.ended or task.state in wire.TERMINAL)


def not_begun(submission: Submission) -> Task:
    """A stand-in for a task that no connector has taken yet, and so has no record."""
    return Task(
        submission.at,
        id=submission.id,
        token=submission.id,
        runtime=submission.runtime,
        provider="",
        root="",
        context=submission.context,
        waiting={},
        state=TaskState.SUBMITTED,
        state_at=submission.at,
    )


async def read(reader: Reader, task_id: str, *, output: bool = True) -> Snapshot | None:
    key = records.task_key(task_id)
    submission_key = records.submission_key(task_id)
    offset, (stored, submitted) = await reader.fields_with_offset([key, submission_key])
    if stored is None:
        if submitted is None:
            return None
        submission = cast(Submission, decode_record(submission_key, submitted))
        return Snapshot(reader.stream, offset, not_begun(submission))
    task = cast(Task, decode_record(key, stored))
    asked: list[bytes | None] = []
    # Only the task says which prompts to read. So read it again with them, until it has had no
    # status update in between.
    while task.pending:
        names = [
            asked_field(records.request_key(task.runtime, n)) for n in await reader.waiting(task)
        ]
        offset, (stored, *asked) = await reader.fields_with_offset([key, *names])
        if stored is None:
            return None
        before, task = task, cast(Task, decode_record(key, stored))
        if task.sequence == before.sequence:
            break
        asked = []
    if not is_visible(task):
        return None
    updates = [msgspec.json.decode(update)["statusUpdate"] for update in asked if update]
    pieces = await _output(reader, task) if output else []
    return Snapshot(reader.stream, offset, task, updates, pieces)


async def _output(reader: Reader, task: Task) -> list[Piece]:
    runs: dict[str, list[Piece]] = {}
    async for piece in _pieces(reader, task):
        if piece.append and piece.artifact_id in runs:
            runs[piece.artifact_id].append(piece)
        else:
            runs[piece.artifact_id] = [piece]
    return [
        Piece(name, run[-1].kind, "".join(piece.content for piece in run), run[0].append)
        for name, run in runs.items()
    ]


async def _pieces(reader: Reader, task: Task) -> AsyncIterator[Piece]:
    # Chunks never change, so they can be read after the task.
    for start in range(0, task.chunks, bounded.MOST):
        numbers = range(start, min(start + bounded.MOST, task.chunks))
        keys = [records.chunk_key(task.id, number) for number in numbers]
        chunks = await bounded.fields(reader, keys)
        for key, stored in zip(keys, chunks, strict=True):
            for piece in cast(Chunk, decode_record(key, stored)).pieces if stored else [DROPPED]:
                yield piece
    for piece in task.output:
        yield piece
