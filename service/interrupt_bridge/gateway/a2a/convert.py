"""Converts snapshots and log entries to a2a-sdk's objects, in the standard form or the hub's."""

import json
from collections.abc import Iterator
from typing import Any, get_args
from uuid import uuid4

from a2a import types
from google.protobuf.json_format import ParseDict

from interrupt_bridge.client import protobuf_fit
from interrupt_bridge.client.snapshots import Snapshot
from interrupt_bridge.lifecycle import prompt_text, wire
from interrupt_bridge.lifecycle.records import Piece
from interrupt_bridge.lifecycle.states import TaskState
from interrupt_contracts.events import Reply

Json = dict[str, Any]
Update = types.TaskStatusUpdateEvent | types.TaskArtifactUpdateEvent

WAITING, WORKING = "TASK_STATE_INPUT_REQUIRED", "TASK_STATE_WORKING"
FAILED = "TASK_STATE_FAILED"


def interrupt_of(asked: Json) -> Json:
    interrupt: Json = asked["metadata"]["shared"]["interrupt"]
    return interrupt


def task(snapshot: Snapshot) -> types.Task:
    record = snapshot.task
    metadata: Json = {"bridge": {"stream": snapshot.stream, "runtime": record.runtime}}
    body: Json = {
        "id": record.id,
        "contextId": record.context,
        "status": wire.current_status(record),
        "artifacts": [protobuf_fit.artifact(wire.artifact(piece)) for piece in snapshot.output],
        "metadata": metadata,
    }
    if record.state != TaskState.SUBMITTED:
        metadata["shared"] = {"session": {"id": record.root, "provider": record.provider}}
    if interrupts := list(map(interrupt_of, snapshot.asked)):
        carried = list(map(_for_protobuf, interrupts))
        metadata["shared"] |= {"interrupt": carried[0], "interrupts": carried}
        body["status"]["message"] = _agent_message(
            f"{record.token}:{record.sequence}", how_to(interrupts)
        )
    return ParseDict(body, types.Task())


def update(entry: Json, *, hub: bool) -> Update:
    if artifact := entry.get("artifactUpdate"):
        artifact = protobuf_fit.update(artifact)
        return ParseDict(artifact, types.TaskArtifactUpdateEvent(), ignore_unknown_fields=True)
    body = entry["statusUpdate"]
    status, shared = body["status"], body["metadata"]["shared"]
    if hub and "message" in status:
        # The hub shows no failed state, and appends this message to the agent's text. Set it apart.
        text = (part := status["message"]["parts"][0])["text"]
        part["text"] = f"\n\nError: {text}" if status["state"] == FAILED else f"\n\n({text})\n\n"
    if hub and status["state"] == WAITING:
        status["state"] = WORKING
    elif status["state"] == WAITING and "interrupt" in shared:
        status["message"] = _agent_message(
            shared["stream"]["event_id"], how_to([shared["interrupt"]])
        )
    if "interrupt" in shared:
        shared["interrupt"] = _for_protobuf(shared["interrupt"])
    return ParseDict(body, types.TaskStatusUpdateEvent(), ignore_unknown_fields=True)


def with_text(details: Json) -> Json:
    """The hub's card shows `display_message` alone, and the first release stored only a summary."""
    return details | {"display_message": prompt_text.display_message(details)}


def _for_protobuf(interrupt: Json) -> Json:
    if "details" not in interrupt:
        return interrupt
    return protobuf_fit.interrupt(interrupt | {"details": with_text(interrupt["details"])})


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
        status = wire.current_status(record)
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
        details = interrupt["details"]
        request = f'"request_id": {json.dumps(interrupt["request_id"])}'
        if interrupt["type"] == "permission":
            first, *others = map(json.dumps, details.get("replies") or get_args(Reply))
            how = f'{{{request}, "reply": {first}}}'
            how += f" (or {', or '.join(others)})" if others else ""
        else:
            how = f'{{{request}, "answers": [[…]]}}, with a list of labels for each question'
        lines.append(f"{prompt_text.render(details)}\nTo answer, send the data part {how}.")
    if len(interrupts) > len(lines):
        lines.append(f"{len(interrupts) - len(lines)} more prompts wait.")
    return "\n\n".join(lines)


def _agent_message(message_id: str, text: str) -> Json:
    return {"messageId": message_id, "role": "ROLE_AGENT", "parts": [{"text": text}]}
