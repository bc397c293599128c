"""A list as JSON Lines. Its last line says that it is whole, since a proxy may hide a cut."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

import msgspec
from pydantic import BaseModel
from starlette.responses import Response, StreamingResponse

from interrupt_bridge.errors import BridgeError
from interrupt_bridge.gateway.error_table import kind_of
from interrupt_contracts import api

MEDIA_TYPE = "application/jsonl"
HEARTBEAT_SECONDS = 10

Item = BaseModel | list[Any] | dict[str, Any]
"""One line, or with a list several."""


async def response(items: AsyncGenerator[Item, None]) -> Response:
    """An error before the first line is raised here, and so gets its own status."""
    pieces = _lines(items)
    first = await anext(pieces)

    async def body() -> AsyncIterator[bytes]:
        async with aclosing(pieces):
            yield first
            try:
                async for piece in pieces:
                    yield piece
            except BridgeError as error:
                yield _encoded(api.Error(error=kind_of(error), text=str(error)))
                raise  # The guard drops the connection, so that curl fails too.

    return StreamingResponse(body(), 200, {"X-Accel-Buffering": "no"}, MEDIA_TYPE)


async def _lines(items: AsyncGenerator[Item, None]) -> AsyncGenerator[bytes, None]:
    ready: asyncio.Queue[bytes | Exception | None] = asyncio.Queue(1)

    async def produce() -> None:
        try:
            async with aclosing(items):
                async for item in items:
                    await ready.put(_encoded(item))
            await ready.put(None)
        except Exception as error:
            await ready.put(error)

    producer = asyncio.create_task(produce())
    try:
        while isinstance(piece := await _next(ready), bytes):
            yield piece
        if piece:
            raise piece
        yield _encoded(api.End(end=True))
    finally:
        producer.cancel()


async def _next(ready: asyncio.Queue[bytes | Exception | None]) -> bytes | Exception | None:
    try:
        async with asyncio.timeout(HEARTBEAT_SECONDS):
            return await ready.get()
    except TimeoutError:
        return b"\n"


def _encoded(item: Item) -> bytes:
    if isinstance(item, BaseModel):
        return item.model_dump_json().encode() + b"\n"
    return msgspec.json.Encoder().encode_lines(item if isinstance(item, list) else [item])
