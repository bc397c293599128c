"""The bridge's own events, as the fields of a stream entry."""

import json

from interrupt_contracts.events import TerminalState


def entry(runtime: str, kind: str, properties: dict[str, str | None]) -> dict[str, str]:
    given = {name: value for name, value in properties.items() if value is not None}
    return {"event": json.dumps({"type": kind, "properties": given}), "runtime": runtime}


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
