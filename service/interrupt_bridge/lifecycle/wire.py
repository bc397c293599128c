"""Updates as JSON. `interrupt_contracts.updates` describes the result; tests hold the two equal.

Structs are used because building the models would cost more than all the rules together.
"""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from msgspec import Raw, Struct, json

from interrupt_bridge.lifecycle import usage
from interrupt_bridge.lifecycle.loaded_state import Interrupt, Output, StatusChange
from interrupt_bridge.lifecycle.records import Piece, Task
from interrupt_bridge.lifecycle.states import ArtifactKind, TaskState

STATES: dict[str, str] = {
    TaskState.SUBMITTED: "TASK_STATE_SUBMITTED",
    TaskState.WORKING: "TASK_STATE_WORKING",
    TaskState.INPUT_REQUIRED: "TASK_STATE_INPUT_REQUIRED",
    TaskState.COMPLETED: "TASK_STATE_COMPLETED",
    TaskState.FAILED: "TASK_STATE_FAILED",
    TaskState.CANCELED: "TASK_STATE_CANCELED",
}
TERMINAL = (TaskState.COMPLETED, TaskState.FAILED, TaskState.CANCELED)


class _Object(Struct, omit_defaults=True, gc=False):
    """A JSON object that leaves out the fields that are not set."""


class _Session(_Object):
    id: str
    provider: str


class _StreamHints(_Object):
    event_id: str
    sequence: int


class _Shared(_Object):
    session: _Session
    stream: _StreamHints | dict[str, str]
    interrupt: Interrupt | None = None
    usage: dict[str, Any] | None = None


class _Bridge(_Object):
    stream: str
    runtime: str
    offset: str
    producer_task_id: str | None = None
    traceparent: str | None = None


class _Metadata(_Object):
    shared: _Shared
    bridge: _Bridge


class _StatusUpdate(_Object, rename="camel"):
    task_id: str
    context_id: str
    status: Raw | dict[str, Any]
    metadata: _Metadata


class _ArtifactUpdate(_Object, rename="camel"):
    task_id: str
    context_id: str
    artifact: dict[str, Any]
    append: bool
    last_chunk: bool
    metadata: _Metadata


class LogEntry(_Object, rename="camel"):
    status_update: _StatusUpdate | None = None
    artifact_update: _ArtifactUpdate | None = None


def current_status(task: Task) -> dict[str, Any]:
    return status(task, task.state, task.state_at, task.message, task.sequence)


def status(task: Task, state: str, at: int, message: str | None, sequence: int) -> dict[str, Any]:
    result = _status(state, at)
    if message:
        message_id = f"{task.token}:{'error' if state == TaskState.FAILED else sequence}"
        result["message"] = agent_message(message_id, task.id, task.context, message)
    return result


def agent_message(message_id: str, task_id: str, context_id: str, text: str) -> dict[str, Any]:
    ids = {"messageId": message_id, "taskId": task_id, "contextId": context_id}
    return {**ids, "role": "ROLE_AGENT", "parts": [{"text": text}]}


def _status(state: str, at: int) -> dict[str, Any]:
    return {"state": STATES[state], "timestamp": timestamp(at)}


def timestamp(at: int) -> str:
    return f"{_second(at // 1000)}.{at % 1000:03}Z"


@lru_cache(maxsize=8)
def _second(number: int) -> str:
    return f"{datetime.fromtimestamp(number, UTC):%Y-%m-%dT%H:%M:%S}"


@lru_cache(maxsize=64)
def _encoded_status(state: str, at: int) -> Raw:
    """Cached, since under load many updates have the same state and millisecond."""
    return Raw(json.encode(_status(state, at)))


def artifact(piece: Piece) -> dict[str, Any]:
    tool = piece.kind == ArtifactKind.TOOL_CALL
    part = {"data": json.decode(piece.content)} if tool else {"text": piece.content}
    return {"artifactId": piece.artifact_id, "name": piece.kind, "parts": [part]}


def log_entry(update: StatusChange | Output, stream: str, offset: str) -> LogEntry:
    task = update.task
    session = _Session(task.root, task.provider)
    route = _Bridge(stream, task.runtime, offset, task.producer_id, update.traceparent)
    if isinstance(update, StatusChange):
        place = _StreamHints(f"{task.token}:{update.sequence}", update.sequence)
        metadata = _Metadata(_Shared(session, place, update.interrupt), route)
        state, at, message = update.state, update.at, update.message
        now: Raw | dict[str, Any] = _encoded_status(state, at)
        if message:
            now = status(task, state, at, message, update.sequence)
        if task.usage and state in TERMINAL:
            metadata.shared.usage = usage.published(task.usage)
        return LogEntry(_StatusUpdate(task.id, task.context, now, metadata))
    piece, last = update.piece, update.last
    shared = _Shared(session, hints(task, piece, f"a{update.number}", last=last))
    body = artifact(piece), piece.append, last, _Metadata(shared, route)
    return LogEntry(artifact_update=_ArtifactUpdate(task.id, task.context, *body))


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


def as_v03(entry: LogEntry, state: str) -> str:
    """A logged status update in A2A 0.3's shape."""
    update = json.decode(json.encode(entry.status_update))
    update["status"]["state"] = state
    if message := update["status"].get("message"):
        parts = [{"kind": "text", **part} for part in message["parts"]]
        message |= {"kind": "message", "role": "agent", "parts": parts}
    older = {"kind": "status-update", **update, "final": state in TERMINAL}
    return json.encode(older).decode()
