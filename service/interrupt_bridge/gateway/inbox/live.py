"""The page's stream of server-sent events: what waits now, then each change.

| Event | Data |
|---|---|
| `waiting` | Some of the prompts that wait, oldest first |
| `ready` | Nothing. All of them have been given. |
| `change` | A prompt that has been asked or resolved |
| `health` | Why the list may be incomplete, and the runtimes. It is also the heartbeat. |

The stream ends if it has missed an update. The page then connects again, and begins anew.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from time import time

import msgspec
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from interrupt_bridge.client.tasks import TaskClient
from interrupt_bridge.errors import BridgeError
from interrupt_bridge.gateway.access import client_of
from interrupt_bridge.gateway.fanout import PROMPTS, Fanout
from interrupt_bridge.gateway.inbox import cards
from interrupt_bridge.gateway.listener import Listener

HEALTH_SECONDS = 2
PAGE = 200


class HealthChecks:
    """The pages of one token share each check, since it takes a dozen calls to Redis."""

    def __init__(self) -> None:
        self._coming: dict[str, asyncio.Task[cards.Json]] = {}

    async def next(self, client: TaskClient) -> cards.Json:
        rights = repr(client.tokens)
        if rights not in self._coming:
            self._coming[rights] = asyncio.create_task(_health(client, HEALTH_SECONDS))
            self._coming[rights].add_done_callback(lambda _: self._coming.pop(rights))
        return await asyncio.shield(self._coming[rights])


async def events(fanout: Fanout, checks: HealthChecks, request: Request) -> Response:
    stream = _events(fanout, checks, client_of(request))
    return StreamingResponse(
        stream, headers={"X-Accel-Buffering": "no"}, media_type="text/event-stream"
    )


async def _events(fanout: Fanout, checks: HealthChecks, client: TaskClient) -> AsyncIterator[bytes]:
    with suppress(BridgeError):
        async with fanout.listen(PROMPTS) as listener:
            page = []
            async for update in client.pending():
                page.append(cards.of_update(update.to_wire()))
                if len(page) == PAGE:
                    yield _event("waiting", page)
                    page = []
            yield _event("waiting", page) + _event("ready", {})
            async for event in _changes(listener, checks, client):
                yield event


async def _changes(
    listener: Listener, checks: HealthChecks, client: TaskClient
) -> AsyncIterator[bytes]:
    change, health = asyncio.create_task(listener.next()), asyncio.create_task(_health(client, 0))
    try:
        while True:
            await asyncio.wait([change, health], return_when=asyncio.FIRST_COMPLETED)
            if change.done():
                card = cards.of_update(change.result()["statusUpdate"])
                if client.sees(card["stream"], card["runtime"]):
                    yield _event("change", card)
                change = asyncio.create_task(listener.next())
            if health.done():
                yield _event("health", health.result())
                health = asyncio.create_task(checks.next(client))
    finally:
        change.cancel()
        health.cancel()


async def _health(client: TaskClient, after: float) -> cards.Json:
    await asyncio.sleep(after)
    doubts, runtimes = await client.doubts(), await client.runtimes()
    return {"doubts": doubts, "runtimes": runtimes, "now": time() * 1000}


def _event(name: str, data: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), msgspec.json.encode(data))
