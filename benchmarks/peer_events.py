"""What the two FastStream peers share: a model of an event, and the update that it becomes."""

import json
from typing import Any

from pydantic import BaseModel, Json

DAY = 86400


class Properties(BaseModel):
    id: str | None = None
    requestID: str | None = None
    sessionID: str | None = None
    permission: str | None = None
    patterns: list[str] = []


class Event(BaseModel):
    type: str
    properties: Properties


class Entry(BaseModel):
    event: Json[Event] | Event


def is_ask(event: Event) -> bool:
    return event.type.endswith(".asked")


def is_answer(event: Event) -> bool:
    return event.type.endswith((".replied", ".rejected"))


def update(event: Event) -> str:
    body = event.properties
    interrupt: dict[str, Any] = {"requestId": body.id or body.requestID}
    if is_ask(event):
        state = "TASK_STATE_INPUT_REQUIRED"
        details = {"permission": body.permission, "patterns": body.patterns}
        interrupt |= {"phase": "asked", "details": details}
    else:
        state = "TASK_STATE_WORKING"
        interrupt |= {"phase": "resolved", "resolution": "replied"}
    status = {
        "taskId": body.sessionID,
        "contextId": body.sessionID,
        "status": {"state": state},
        "metadata": {"shared": {"interrupt": interrupt}},
    }
    return json.dumps({"statusUpdate": status})
