"""JSON-RPC messages, one a line, read so that no shape of message can raise an error.

The `agent-client-protocol` package is not used here: its connection reorders messages and hides
request ids, and its models refuse a whole prompt for one value that they do not know.
"""

import json
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

VERSION = 1
PERMISSION, FORM = "session/request_permission", "elicitation/create"
WITHDRAW = "$/cancel_request"
MAX_LINE_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class Message:
    body: Json

    @classmethod
    def parse(cls, line: bytes) -> "Message | None":
        try:
            body = json.loads(line)
        except (ValueError, RecursionError):
            return None
        return cls(body) if isinstance(body, dict) else None

    @property
    def method(self) -> str:
        """Empty for a response."""
        return text(self.body, "method")

    @property
    def id(self) -> str | None:
        """As JSON, since 1 and "1" are different ids."""
        return id_key(self.body["id"]) if "id" in self.body else None

    @property
    def params(self) -> Json:
        return member(self.body, "params")

    @property
    def result(self) -> Json:
        return member(self.body, "result")

    @property
    def session(self) -> str:
        return text(self.params, "sessionId")


def id_key(value: object) -> str:
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)


def line(**members: Any) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **members}, separators=(",", ":")).encode() + b"\n"


def response(request_id: str, **members: Any) -> bytes:
    return line(id=json.loads(request_id), **members)


def member(holder: Json, *path: str) -> Json:
    for name in path:
        found = holder.get(name)
        holder = found if isinstance(found, dict) else {}
    return holder


def text(holder: Json, name: str) -> str:
    return found if isinstance(found := holder.get(name), str) else ""


def objects(holder: Json, name: str) -> list[Json]:
    found = holder.get(name)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []
