"""A record of the history: what is stored of a resolved prompt, and how it is read.

commit.lua stores `details` and `asked_at`, which it cuts from the asked update, and `ending`.
`said`, `claim` and `requested_by` follow if the prompt has any of them.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from typing import Any, Literal, NotRequired, TypedDict

import msgspec
from msgspec import Raw, Struct

from interrupt_bridge.display.prompt_text import display_message
from interrupt_bridge.jobs import let_requests_leave, stop
from interrupt_bridge.lifecycle import claims, wire
from interrupt_bridge.lifecycle.claims import Ending, Said
from interrupt_bridge.lifecycle.details import REPLIES
from interrupt_bridge.lifecycle.loaded_state import StatusChange
from interrupt_bridge.lifecycle.records import digest_of_answers
from interrupt_bridge.store import history_format_1
from interrupt_bridge.store.flat_lists import pairs
from interrupt_bridge.store.reader import Reader
from interrupt_bridge.store.scripts import Script
from interrupt_contracts.events import InterruptType
from interrupt_contracts.history import Delivery, Via
from interrupt_contracts.updates import Details

_READ = Script("read_history")


class Resolved(Struct, gc=False):
    """The contract's `HistoryRecord`, in a form that is quick to make and to print."""

    stream: str
    request_id: str
    runtime: str
    session_id: str
    subagent: "_Subagent | None"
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
    verified: bool = False
    delivery: Delivery | None = None
    requested_by: str | None = None
    via: Via | None = None


class _Subagent(TypedDict):
    session_id: str
    title: NotRequired[str]


class Closing(Struct, array_like=True, gc=False):
    """The field `ending`: which prompt it was, and how its event said that it ended."""

    request_id: str
    runtime: str
    session_id: str
    task_id: str
    type: InterruptType
    at: int
    resolution: Literal["replied", "rejected", "expired"]
    detail: str | None
    """A permission's reply, or the reason for expiry."""
    answered_by: str | None
    subagent: _Subagent | None
    answers: list[list[str]] | None


def closing(resolved: StatusChange) -> Closing:
    task = resolved.task
    end: Any = resolved.interrupt
    return Closing(
        end.request_id,
        task.runtime,
        task.root,
        task.id,
        end.type,
        resolved.at,
        end.resolution,
        end.reply or end.reason,
        end.answered_by,
        end.subagent,
        resolved.answers,
    )


_decode_closing = msgspec.json.Decoder(Closing).decode
_decode_details = msgspec.json.Decoder(dict[str, Any]).decode
_is_time = re.compile(rb"\d{4}-\d\d-\d\dT[\d:.]+Z").fullmatch
_DAMAGE = ValueError, KeyError, TypeError, OverflowError, RecursionError, msgspec.DecodeError


async def pages(
    reader: Reader,
    *,
    since_ms: int,
    by: str | None,
    before: str | None,
    newest_first: bool,
    on_unreadable: Callable[[str], None],
) -> AsyncIterator[list[tuple[str, Resolved]]]:
    """Records with their ids, a page at a time. `by` only narrows them roughly."""
    oldest, newest = str(max(since_ms, 0)), f"({before}" if before else "+"
    command, start, end = (
        ("XREVRANGE", newest, oldest) if newest_first else ("XRANGE", oldest, newest)
    )
    text = msgspec.json.encode(by) if by else b""

    def read(start: str | bytes) -> asyncio.Task[Any]:
        page = reader.run(_READ, command=command, first=start, final=end, text=text)
        return asyncio.create_task(page)

    reading: asyncio.Task[Any] | None = read(start)
    try:
        while reading:
            following, flat = await reading
            # Redis reads the next page while this one is decoded and printed.
            reading = read(following) if following else None
            await let_requests_leave()
            page = []
            for record_id, fields in pairs(flat).items():
                try:
                    page.append((record_id.decode(), _record(reader.stream, pairs(fields))))
                except _DAMAGE:
                    on_unreadable(record_id.decode())
            yield page
    finally:
        if reading:
            await stop(reading)


def _record(stream: str, fields: dict[bytes, bytes]) -> Resolved:
    if b"asked" in fields:
        fields = history_format_1.converted(fields)
    end = _decode_closing(fields[b"ending"])
    expired = end.resolution == "expired"
    # Checked here, so that no screen fails on a damaged record.
    if not _is_time(fields[b"asked_at"]) or not (expired or end.detail in (None, *REPLIES)):
        raise ValueError("not a time, or not a reply")
    record = Resolved(
        stream=stream,
        request_id=end.request_id,
        runtime=end.runtime,
        session_id=end.session_id,
        subagent=end.subagent,
        task_id=end.task_id,
        type=end.type,
        details=_whole(fields[b"details"]),
        asked_at=fields[b"asked_at"].decode(),
        resolved_at=wire.timestamp(end.at),
        resolution=end.resolution,
        reason=end.detail if expired else None,
        reply=None if expired else end.detail,
        answers=end.answers,
        message=None,
        answered_by=end.answered_by,
        requested_by=fields.get(b"requested_by", b"").decode() or None,
        via=None if expired else "terminal",
    )
    if said := fields.get(b"said"):
        _add_answer(record, said, fields[b"claim"])
    return record


def _whole(stored: bytes) -> Raw:
    """A short prompt is stored without its `display_message`, which follows from the rest."""
    details = _decode_details(stored)
    Details.model_validate({"display_message": ""} | details)
    if "display_message" in details:
        return Raw(stored)
    text = msgspec.json.encode(display_message(details))
    return Raw(b'%s,"display_message":%s}' % (stored[:-1], text))


def _add_answer(record: Resolved, stored_said: bytes, stored_claim: bytes) -> None:
    """Add what was said through the bridge, unless the agent is known not to have got it."""
    # Format 1 put 1 before it if the connector marked each step, and else 0.
    said = msgspec.json.decode(stored_said.lstrip(b"01"), type=Said)
    if stored_claim[:1].isdigit():
        claim = claims.from_format_1(stored_claim, connector_marks=stored_said.startswith(b"1"))
    else:
        claim = claims.decode(stored_claim)
    ending = Ending(
        type=record.type,
        resolution=record.resolution,
        detail=record.reason or record.reply,
        answers_digest=None if record.answers is None else digest_of_answers(record.answers),
        answered_by=record.answered_by,
    )
    if not (verdict := claims.judge(claim, said, ending)):
        return
    if record.type == "permission":
        narrowed = claim.narrowed or (said.reply, record.reply) == ("always", "once")
        record.reply = "once" if narrowed else said.reply
    record.answers, record.message = said.answers, said.message
    record.answered_by, record.via = said.answered_by, said.via
    record.verified, record.delivery = verdict.verified, verdict.delivery
