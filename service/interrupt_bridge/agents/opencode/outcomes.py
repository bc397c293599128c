"""How a request was answered while the connector was away, read from its call's stored state."""

import asyncio

from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_bridge.agents.opencode.api import Api
from interrupt_bridge.agents.opencode.asks import CONTENT
from interrupt_bridge.agents.opencode.requests import precedes
from interrupt_bridge.events import builders as build
from interrupt_bridge.events.builders import NewEvent
from interrupt_contracts.events import Reply

PAGES = (20, 200, 2000)
SETTLE_SECONDS = 0.5
"""A call that has just been rejected is stored as running for a moment longer."""


async def resolution(
    api: Api, request_id: str, session_id: str, details: Json, *, busy: bool
) -> NewEvent | None:
    """`details` are the prompt's, and `busy` says that its session is in a turn."""
    calls, latest = await _calls_of_step(api, session_id, request_id)
    if any(text(member(call, "state"), "status") == "running" for call in calls):
        await asyncio.sleep(SETTLE_SECONDS)
        calls, latest = await _calls_of_step(api, session_id, request_id)
    if "questions" in details:
        return _of_question(request_id, details, calls)
    if details.get("permission") == "doom_loop":
        return None  # The call does not wait for that answer, so its state tells nothing.
    states = [member(call, "state") for call in calls]
    matching = [state for state in states if _may_be_shown_as(member(state, "input"), details)]
    replies = {_reply(state, alive=busy and latest) for state in matching}
    if len(replies) != 1 or (reply := replies.pop()) is None:
        return None
    if reply == "reject" and details.get("permission") == "external_directory":
        # Such a call asks twice, and the rejection may have been of the second request.
        return build.permission_replied(request_id, None)
    return build.permission_replied(request_id, reply)


async def _calls_of_step(api: Api, session_id: str, request_id: str) -> tuple[list[Json], bool]:
    """The calls of the step during which it was asked, and whether no step has followed."""
    for limit in PAGES:
        if v1 := await api.get("session", session_id, "message", limit=limit):
            messages = [member(m, "info") | {"content": m.get("parts")} for m in reversed(v1)]
        else:
            v2 = await api.get("api", "session", session_id, "message", limit=200, order="desc")
            messages = objects(v2 or {}, "data")
        steps = [each for each in messages if "assistant" in (each.get("role"), each.get("type"))]
        for step in steps:
            if precedes(text(step, "id"), request_id):
                calls = [part for part in objects(step, "content") if part.get("type") == "tool"]
                return calls, step is steps[0]
        if len(v1 or ()) < limit:
            break
    return [], False


def _may_be_shown_as(arguments: Json, details: Json) -> bool:
    if details.get("input_unknown") or details.get("input_truncated"):
        return True
    shown = member(details, "input")
    return all(
        shown[name] == value if name in shown else name in CONTENT
        for name, value in arguments.items()
    )


def _reply(state: Json, *, alive: bool) -> Reply | None:
    """An `always` leaves the same state as `once`."""
    status, error = text(state, "status"), text(state, "error")
    if status == "completed" or (status == "running" and alive):
        return "once"
    if error.startswith("The user rejected permission"):
        return "reject"
    # The tool ran and failed. Under v2 the error is an object, which a rejection can give too.
    return "once" if error and error != "Tool execution aborted" else None


def _of_question(request_id: str, details: Json, calls: list[Json]) -> NewEvent | None:
    def wording(holder: Json) -> list[str]:
        return [text(each, "question") for each in objects(holder, "questions")]

    states = [member(call, "state") for call in calls]
    matching = [state for state in states if wording(member(state, "input")) == wording(details)]
    if len(matching) != 1:
        return None
    (state,) = matching
    if "dismissed" in text(state, "error"):
        return build.question_replied(request_id, None)
    if state.get("status") != "completed":
        return None
    if isinstance(answers := member(state, "metadata").get("answers"), list):
        return build.question_replied(request_id, answers)
    return build.question_replied_unseen(request_id)
