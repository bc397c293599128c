"""One session with its turns, and the streams that keep a screen's sessions current.

A stream looks twice a second, since a lease that runs out or a typed message is in no log.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from time import monotonic

from pydantic import BaseModel
from starlette.responses import Response, StreamingResponse

from interrupt_bridge.client import turns
from interrupt_bridge.client.policies import Notes
from interrupt_bridge.client.sessions import Sessions, SessionView
from interrupt_bridge.errors import BridgeError
from interrupt_bridge.gateway.api import cards, markdown
from interrupt_bridge.gateway.api.call import Call
from interrupt_bridge.heavy import in_background
from interrupt_contracts import api
from interrupt_contracts.sessions import SessionTurns, Turn

LOOK_SECONDS = 0.5
HEARTBEAT_SECONDS = 2
MOST_PARSED = 40
"""How many of a session's latest texts are parsed as Markdown. Earlier ones are plain text."""


async def one(call: Call, which: api.WhichSession) -> SessionTurns:
    sessions = call.bridge.sessions_of(which)
    return await _with_turns(sessions, await sessions.find(which.runtime, which.session_id), which)


async def follow_list(call: Call, which: api.WhichSessions) -> Response:
    return await _follow("sessions", lambda: call.bridge.sessions(which))


async def follow_one(call: Call, which: api.WhichSession) -> Response:
    sessions = call.bridge.sessions_of(which)
    last: tuple[object, SessionTurns] | None = None

    async def read() -> SessionTurns:
        nonlocal last
        view = await sessions.find(which.runtime, which.session_id)
        version = sessions.describe(view), view.task
        if last is None or last[0] != version:
            last = version, await _with_turns(sessions, view, which)
        return last[1]

    return await _follow("session", read)


async def _with_turns(
    sessions: Sessions, view: SessionView, which: api.WhichSession
) -> SessionTurns:
    as_card = partial(cards.of_asked, notes=Notes(sessions.scope))
    latest, earlier = await turns.latest(view, which.turns, as_card)
    await in_background(partial(_parse_texts, latest))
    return SessionTurns(session=sessions.describe(view), turns=latest, earlier=earlier)


def _parse_texts(latest: list[Turn]) -> None:
    texts = [each for turn in latest for each in turn.items if each.kind == "text"]
    for each in texts[-MOST_PARSED:]:
        each.tree = markdown.tree(each.text)


async def _follow(name: str, read: Callable[[], Awaitable[BaseModel]]) -> Response:
    first = await read()  # So that an error gets its own status.

    async def events() -> AsyncIterator[str]:
        shown, current, said_at = None, first, 0.0
        with suppress(BridgeError):
            while True:
                if current != shown:
                    shown, said_at = current, monotonic()
                    yield f"event: {name}\ndata: {current.model_dump_json()}\n\n"
                elif monotonic() - said_at >= HEARTBEAT_SECONDS:
                    said_at = monotonic()
                    yield "event: alive\ndata: {}\n\n"
                await asyncio.sleep(LOOK_SECONDS)
                current = await read()

    return StreamingResponse(events(), 200, {"X-Accel-Buffering": "no"}, "text/event-stream")
