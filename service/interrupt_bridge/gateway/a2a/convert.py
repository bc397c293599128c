"""Converts snapshots and log entries to a2a-sdk's objects."""

import json
from typing import Any, get_args

from a2a import types
from google.protobuf.json_format import MessageToDict, ParseDict

from interrupt_bridge.client import protobuf_fit
from interrupt_bridge.client.snapshots import Snapshot
from interrupt_bridge.display import prompt_text
from interrupt_bridge.lifecycle import usage, wire
from interrupt_bridge.lifecycle.states import TaskState
from interrupt_contracts.events import Reply

Json = dict[str, Any]
Update = types.TaskStatusUpdateEvent | types.TaskArtifactUpdateEvent

WAITING = wire.STATES[TaskState.INPUT_REQUIRED]
FEW_PROMPTS = 2
SMALL_OUTPUT = 16 * 1024


def interrupt_of(asked: Json) -> Json:
    interrupt: Json = asked["metadata"]["shared"]["interrupt"]
    return interrupt


def is_small(snapshot: Snapshot) -> bool:
    """Whether it is converted so quickly that it need not queue for a thread."""
    output = sum(len(piece.content) + 100 for piece in snapshot.output)
    return len(snapshot.asked) <= FEW_PROMPTS and output <= SMALL_OUTPUT


def task(snapshot: Snapshot, opening: Json | None = None) -> types.Task:
    """`opening` is the message that began it."""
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
    if record.ended and record.usage:
        metadata["shared"]["usage"] = usage.published(record.usage)
    if opening:
        body["history"] = [opening | {"taskId": record.id, "contextId": record.context}]
    if interrupts := list(map(interrupt_of, snapshot.asked)):
        carried = list(map(_for_protobuf, interrupts))
        metadata["shared"] |= {"interrupt": carried[0], "interrupts": carried}
        body["status"]["message"] = wire.agent_message(
            f"{record.token}:{record.sequence}", record.id, record.context, how_to(interrupts)
        )
    return ParseDict(body, types.Task())


def update(entry: Json) -> Update:
    if artifact := entry.get("artifactUpdate"):
        artifact = protobuf_fit.update(artifact)
        return ParseDict(artifact, types.TaskArtifactUpdateEvent(), ignore_unknown_fields=True)
    body = entry["statusUpdate"]
    status, shared = body["status"], body["metadata"]["shared"]
    if status["state"] == WAITING and "interrupt" in shared:
        status["message"] = wire.agent_message(
            shared["stream"]["event_id"],
            body["taskId"],
            body["contextId"],
            how_to([shared["interrupt"]]),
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


def hint_in_artifacts(event: types.Task | Update) -> None:
    """Put the stream hints where opencode-a2a has them, and a call's id under its name for it."""
    if isinstance(event, types.TaskStatusUpdateEvent):
        return
    for artifact in event.artifacts if isinstance(event, types.Task) else [event.artifact]:
        hints = {"block_type": artifact.name}
        if isinstance(event, types.TaskArtifactUpdateEvent):
            hints = MessageToDict(event.metadata)["shared"]["stream"]
        artifact.metadata.update({"shared": {"stream": hints}})
        if "callId" in (call := artifact.parts[0].data.struct_value):
            call["call_id"] = call["callId"]


def how_to(interrupts: list[Json]) -> str:
    """What waits, and how a client that knows no extension can answer it."""
    lines = []
    for interrupt in interrupts[:10]:
        details = interrupt["details"]
        if details.get("answer_in"):
            lines.append(prompt_text.render(details))  # Its text says where to answer.
            continue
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
