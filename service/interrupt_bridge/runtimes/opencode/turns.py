"""How a turn ended, read from the messages that OpenCode has stored."""

import json
from typing import Any

from interrupt_bridge.lifecycle.sessions import ABORT
from interrupt_bridge.runtimes.base import Heard, Turn

LOST = "OpenCode stopped before the turn was over"
DELETED = Turn(2**62, [], "canceled", "canceled")


def event(kind: str, **properties: Any) -> bytes:
    return json.dumps({"type": kind, "properties": properties}).encode()


def from_v1(session_id: str, messages: list[dict[str, Any]]) -> Turn:
    last = messages[-1]["info"]
    began, error = last["time"]["created"], last.get("error")
    output = [
        Heard(event("message.part.updated", sessionID=session_id, part=part))
        for message in messages
        if last["role"] == "assistant" and message["info"].get("parentID") == last["parentID"]
        for part in message["parts"]
        if _is_complete(part)
    ]
    if error and error.get("name") == ABORT:
        return Turn(began, output, "canceled", "canceled")
    if error:
        message = error.get("data", {}).get("message") or error.get("name")
        return Turn(began, output, "failed", message=message)
    if last["role"] == "user":
        # The prompt is stored a moment before the turn begins.
        return Turn(0, [], "failed", message=LOST)
    if "completed" in last["time"]:
        return Turn(began, output, "completed")
    return Turn(began, output, "failed", message=LOST)


def from_v2(last: dict[str, Any] | None) -> Turn:
    if not last or last["type"] != "assistant":
        return Turn(0, [], "failed", message=LOST)
    began = last["time"]["created"]
    if error := last.get("error"):
        return Turn(began, [], "failed", message=error.get("message"))
    # After a rejection the message is never marked complete, but its tool calls are.
    tools = [part for part in last["content"] if part["type"] == "tool"]
    if "completed" in last["time"] or (tools and all(map(_is_complete, tools))):
        return Turn(began, [], "completed")
    return Turn(began, [], "failed", message=LOST)


def _is_complete(part: dict[str, Any]) -> bool:
    if part["type"] == "tool":
        return part["state"]["status"] in ("completed", "error")
    return part["type"] in ("text", "reasoning") and "end" in part.get("time", ())
