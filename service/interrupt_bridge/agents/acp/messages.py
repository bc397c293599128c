"""ACP's messages: JSON-RPC, one a line.

The `agent-client-protocol` package is not used here: its connection reorders messages and hides
request ids, and its models refuse a whole prompt for one value that they do not know.
"""

import json
from typing import Any

from interrupt_bridge.agents.kit.json_fields import Json, member, text
from interrupt_bridge.agents.kit.json_rpc import Message

VERSION = 1
PERMISSION, FORM = "session/request_permission", "elicitation/create"
WITHDRAW = "$/cancel_request"
AUTH_REQUIRED = -32000
MAX_ID = 1000


def line(**members: Any) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **members}, separators=(",", ":")).encode() + b"\n"


def response(request_id: str, **members: Any) -> bytes:
    return line(id=json.loads(request_id), **members)


def describe_error(reply: Message) -> str:
    error = member(reply.body, "error")
    data = member(error, "data")
    more = text(data, "details") or text(data, "message") or text(error, "data")
    said = ": ".join(filter(None, [text(error, "message") or "The agent failed", more]))[:2000]
    signed_out = error.get("code") == AUTH_REQUIRED
    return f"{said} (the agent may need you to sign in)" if signed_out else said


def provider_of(hello: Json) -> str:
    """From the reply to `initialize`: `codex-acp` for `@agentclientprotocol/codex-acp`."""
    return text(member(hello, "agentInfo"), "name").rpartition("/")[2].lower()[:100]
