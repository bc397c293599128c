"""A JSON-RPC message from an agent, of whatever shape, and the calls that await a response."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from interrupt_bridge.agents.kit.json_fields import Json, member, text


@dataclass(frozen=True)
class Message:
    body: Json
    size: int = 0
    """Of its line, in bytes."""
    oversized: bool = False
    """The line was too large to parse, and `body` is only an outline."""

    @classmethod
    def parse(cls, line: bytes) -> "Message | None":
        try:
            body = json.loads(line)
        except (ValueError, RecursionError):
            return None
        return cls(body, len(line)) if isinstance(body, dict) else None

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


class PendingCalls:
    """Of one connection. A call gets its response, or None if the connection ends first."""

    def __init__(self) -> None:
        self._ids = count(1)
        self._pending: dict[str, Callable[[Message | None], None]] = {}

    def add(self, on_response: Callable[[Message | None], None]) -> int:
        """Returns the call's id. `on_response` runs in order with the agent's other messages."""
        call_id = next(self._ids)
        self._pending[id_key(call_id)] = on_response
        return call_id

    def expect(self) -> tuple[int, asyncio.Future[Message | None]]:
        """A call's id and its response. Canceling the future forgets the call."""
        response = asyncio.Future[Message | None]()
        call_id = self.add(lambda got: None if response.done() else response.set_result(got))
        response.add_done_callback(lambda _: self._pending.pop(id_key(call_id), None))
        return call_id, response

    def route(self, message: Message | None, handle: Callable[[Message], None]) -> None:
        """A response goes to its call, and a request or notification to `handle`."""
        if message and message.method:
            handle(message)
        elif message and (on_response := self._pending.pop(message.id or "", None)):
            on_response(message)

    def abandon(self) -> None:
        while self._pending:
            self._pending.popitem()[1](None)


def id_key(value: object) -> str:
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)
