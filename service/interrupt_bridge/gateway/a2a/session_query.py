"""The read-only part of the session extension that a2a-client-hub knows."""

from typing import Any

from pydantic import BaseModel, Field

from interrupt_bridge.client import turns
from interrupt_bridge.client.scope import Scope
from interrupt_bridge.client.sessions import Sessions
from interrupt_bridge.lifecycle import wire
from interrupt_bridge.lifecycle.states import TaskState
from interrupt_contracts.events import Id
from interrupt_contracts.sessions import PersonMessage, Session, SessionState, Turn

URI = "urn:opencode-a2a:extension:private:session-management:v1"
METHODS = {
    "list_sessions": "opencode.sessions.list",
    "get_session_messages": "opencode.sessions.messages.list",
}
USUAL, MOST, MOST_SKIPPED, TURNS = 20, 200, 1000, 50
PAGINATION = {
    "mode": "limit",
    "params": ["limit", "offset"],
    "default_limit": USUAL,
    "max_limit": MOST,
}
STATES: dict[SessionState, str] = {
    "working": TaskState.WORKING,
    "waiting": TaskState.INPUT_REQUIRED,
    "idle": TaskState.COMPLETED,
    "failed": TaskState.FAILED,
}

Json = dict[str, Any]


class Paging(BaseModel):
    limit: int = Field(USUAL, ge=1, le=MOST)
    offset: int = Field(0, ge=0, le=MOST_SKIPPED)

    def page_of(self, items: list[Json]) -> Json:
        place = {"page": self.offset // self.limit + 1, "size": self.limit}
        return {"items": items, "pagination": place}


class OfSession(Paging):
    session_id: Id


async def run(scope: Scope, method: str, params: object) -> Json:
    sessions = Sessions(scope)
    if method == METHODS["list_sessions"]:
        paging = Paging.model_validate(params)
        page = await sessions.page(None, None, paging.offset + paging.limit)
        return paging.page_of(list(map(_as_task, page.sessions[paging.offset :])))
    wanted = OfSession.model_validate(params)
    view = await sessions.find(None, wanted.session_id)
    session, end = sessions.describe(view), wanted.offset + wanted.limit
    latest, _ = await turns.latest(view, min(end, TURNS))
    messages = [message for turn in latest for message in _as_messages(session, turn)]
    # The first page has the latest, and each page is oldest first.
    return wanted.page_of(messages[::-1][wanted.offset : end][::-1])


def _as_task(session: Session) -> Json:
    at = session.model_dump(mode="json")["updated_at"]
    title = session.title or session.directory or session.session_id
    state = wire.STATES.get(STATES.get(session.state, ""), "TASK_STATE_UNSPECIFIED")
    return {
        "id": session.session_id,
        "contextId": session.context_id,
        "status": {"state": state, "timestamp": at},
        "metadata": {
            "shared": {"session": {"id": session.session_id, "title": title}},
            # The hub's list of sessions reads these, whatever the agent.
            "opencode": {"title": title, "last_active_at": at, "directory": session.directory},
            "bridge": {"runtime": session.runtime, "state": session.state},
        },
    }


def _as_messages(session: Session, turn: Turn) -> list[Json]:
    return [
        {
            "messageId": item.id,
            "taskId": turn.task_id,
            "contextId": session.context_id,
            "role": "ROLE_AGENT" if item.kind == "text" else "ROLE_USER",
            "parts": [{"text": item.text}],
            "metadata": {"shared": {"session": {"id": session.session_id}}},
        }
        for item in turn.items
        if item.kind == "text" or (isinstance(item, PersonMessage) and item.delivery != "failed")
    ]
