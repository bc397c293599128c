"""Keeps the encoding of a large reply off the event loop.

a2a-sdk encodes in Python, inside its dispatcher, which takes seconds for a task with thousands of
prompts. So the dispatcher gets a small stand-in. The request is then dispatched again on a thread,
to a handler that only returns the large reply, and that encoding is what the caller gets.
"""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine
from typing import Any, TypeVar, cast

from a2a import types
from a2a.server.request_handlers import RequestHandler
from sse_starlette import EventSourceResponse
from sse_starlette.event import ensure_bytes
from starlette.responses import Response

from interrupt_bridge.heavy import in_background

Reply = TypeVar("Reply", types.Task, types.ListTasksResponse)
Dispatch = Callable[[RequestHandler], Coroutine[Any, Any, Response]]

LARGE_BYTES = 32 * 1024


class LargeReplies:
    """For one request."""

    def __init__(self) -> None:
        self._held: object = None

    def stand_in_for(self, reply: Reply) -> Reply:
        """The reply itself, if it is small. Of a stream, give it only the first event."""
        if reply.ByteSize() < LARGE_BYTES:
            return reply
        self._held = reply
        return type(reply)()

    async def respond(self, dispatch: Dispatch, handler: RequestHandler) -> Response:
        response = await dispatch(handler)
        if isinstance(response, EventSourceResponse):
            response.body_iterator = self._events(response.body_iterator, dispatch)
        elif self._held is not None:
            again = self._replaying()
            return await in_background(lambda: asyncio.run(dispatch(again)))
        return response

    async def _events(self, events: AsyncIterable[Any], dispatch: Dispatch) -> AsyncIterator[Any]:
        async for event in events:
            yield event if self._held is None else await self._first_event(dispatch)

    async def _first_event(self, dispatch: Dispatch) -> bytes:
        async def encode() -> bytes:
            response = cast(EventSourceResponse, await dispatch(again))
            return b"".join([ensure_bytes(e, response.sep) async for e in response.body_iterator])

        again = self._replaying()
        return await in_background(lambda: asyncio.run(encode()))

    def _replaying(self) -> RequestHandler:
        held, self._held = self._held, None
        return cast(RequestHandler, _Replay(held))


class _Replay:
    def __init__(self, reply: object) -> None:
        self._reply = reply

    async def _returned(self, *_: object) -> object:
        return self._reply

    async def _streamed(self, *_: object) -> AsyncIterator[object]:
        yield self._reply

    on_message_send = on_get_task = on_list_tasks = on_cancel_task = _returned
    on_message_send_stream = on_subscribe_to_task = _streamed
