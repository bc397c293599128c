"""Carries a route's server-sent events over a WebSocket, for the page.

A browser opens only six HTTP connections to a host, for all of its tabs together.
"""

import asyncio
from contextlib import suppress

from starlette.responses import Response, StreamingResponse
from starlette.websockets import WebSocket, WebSocketDisconnect

from interrupt_bridge.errors import BridgeError
from interrupt_bridge.jobs import stop

SUBPROTOCOL = "inbox"


async def relay(socket: WebSocket, response: Response) -> None:
    await socket.accept(SUBPROTOCOL if SUBPROTOCOL in socket.scope["subprotocols"] else None)
    # The page says nothing, so whatever comes from it is the end.
    jobs = asyncio.create_task(_send(socket, response)), asyncio.create_task(socket.receive())
    try:
        for job in (await asyncio.wait(jobs, return_when=asyncio.FIRST_COMPLETED))[0]:
            job.result()
    finally:
        await stop(*jobs)


async def _send(socket: WebSocket, response: Response) -> None:
    with suppress(WebSocketDisconnect, BridgeError):
        if isinstance(response, StreamingResponse):
            async for piece in response.body_iterator:
                await socket.send_text(piece if isinstance(piece, str) else str(piece, "utf-8"))
        else:
            # A page cannot read why a handshake was refused.
            await socket.send_text(f"event: refused\ndata: {str(response.body, 'utf-8')}\n\n")
        await socket.close()
