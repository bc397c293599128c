"""Builders of events as OpenCode sends them, and of the stream entries that carry them."""

import json
from typing import Any

Event = dict[str, Any]
Entry = dict[str, Any]

ROOT = "ses_1"


def event(kind: str, **properties: Any) -> Event:
    return {"type": kind, "properties": {k: v for k, v in properties.items() if v is not None}}


def entry(body: Event, **fields: str) -> Entry:
    """The fields of a stream entry: `event`, and any of `runtime`, `task_id`, `context_id`."""
    return {"event": json.dumps(body), **fields}


def with_id(event_id: str, body: Event) -> Event:
    return {"id": event_id, **body}


def asked(request: str, session: str | None = ROOT, **properties: Any) -> Event:
    usual = {"permission": "bash", "patterns": ["ls"]}
    return event("permission.asked", id=request, sessionID=session, **usual | properties)


def replied(request: str, session: str | None = None, reply: str = "once") -> Event:
    return event("permission.replied", requestID=request, sessionID=session, reply=reply)


def question(request: str, session: str | None = ROOT, **properties: Any) -> Event:
    options = [{"label": "Yes", "description": "Go on"}, {"label": "No", "description": "Stop"}]
    usual = {"questions": [{"question": "Go on?", "header": "Next", "options": options}]}
    return event("question.asked", id=request, sessionID=session, **usual | properties)


def answered(request: str, session: str | None = None) -> Event:
    return event("question.replied", requestID=request, sessionID=session, answers=[["Yes"]])


def rejected(request: str, session: str | None = None) -> Event:
    return event("question.rejected", requestID=request, sessionID=session)


def expired(request: str, reason: str = "deadline") -> Event:
    return event("request.expired", requestID=request, reason=reason)


def busy(session: str = ROOT) -> Event:
    return event("session.status", sessionID=session, status={"type": "busy"})


def retry(session: str = ROOT, message: str = "Overloaded") -> Event:
    return event("session.status", sessionID=session, status={"type": "retry", "message": message})


def status_idle(session: str = ROOT) -> Event:
    return event("session.status", sessionID=session, status={"type": "idle"})


def idle(session: str = ROOT) -> Event:
    return event("session.idle", sessionID=session)


def error(session: str = ROOT, message: str = "Boom", name: str = "APIError") -> Event:
    problem = {"name": name, "data": {"message": message}}
    return event("session.error", sessionID=session, error=problem)


def abort(session: str = ROOT) -> Event:
    return error(session, "Aborted", "MessageAbortedError")


def created(session: str, parent: str | None = None, title: str | None = None) -> Event:
    info = {"id": session, "parentID": parent, "title": title}
    return event("session.created", sessionID=session, info={k: v for k, v in info.items() if v})


def deleted(session: str = ROOT) -> Event:
    return event("session.deleted", sessionID=session, info={"id": session})


def started(session: str = ROOT) -> Event:
    return event("task.started", sessionID=session)


def ended(
    task: str, session: str = ROOT, state: str = "failed", reason: str = "runtime_lost"
) -> Event:
    return event("task.ended", sessionID=session, taskID=task, state=state, reason=reason)


def message(message_id: str, role: str = "assistant", session: str = ROOT) -> Event:
    return event("message.updated", sessionID=session, info={"id": message_id, "role": role})


def part(part_id: str, kind: str, message_id: str, session: str = ROOT, **rest: Any) -> Event:
    body = {"id": part_id, "type": kind, "messageID": message_id, **rest}
    return event("message.part.updated", sessionID=session, part=body)


def step(part_id: str, session: str = ROOT, cost: Any = None, **tokens: Any) -> Event:
    return part(part_id, "step-finish", "m", session, tokens=tokens, cost=cost)


def delta(part_id: str, text: str, session: str = ROOT) -> Event:
    return event("message.part.delta", sessionID=session, partID=part_id, field="text", delta=text)


def text(part_id: str, words: str, session: str = ROOT, message_id: str = "m") -> Event:
    return part(part_id, "text", message_id, session, text=words, time={"end": 1})


def typed(words: str, session: str = ROOT) -> Event:
    return event("session.message", sessionID=session, id=f"typed {words}", text=words)
