"""The bridge's own events, as the fields of a stream entry."""

import json
from secrets import token_hex

from interrupt_bridge.lifecycle.records import Submission
from interrupt_contracts.commands import Answer
from interrupt_contracts.events import TerminalState

UNDELIVERED = "The prompt never reached the runtime"


def entry(runtime: str, kind: str, properties: dict[str, str | None]) -> dict[str, str]:
    given = {name: value for name, value in properties.items() if value is not None}
    # With an id, an append whose reply was lost can be repeated.
    event = {"id": token_hex(12), "type": kind, "properties": given}
    return {"event": json.dumps(event), "runtime": runtime}


def task_started(runtime: str, session_id: str, task_id: str, context_id: str) -> dict[str, str]:
    ids = {"task_id": task_id, "context_id": context_id}
    return entry(runtime, "task.started", {"sessionID": session_id}) | ids


def answered(runtime: str, answer: Answer) -> dict[str, str]:
    rejected = answer.type == "question" and answer.reply == "reject"
    kind = "question.rejected" if rejected else f"{answer.type}.replied"
    said = {"reply": answer.reply, "answeredBy": answer.answered_by}
    return entry(runtime, kind, {"requestID": answer.request_id, **said})


def never_started(
    task: Submission, state: TerminalState, reason: str, message: str | None = None
) -> list[dict[str, str]]:
    """A task that reached no runtime has no session, so it is its own."""
    return [
        task_started(task.runtime, task.id, task.id, task.context),
        task_ended(task.runtime, task.id, task.id, state, reason, message),
    ]


def request_expired(runtime: str, request_id: str, reason: str) -> dict[str, str]:
    return entry(runtime, "request.expired", {"requestID": request_id, "reason": reason})


def task_ended(
    runtime: str,
    session_id: str,
    task_id: str,
    state: TerminalState,
    reason: str,
    message: str | None = None,
) -> dict[str, str]:
    ended = {"taskID": task_id, "state": state, "reason": reason, "message": message}
    return entry(runtime, "task.ended", {"sessionID": session_id, **ended})
