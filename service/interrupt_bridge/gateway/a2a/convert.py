"""Converts snapshots and log entries to a2a-sdk's objects, in the standard form or the hub's."""

from collections.abc import Iterator
from typing import Any
from uuid import uuid4

from a2a import types
from google.protobuf.json_format import ParseDict

from interrupt_bridge.client.snapshots import Snapshot
from interrupt_bridge.lifecycle import wire
from interrupt_bridge.lifecycle.records import Piece
from interrupt_bridge.lifecycle.states import TaskState

Json = dict[str, Any]
Update = types.TaskStatusUpdateEvent | types.TaskArtifactUpdateEvent

WAITING, WORKING = "TASK_STATE_INPUT_REQUIRED", "TASK_STATE_WORKING"


def interrupt_of(asked: Json) -> Json:
    interrupt: Json = asked["metadata"]["shared"]["interrupt"]
    return interrupt


def task(snapshot: Snapshot) -> types.Task:
    record = snapshot.task
    failure = record.error if record.state == "failed" else None
    metadata: Json = {"bridge": {"stream": snapshot.stream, "runtime": record.runtime}}
    body: Json = {
        "id": record.id,
        "contextId": record.context,
        "status": wire.status(record, record.state, record.state_at, failure),
        "artifacts": [wire.artifact(piece) for piece in snapshot.output],
        "metadata": metadata,
    }
    if record.state != TaskState.SUBMITTED:
        metadata["shared"] = {"session": {"id": record.root, "provider": record.provider}}
    if interrupts := list(map(interrupt_of, snapshot.asked)):
        metadata["shared"] |= {"interrupt": interrupts[0], "interrupts": interrupts}
        body["status"]["message"] = _agent_message(
            f"{record.token}:{record.sequence}", how_to(interrupts)
        )
    return ParseDict(body, types.Task())


def update(entry: Json, *, hub: bool) -> Update:
    if artifact := entry.get("artifactUpdate"):
        return ParseDict(artifact, types.TaskArtifactUpdateEvent(), ignore_unknown_fields=True)
    body = entry["statusUpdate"]
    status, shared = body["status"], body["metadata"]["shared"]
    if hub and status["state"] == WAITING:
        status["state"] = WORKING
    elif hub and "message" in status:
        # The hub shows no failed state, and appends this message to the agent's text. Set it apart.
        part = status["message"]["parts"][0]
        part["text"] = f"\n\nError: {part['text']}"
    elif status["state"] == WAITING and "interrupt" in shared:
        status["message"] = _agent_message(
            shared["stream"]["event_id"], how_to([shared["interrupt"]])
        )
    return ParseDict(body, types.TaskStatusUpdateEvent(), ignore_unknown_fields=True)


def opening_for_hub(snapshot: Snapshot) -> Iterator[types.Task | Update]:
    """The hub takes neither output nor prompts from a Task, so they follow it as updates."""
    record, first = snapshot.task, task(snapshot)
    first.ClearField("artifacts")
    first.status.ClearField("message")
    if first.status.state != types.TaskState.TASK_STATE_SUBMITTED:
        first.status.state = types.TaskState.TASK_STATE_WORKING
    yield first
    ids = {"taskId": record.id, "contextId": record.context}
    for number, piece in enumerate(snapshot.output):
        whole = Piece(piece.artifact_id, piece.kind, piece.content, append=False)
        hints = wire.hints(record, whole, f"a{record.artifact_updates}.{number}", last=False)
        body = {"artifact": wire.artifact(whole), "metadata": {"shared": {"stream": hints}}}
        yield update({"artifactUpdate": ids | body}, hub=True)
    for asked in snapshot.asked:
        yield update({"statusUpdate": asked}, hub=True)
    if record.ended:
        status = wire.status(record, record.state, record.state_at, record.error)
        yield update(
            {"statusUpdate": ids | {"status": status, "metadata": {"shared": {}}}}, hub=True
        )


def explanation(snapshot: Snapshot) -> types.Message:
    """The hub's reply to a message that answered none of the prompts that wait."""
    text = how_to(list(map(interrupt_of, snapshot.asked)))
    body = _agent_message(uuid4().hex, text) | {"contextId": snapshot.task.context}
    return ParseDict(body, types.Message())


def how_to(interrupts: list[Json]) -> str:
    """What waits, and how a client that knows no extension can answer it."""
    lines = []
    for interrupt in interrupts[:10]:
        details, request = interrupt["details"], f'"request_id": "{interrupt["request_id"]}"'
        if interrupt["type"] == "permission":
            how = f'{{{request}, "reply": "once"}} (or "always", or "reject")'
        else:
            how = f'{{{request}, "answers": [[…]]}}, with a list of labels for each question'
        lines.append(f"{details['display_message']}\nTo answer, send the data part {how}.")
    if len(interrupts) > len(lines):
        lines.append(f"{len(interrupts) - len(lines)} more prompts wait.")
    return "\n\n".join(lines)


def _agent_message(message_id: str, text: str) -> Json:
    return {"messageId": message_id, "role": "ROLE_AGENT", "parts": [{"text": text}]}
