"""Turns an agent's stream of text and tool calls into the events of one held turn."""

import json
from collections.abc import Callable
from typing import Any, Literal

from interrupt_bridge.display.visible_text import shorten
from interrupt_bridge.events import builders as build
from interrupt_bridge.events.builders import NewEvent, new_id
from interrupt_bridge.lifecycle.artifacts import MAX_TOOL_FIELD

PIECE = 256 * 1024
"""Characters in one event, which keeps it far below the limit on an entry."""
MAX_TOOLS = 1000
"""Calls that are remembered. News of an older one begins a new part."""


class TurnOutput:
    def __init__(self, session_id: str, emit: Callable[[NewEvent], None]) -> None:
        self._session = session_id
        self._emit = emit
        self._part: tuple[str, str] | None = None
        """The id and kind of the text that is being written."""
        self._text: list[str] = []
        self._length = 0
        self._tools: dict[str, tuple[str, str]] = {}
        """Each call's part and last status."""

    def text(self, kind: Literal["text", "reasoning"], text: str) -> None:
        if not self._part or self._part[1] != kind:
            self.finish_text()
            self._part = new_id("prt"), kind
            self._emit(build.text_part(self._session, *self._part, "", done=False))
        self._length += len(text)
        if text and self._length <= PIECE:
            self._text.append(text)
        for start in range(0, len(text), PIECE):
            self._emit(build.text_delta(self._session, self._part[0], text[start : start + PIECE]))

    def finish_text(self) -> None:
        """Give the text whole, which also mends it if a piece was lost in an outage."""
        if self._part and self._length <= PIECE:
            self._emit(build.text_part(self._session, *self._part, "".join(self._text), done=True))
        self._part, self._text, self._length = None, [], 0

    def tool(self, call_id: str, name: str, status: str, **fields: Any) -> None:
        """`status` is pending, running, completed or error. `fields` are title, input and so on."""
        call_id = call_id[:500]
        if len(self._tools) > MAX_TOOLS:
            del self._tools[next(iter(self._tools))]
        part_id, before = self._tools.get(call_id) or (new_id("prt"), None)
        if status != before:
            self.finish_text()
            self._tools[call_id] = part_id, status
            state = {"status": status} | {k: _bounded(v) for k, v in fields.items() if v}
            self._emit(build.tool_part(self._session, part_id, call_id, name[:500], state))

    def used(self, tokens: dict[str, Any], cost: float | None = None) -> None:
        """Adds to the task's usage. `tokens` has the names of the contract's `step-finish`."""
        self._emit(build.step_part(self._session, new_id("prt"), tokens, cost))


def _bounded(value: Any) -> Any:
    text = value if isinstance(value, str) else json.dumps(value)
    simple = len(text) <= MAX_TOOL_FIELD and text.count("{") + text.count("[") < 50
    return value if simple else shorten(text, MAX_TOOL_FIELD)
