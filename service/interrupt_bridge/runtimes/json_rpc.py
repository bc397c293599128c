"""A JSON-RPC message from an agent, of whatever shape."""

import json
from dataclasses import dataclass

from interrupt_bridge.runtimes.json_fields import Json, member, text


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
