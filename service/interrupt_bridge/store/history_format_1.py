"""Reads a record of the history that format 1 stored: a prompt's two updates, whole.

A stream's entries cannot be rewritten, so these stay as they are until their retention ends.
"""

from datetime import datetime

import msgspec
from msgspec import Raw, Struct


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


class _Status(Struct, gc=False):
    timestamp: str


class _Update(Struct, gc=False):
    taskId: str
    status: _Status
    metadata: _Metadata


_decode = msgspec.json.Decoder(dict[str, _Update]).decode


def converted(fields: dict[bytes, bytes]) -> dict[bytes, bytes]:
    """With the fields that store/history.py reads."""
    asked, resolved = (_decode(fields[name])["statusUpdate"] for name in (b"asked", b"resolved"))
    shown, end = asked.metadata.shared, resolved.metadata.shared.interrupt
    ending = (
        *(end.request_id, asked.metadata.bridge["runtime"], shown.session["id"], asked.taskId),
        end.type,
        round(datetime.fromisoformat(resolved.status.timestamp).timestamp() * 1000),
        *(end.resolution, end.reply or end.reason, end.answered_by, shown.interrupt.subagent),
        Raw(fields.get(b"labels") or b"null"),
    )
    return fields | {
        b"details": bytes(shown.interrupt.details),
        b"ending": msgspec.json.encode(ending),
        b"asked_at": asked.status.timestamp.encode(),
    }
