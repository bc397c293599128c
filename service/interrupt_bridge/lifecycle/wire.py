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
    "working": "TASK_STATE_WORKING",
    "input-required": "TASK_STATE_INPUT_REQUIRED",
    "completed": "TASK_STATE_COMPLETED",
    "failed": "TASK_STATE_FAILED",
    "canceled": "TASK_STATE_CANCELED",
}
TERMINAL = ("completed", "failed", "canceled")

encode = msgspec.json.Encoder().encode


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


def status_update(change: StatusChange, stream: str, offset: str) -> dict[str, Any]:
    task = change.task
    hints = {"event_id": f"{task.token}:{change.sequence}", "sequence": change.sequence}
    update = _update(task, hints, stream, offset)
    update["status"] = status(task, change.state, change.at, change.message)
    if change.interrupt:
        update["metadata"]["shared"]["interrupt"] = change.interrupt
    return update


def artifact_update(output: Output, stream: str, offset: str) -> dict[str, Any]:
    task, piece = output.task, output.piece
    hints = {
        "event_id": f"{task.token}:a{output.number}",
        "message_id": f"{task.token}:output",
        "block_id": piece.artifact_id,
        "block_type": piece.kind,
        "op": "append" if piece.append else "replace",
    }
    if output.last and not piece.content:
        hints["op"] = "finalize"
    update = _update(task, hints, stream, offset)
    return update | {"artifact": artifact(piece), "append": piece.append, "lastChunk": output.last}


def as_v03(update: dict[str, Any], state: str) -> dict[str, Any]:
    """A status update in A2A 0.3's shape."""
    older = update["status"] | {"state": state}
    if message := older.get("message"):
        parts = [{"kind": "text", **part} for part in message["parts"]]
        older["message"] = message | {"kind": "message", "role": "agent", "parts": parts}
    return {"kind": "status-update", **update, "status": older, "final": state in TERMINAL}


def _update(task: Task, hints: dict[str, Any], stream: str, offset: str) -> dict[str, Any]:
    bridge = {"stream": stream, "runtime": task.runtime, "offset": offset}
    if task.producer_id:
        bridge["producer_task_id"] = task.producer_id
    shared = {"session": {"id": task.root, "provider": task.provider}, "stream": hints}
    return {
        "taskId": task.id,
        "contextId": task.context,
        "metadata": {"shared": shared, "bridge": bridge},
    }
