"""Cuts OpenCode's events down to what the rules read. Most of its bytes are for its own screen."""

from typing import Any, TypeGuard

from msgspec import Struct

from interrupt_bridge.agents.kit.json_fields import Json
from interrupt_bridge.lifecycle import properties, usage
from interrupt_bridge.lifecycle.artifacts import KINDS, cut_tool_field
from interrupt_bridge.lifecycle.event import may_be_a_prompt
from interrupt_contracts.events import PROPERTIES

MAX_REMEMBERED = 10_000


class Slimmer:
    """Serves one event stream. What it forgets is only sent once more."""

    def __init__(self) -> None:
        self._statuses: dict[str, str] = {}
        """The last status of each tool call, by its part's id."""
        self._hidden: set[str] = set()
        """Messages that are not the agent's output: a person's, or a compaction's summary."""

    def slim(self, kind: str, body: Json, *, of_subagent: bool) -> Json | None:
        """The properties to append, or None if the event would change nothing."""
        if kind not in PROPERTIES:
            return body if may_be_a_prompt(kind) else None  # It becomes a dead letter.
        if kind == "message.part.updated" and _is_step(whole := body.get("part")):
            return body | {"part": _read(whole, properties.Part)}  # Whoever took it, it has a cost.
        if of_subagent and kind.startswith("message."):
            return None
        if len(self._statuses) + len(self._hidden) > MAX_REMEMBERED:
            self._statuses.clear()
            self._hidden.clear()
        try:
            return self._slim(kind, body)
        except (LookupError, TypeError, AttributeError):
            return body  # The worker says what is wrong with it.

    def _slim(self, kind: str, body: Json) -> Json | None:
        match kind:
            case "message.part.delta":
                unread = body.get("field", "text") != "text" or body["delta"] == ""
                return None if unread or body.get("messageID") in self._hidden else body
            case "message.part.updated":
                return body | {"part": part(body["part"])} if self._is_news(body["part"]) else None
            case "message.updated":
                info = body["info"]
                summary = info.get("summary") is True
                if info["role"] != "user" and not summary:
                    return None
                self._hidden.add(info["id"])
                return body | {"info": _read(info, properties.MessageInfo) | {"summary": summary}}
            case "session.created" | "session.updated" | "session.deleted":
                return body | {"info": session_info(body["info"])}
            case "session.error":
                error = _read(body["error"], properties.Error)
                data = _read(error.get("data", {}), properties.ErrorData)
                return body | {"error": error | {"data": data}}
        return body

    def _is_news(self, whole: Json) -> bool:
        if whole["type"] not in KINDS or whole.get("messageID") in self._hidden:
            return False
        if whole["type"] != "tool":
            return True
        # A running tool reports again for each line that it prints, with all the lines so far.
        before, status = self._statuses.get(whole["id"]), whole["state"]["status"]
        self._statuses[whole["id"]] = status
        return bool(status != before)


def _is_step(whole: object) -> TypeGuard[Json]:
    return isinstance(whole, dict) and whole.get("type") == usage.STEP


def session_info(whole: Json) -> Json:
    return _read(whole, properties.SessionInfo)


def part(whole: Json) -> Json:
    kept = _read(whole, properties.Part)
    if state := kept.get("state"):
        kept["state"] = {k: _cut(v) for k, v in _read(state, properties.ToolState).items()}
    return kept


def _read(whole: Json, struct: type[Struct]) -> Json:
    return {name: value for name, value in whole.items() if name in struct.__struct_encode_fields__}


def _cut(value: Any) -> Any:
    try:
        return cut_tool_field(value)
    except UnicodeEncodeError:  # Half a surrogate pair, which the worker repairs.
        return value
