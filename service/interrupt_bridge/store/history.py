"""Reading the history. commit.lua stores a prompt's two updates, and here they become a record."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import msgspec
from msgspec import Raw, Struct

from interrupt_bridge.jobs import let_requests_leave, stop
from interrupt_bridge.lifecycle.states import Resolution
from interrupt_bridge.store.connection import Script
from interrupt_bridge.store.reader import Reader

_READ = Script("read_history")


class Said(Struct):
    """An answer that was given through the bridge. It is kept beside its claim until the commit."""

    digest: str
    verified: bool
    reply: str | None
    answers: list[list[str]] | None
    message: str | None
    answered_by: str | None


class Resolved(Struct, gc=False):
    """The contract's `HistoryRecord`, in a form that is quick to make and to print."""

    stream: str
    request_id: str
    runtime: str
    session_id: str
    subagent: dict[str, str] | None
    task_id: str
    type: str
    details: Raw
    asked_at: str
    resolved_at: str
    resolution: str | None
    reason: str | None
    reply: str | None
    answers: list[list[str]] | None
    message: str | None
    answered_by: str | None
    verified: bool


class _Interrupt(Struct, gc=False):
    request_id: str
    type: str
    details: Raw = Raw(b"{}")
    subagent: dict[str, str] | None = None
    resolution: str | None = None
    reply: str | None = None
    reason: str | None = None
    answered_by: str | None = None


class _Shared(Struct, gc=False):
    session: dict[str, str]
    interrupt: _Interrupt


class _Metadata(Struct, gc=False):
    shared: _Shared
    bridge: dict[str, str]


class _Update(Struct, gc=False):
    taskId: str
    status: dict[str, Any]
    metadata: _Metadata


_decode = msgspec.json.Decoder(dict[str, _Update]).decode


async def pages(
    reader: Reader, since_ms: int, by: str | None, before: str | None, *, newest_first: bool
) -> AsyncIterator[list[tuple[str, Resolved]]]:
    """Records with their ids, about a megabyte at a time. `by` only narrows them roughly."""
    oldest, newest = str(max(since_ms, 0)), f"({before}" if before else "+"
    command, start, end = (
        ("XREVRANGE", newest, oldest) if newest_first else ("XRANGE", oldest, newest)
    )
    # Redis looks for its first byte, so that should be a rare one.
    text = b'y":' + msgspec.json.encode(by) if by else b""

    def read(start: str | bytes) -> asyncio.Task[Any]:
        arguments = command, start, end, text
        return asyncio.create_task(reader.connection.run(_READ, [reader.keys.history], *arguments))

    reading: asyncio.Task[Any] | None = read(start)
    try:
        while reading:
            following, flat = await reading
            # Redis reads the next page while this one is decoded and printed.
            reading = read(following) if following else None
            await let_requests_leave()
            yield [(flat[n].decode(), _entry(*flat[n + 1 : n + 4])) for n in range(0, len(flat), 4)]
    finally:
        if reading:
            await stop(reading)


async def complete_since(reader: Reader) -> int | None:
    """From when no record is missing, in Unix ms. None while a worker keeps no history."""
    names = "history_since", "history_offset", "offset"
    since, recorded, logged = await reader.connection.call("HMGET", reader.keys.meta, *names)
    return int(since) if since and recorded == logged else None


def _entry(asked_json: bytes, resolved_json: bytes, more: list[bytes] | None) -> Resolved:
    asked, resolved = _decode(asked_json)["statusUpdate"], _decode(resolved_json)["statusUpdate"]
    shown, end, route = (
        asked.metadata.shared,
        resolved.metadata.shared.interrupt,
        asked.metadata.bridge,
    )
    entry = Resolved(
        *(route["stream"], end.request_id, route["runtime"], shown.session["id"]),
        *(shown.interrupt.subagent, asked.taskId, end.type, shown.interrupt.details),
        *(asked.status["timestamp"], resolved.status["timestamp"]),
        *(end.resolution, end.reason, end.reply),
        answers=None,
        message=None,
        answered_by=end.answered_by,
        verified=False,
    )
    if more:
        labels, said, claim = more
        entry.answers = msgspec.json.decode(labels) if labels else None
        if said:
            _add_answer(
                entry, msgspec.json.decode(said[1:], type=Said), said[:1] == b"1", claim.decode()
            )
    return entry


def _add_answer(entry: Resolved, said: Said, confirms: bool, claim: str) -> None:
    """Add what was said, if that is the answer which the agent got."""
    owner_and_marks = claim.split()[1:]
    if said.digest not in owner_and_marks:
        return
    delivered = "taken" in owner_and_marks
    if not delivered:
        # Another kind of connector confirms only by its event, which must then agree in full.
        if (
            confirms
            or not _agrees(entry, said)
            or entry.answered_by not in (None, said.answered_by)
        ):
            return
        delivered = entry.answered_by is not None
    if entry.type == "permission" and (said.reply, entry.reply) != ("always", "once"):
        entry.reply = said.reply
    entry.answers, entry.message, entry.answered_by = said.answers, said.message, said.answered_by
    entry.verified = delivered and said.verified


def _agrees(entry: Resolved, said: Said) -> bool:
    if entry.type == "permission":
        return entry.reply == said.reply or (said.reply, entry.reply) == ("always", "once")
    if said.answers is None:
        return entry.resolution == Resolution.REJECTED
    return entry.resolution == Resolution.REPLIED and entry.answers in (None, said.answers)
