"""What the two ends of a line tell, when the line is too large to parse."""

import json
import re

from interrupt_bridge.agents.kit.json_limits import LIMITS
from interrupt_bridge.agents.kit.json_rpc import Message

END_BYTES = 2048
WHY = f"it has more than {LIMITS}"

_SCALAR = rb'(?:"[^"\\]*"|-?[0-9][0-9.]*|null)'
_PAIR = rb'\s*"\w+"\s*:\s*' + _SCALAR + rb"\s*"
_LEADING = re.compile(rb"\s*\{(?:" + _PAIR + rb",)*")
_TRAILING = re.compile(rb"(?:," + _PAIR + rb")+\}\s*$")
_SESSION = re.compile(rb'"(sessionId|threadId)"\s*:\s*"([^"\\]*)"')
_ID = re.compile(rb'"id"\s*:\s*' + _SCALAR)


def outline(head: bytes, tail: bytes = b"") -> Message:
    """Its id, method and session or thread, as far as they show. As a response, it is an error."""
    head, tail = head[:END_BYTES], tail[-END_BYTES:]
    leading, trailing = _LEADING.match(head), _TRAILING.search(tail)
    scalars = (leading[0] if leading else b"{") + b'"":0' + (trailing[0] if trailing else b"}")
    parsed = Message.parse(scalars)
    session = _SESSION.search(head) or _SESSION.search(tail)
    stand_ins = {
        "params": {session[1].decode(): session[2].decode(errors="replace")} if session else {},
        "error": {"message": f"The agent's reply was not read, since {WHY}"},
    }
    return Message((parsed.body if parsed else {}) | stand_ins, oversized=True)


def with_id(head: bytes, request_id: str) -> bytes:
    """The start of a line whose outline has an id, with this id in its place."""
    return _ID.sub(lambda _: b'"id":' + json.dumps(json.loads(request_id)).encode(), head, count=1)
