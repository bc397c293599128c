"""Which requests wait in OpenCode, and which of them belong to a turn that is over."""

import time
from dataclasses import replace

from interrupt_bridge.agents.kit.json_fields import Json
from interrupt_bridge.agents.opencode.api import Api
from interrupt_bridge.agents.runtime import Listed, Rejected, Standing
from interrupt_bridge.events.builders import event
from interrupt_contracts.commands import Answer
from interrupt_contracts.events import InterruptType

RECENT_MESSAGES = 200
ID_CLOCK = 2**48
"""An id is a prefix, then twelve hex digits of a clock that wraps here, then random letters."""
ID_TICKS_A_SECOND = 4096 * 1000


async def listed(
    api: Api, kind: InterruptType, directory: str | None, session_id: str | None = None
) -> list[Listed]:
    v1, v2, waiting = await api.get(kind, directory=directory) or [], [], []
    try:
        where = {"location[directory]": directory}
        v2 = (await api.get("api", kind, "request", **where) or {}).get("data", [])
    except Rejected as error:
        if error.status != 500:  # That is its answer for a directory that is gone.
            raise
    for name, requests in ((f"{kind}.asked", v1), (f"{kind}.v2.asked", v2)):
        for each in (r for r in requests if session_id in (None, r["sessionID"])):
            session, stale = each["sessionID"], await _is_stale(api, each, requests is v1)
            # Rejected, a deleted session's turn wakes, calls the model and asks again.
            dismissible = stale and bool(await api.get("session", session))
            ask = replace(event(name, **each), directory=directory)
            waiting.append(Listed(each["id"], kind, session, directory, stale, dismissible, ask))
    return waiting


async def standing(api: Api, answer: Answer) -> Standing:
    try:
        requests = await listed(api, answer.type, answer.directory, answer.session_id)
    except Rejected:
        # The whole list fails while a call waits that left out an optional argument.
        return await _from_messages(api, answer)
    return Standing(
        waits=any(each.id == answer.request_id and not each.stale for each in requests),
        others=[each.id for each in requests],
        leftovers=any(each.stale for each in requests),
    )


async def active_v2(api: Api) -> set[str]:
    return set((await api.get("api", "session", "active") or {}).get("data", ()))


async def _from_messages(api: Api, answer: Answer) -> Standing:
    """A request waits if it was asked during the step that is still under way."""
    messages = await api.get("session", answer.session_id, "message", limit=RECENT_MESSAGES)
    if not messages:
        return Standing(messages is not None and answer.session_id in await active_v2(api))
    steps = [each["info"] for each in messages if each["info"]["role"] == "assistant"]
    waits = bool(steps) and not _is_over(steps[-1]) and precedes(steps[-1]["id"], answer.request_id)
    cut_short = any("error" in step or not _is_over(step) for step in steps[:-1])
    return Standing(waits, leftovers=cut_short or len(messages) == RECENT_MESSAGES)


async def _is_stale(api: Api, request: Json, v1: bool) -> bool:
    session = request["sessionID"]
    if v1 and (tool := request.get("tool")):
        # The session may be in a new turn, so look at the message that made the call.
        message = await api.get("session", session, "message", tool["messageID"])
        return not message or _is_over(message["info"])
    return await api.get("session", session) is None


def _is_over(step: Json) -> bool:
    return "error" in step or "completed" in step["time"]


def precedes(first_id: str, second_id: str) -> bool:
    try:
        return (_ticks(second_id) - _ticks(first_id)) % ID_CLOCK < ID_CLOCK // 2
    except ValueError:
        return False


def made_at(name: str) -> float:
    """The Unix time of an id, taken to be the nearest to now that fits."""
    now, half = int(time.time() * ID_TICKS_A_SECOND), ID_CLOCK // 2
    return (now + (_ticks(name) - now + half) % ID_CLOCK - half) / ID_TICKS_A_SECOND


def _ticks(name: str) -> int:
    return int(name.partition("_")[2][:12], 16)
