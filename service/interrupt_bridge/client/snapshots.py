"""A task as it is at one instant."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any, cast

import msgspec

from interrupt_bridge.lifecycle import records, wire
from interrupt_bridge.lifecycle.records import Piece, Submission, Task, decode_record
from interrupt_bridge.lifecycle.states import TaskState
from interrupt_bridge.store.keys import asked_field, position
from interrupt_bridge.store.reader import Reader

PAGE_BYTES = 1024 * 1024
PAGE_CHUNKS = 500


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
    at, task_id, runtime = submission.at, submission.id, submission.runtime
    return Task(
        at, task_id, task_id, runtime, "", "", submission.context, {}, TaskState.SUBMITTED, at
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
    for start in range(0, task.chunks, PAGE_CHUNKS):
        numbers = range(start, min(start + PAGE_CHUNKS, task.chunks))
        for page in await _pages(reader, [records.chunk_key(task.id, n) for n in numbers]):
            for chunk in filter(None, await reader.records(page)):
                for piece in chunk.pieces:
                    yield piece
    for piece in task.output:
        yield piece


async def _pages(reader: Reader, keys: list[str]) -> list[list[str]]:
    """These keys in groups whose records fill at most `PAGE_BYTES`, or are one record."""
    with reader.connection.failures():
        async with reader.connection.redis.pipeline(transaction=False) as pipeline:
            for key in keys:
                pipeline.hstrlen(reader.keys.state, key)
            sizes = await pipeline.execute()
    pages: list[list[str]] = []
    room = 0
    for key, size in zip(keys, sizes, strict=True):
        if not pages or size > room:
            pages.append([])
            room = PAGE_BYTES
        pages[-1].append(key)
        room -= size
    return pages
