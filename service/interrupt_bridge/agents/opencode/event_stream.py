"""Splits OpenCode's server-sent events, within a limit. It sends each as one `data:` line."""

import json
import logging
from collections.abc import AsyncIterator

from pydantic_core import from_json

from interrupt_bridge.agents.kit.json_fields import member, text
from interrupt_bridge.agents.kit.json_limits import LIMITS, MAX_BYTES, is_too_large

log = logging.getLogger(__name__)

HEAD_BYTES = 8192
OVERSIZED = "bridgeOversized"
"""Marks the properties of an ask of which only the ids were read."""


async def data_lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[str]:
    line = bytearray()
    async for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line += end
            data = bytes(line[5:]).strip() if line.startswith(b"data:") else b""
            too_large = len(line) > MAX_BYTES or is_too_large(data)
            line.clear()
            if event := _outline(data) if too_large else data.decode(errors="replace"):
                yield event
        if len(line) <= MAX_BYTES:
            line += rest


def _outline(data: bytes) -> str | None:
    """An ask must still be rejected, or its agent would wait for ever. Other events are dropped."""
    try:
        envelope = from_json(data[:HEAD_BYTES].decode(errors="ignore"), allow_partial=True)
    except ValueError:
        envelope = None
    envelope = envelope if isinstance(envelope, dict) else {}
    kind, body = (
        text(member(envelope, "payload"), "type"),
        member(envelope, "payload", "properties"),
    )
    if kind != "sync":  # Those repeat another event.
        log.warning("an event is too large to read", extra={"type": kind[:100], "limit": LIMITS})
    if not kind.endswith(".asked"):
        return None
    ids = {"id": text(body, "id"), "sessionID": text(body, "sessionID"), OVERSIZED: True}
    payload = {"type": kind, "properties": ids}
    return json.dumps({"directory": envelope.get("directory"), "payload": payload})
