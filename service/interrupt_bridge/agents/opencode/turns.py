"""How a turn ended, read from the messages that OpenCode has stored."""

from typing import Any

from interrupt_bridge.agents.opencode import slimming
from interrupt_bridge.agents.runtime import LatestTurn
from interrupt_bridge.events.builders import event, text_part
from interrupt_bridge.lifecycle.sessions import ABORT
from interrupt_bridge.lifecycle.usage import STEP

LOST = "OpenCode stopped before the turn was over"
DELETED = LatestTurn(2**62, [], "canceled", "canceled", seen_to_end=False)
"""It began later than any task, so that it is never taken for the turn before."""


def begins_turn(message: dict[str, Any]) -> bool:
    """Whether a person wrote it. OpenCode adds user messages of its own, around a compaction."""
    return message["info"]["role"] == "user" and any(
        part["type"] != "compaction" and not part.get("synthetic") for part in message["parts"]
    )


def from_v1(session_id: str, messages: list[dict[str, Any]]) -> LatestTurn:
    last = messages[-1]["info"]
    began, error = last["time"]["created"], last.get("error")
    start = max((n for n, message in enumerate(messages) if begins_turn(message)), default=0)
    output = [
        event("message.part.updated", sessionID=session_id, part=slimming.part(part))
        for message in messages[start:]
        if message["info"]["role"] == "assistant"
        for part in message["parts"]
        if part["type"] == STEP or (_is_complete(part) and not message["info"].get("summary"))
    ]
    if error and error.get("name") == ABORT:
        return LatestTurn(began, output, "canceled", "canceled")
    if error:
        message = error.get("data", {}).get("message") or error.get("name")
        return LatestTurn(began, output, "failed", message=message)
    if last["role"] == "user":
        # The prompt is stored a moment before the turn begins.
        return LatestTurn(0, [], "failed", message=LOST, seen_to_end=False)
    if "completed" in last["time"]:
        return LatestTurn(began, output, "completed")
    return LatestTurn(began, output, "failed", message=LOST, seen_to_end=False)


def from_v2(session_id: str, last: dict[str, Any] | None) -> LatestTurn:
    if not last or last["type"] != "assistant":
        return LatestTurn(0, [], "failed", message=LOST, seen_to_end=False)
    began = last["time"]["created"]
    if error := last.get("error"):
        return LatestTurn(began, [], "failed", message=error.get("message"))
    # After a rejection the message is never marked complete, but its tool calls are.
    tools = [part for part in last["content"] if part["type"] == "tool"]
    if "completed" in last["time"] or (tools and all(map(_is_complete, tools))):
        words = "".join(part["text"] for part in last["content"] if part["type"] == "text")
        output = [text_part(session_id, last["id"], "text", words, done=True)] if words else []
        return LatestTurn(began, output, "completed")
    return LatestTurn(began, [], "failed", message=LOST, seen_to_end=False)


def _is_complete(part: dict[str, Any]) -> bool:
    if part["type"] == "tool":
        return part["state"]["status"] in ("completed", "error")
    return part["type"] in ("text", "reasoning") and "end" in part.get("time", ())
