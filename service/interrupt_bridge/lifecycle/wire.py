"""Updates as JSON. `interrupt_contracts.updates` describes the result; tests hold the two equal.

Plain dicts are used because building the models would cost more than all the rules together.
"""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec

from interrupt_bridge.lifecycle.records import Piece, Task
from interrupt_bridge.lifecycle.state import Output, StatusChange

STATES = {
    "submitted": "TASK_STATE_SUBMITTED",
    "working": "TASK_STATE_WORKING",
    "input-required": "TASK_STATE_INPUT_REQUIRED",
    "completed": "TASK_STATE_COMPLETED",
    "failed": "TASK_STATE_FAILED",
    "canceled": "TASK_STATE_CANCELED",
}
TERMINAL = ("completed", "failed", "canceled")

_encode = msgspec.json.Encoder().encode


@lru_cache(maxsize=64)
def timestamp(at: int) -> str:
    return f"{datetime.fromtimestamp(at // 1000, UTC):%Y-%m-%dT%H:%M:%S}.{at % 1000:03}Z"


def status(task: Task, state: str, at: int, message: str | None) -> dict[str, Any]:
    result: dict[str, Any] = {"state": STATES[state], "timestamp": timestamp(at)}
    if message:
        result["message"] = {
            "messageId": f"{task.token}:error",
            "role": "ROLE_AGENT",
            "parts": [{"text": message}],
        }
    return result


def artifact(piece: Piece) -> dict[str, Any]:
    tool = piece.kind == "tool_call"
    part = {"data": msgspec.json.decode(piece.content)} if tool else {"text": piece.content}
    return {"artifactId": piece.artifact_id, "name": piece.kind, "parts": [part]}


def log_entry(update: StatusChange | Output, stream: str, offset: str) -> str:
    task = update.task
    shared: dict[str, Any] = {"session": {"id": task.root, "provider": task.provider}}
    bridge = {"stream": stream, "runtime": task.runtime, "offset": offset}
    if task.producer_id:
        bridge["producer_task_id"] = task.producer_id
    body: dict[str, Any] = {"taskId": task.id, "contextId": task.context}
    if isinstance(update, StatusChange):
        kind, sequence = "statusUpdate", update.sequence
        body["status"] = status(task, update.state, update.at, update.message)
        shared["stream"] = {"event_id": f"{task.token}:{sequence}", "sequence": sequence}
        if update.interrupt:
            shared["interrupt"] = update.interrupt
    else:
        kind, piece = "artifactUpdate", update.piece
        body |= {"artifact": artifact(piece), "append": piece.append, "lastChunk": update.last}
        shared["stream"] = hints(task, piece, f"a{update.number}", last=update.last)
    body["metadata"] = {"shared": shared, "bridge": bridge}
    return _encode({kind: body}).decode()


def hints(task: Task, piece: Piece, name: str, *, last: bool) -> dict[str, str]:
    """How a2a-client-hub puts the pieces of an artifact together."""
    operation = "append" if piece.append else "replace"
    return {
        "event_id": f"{task.token}:{name}",
        "message_id": f"{task.token}:output",
        "block_id": piece.artifact_id,
        "block_type": piece.kind,
        "op": "finalize" if last and not piece.content else operation,
    }


def as_v03(entry: str, state: str) -> str:
    """A logged status update in A2A 0.3's shape."""
    update = msgspec.json.decode(entry)["statusUpdate"]
    update["status"]["state"] = state
    if message := update["status"].get("message"):
        parts = [{"kind": "text", **part} for part in message["parts"]]
        message |= {"kind": "message", "role": "agent", "parts": parts}
    return _encode({"kind": "status-update", **update, "final": state in TERMINAL}).decode()
