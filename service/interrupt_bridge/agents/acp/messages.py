"""ACP's messages: JSON-RPC, one a line.

The `agent-client-protocol` package is not used here: its connection reorders messages and hides
request ids, and its models refuse a whole prompt for one value that they do not know.
"""

import json
from typing import Any

VERSION = 1
PERMISSION, FORM = "session/request_permission", "elicitation/create"
WITHDRAW = "$/cancel_request"
MAX_LINE_BYTES = 64 * 1024 * 1024


def line(**members: Any) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **members}, separators=(",", ":")).encode() + b"\n"


def response(request_id: str, **members: Any) -> bytes:
    return line(id=json.loads(request_id), **members)


def provider_of(agent_name: str) -> str:
    """`codex-acp` for `@agentclientprotocol/codex-acp`."""
    return agent_name.rpartition("/")[2].lower()[:100]
