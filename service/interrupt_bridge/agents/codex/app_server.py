"""One connection to Codex's app server: JSON-RPC over WebSocket over a Unix socket.

The server numbers its requests from 0 at each start, and matches a reply by that number alone.
So this never reconnects, and whatever holds a request's id holds its connection too.
"""

import asyncio
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from itertools import count
from pathlib import Path
from time import time
from typing import Any

from websockets.asyncio.client import ClientConnection, unix_connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from interrupt_bridge.runtimes.base import NotSent, Rejected, RuntimeFailure
from interrupt_bridge.runtimes.json_fields import Json, member, text
from interrupt_bridge.runtimes.json_rpc import Message

SOCKET = "app-server-control/app-server-control.sock"
CALL_SECONDS = 20.0
HEAD_START_SECONDS = 2.0
"""A server calls the model in its first client's name, and that should be the terminal's."""

# At the debug level the library logs every frame, and with them a person's work and secrets.
_frames = logging.getLogger(f"{__name__}.frames")
_frames.setLevel(logging.WARNING)


class AppServer:
    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection
        self._ids = count(1)
        self._calls: dict[str, asyncio.Future[Message | None]] = {}

    @classmethod
    async def connect(cls, home: Path) -> "AppServer":
        try:
            # It is a link, since a home's path can be too long for a socket.
            path = (home / SOCKET).resolve()
            if 0 <= (age := time() - path.stat().st_mtime) < HEAD_START_SECONDS:
                await asyncio.sleep(HEAD_START_SECONDS - age)
            return cls(
                await unix_connect(str(path), compression=None, max_size=None, logger=_frames)
            )
        except (FileNotFoundError, ConnectionRefusedError):
            raise NotSent(f"Codex is not running: nothing listens at {home / SOCKET}") from None
        except (OSError, RuntimeError, WebSocketException) as error:
            raise NotSent(f"cannot join Codex at {home / SOCKET}: {error}") from None

    async def introduce(self) -> None:
        client = {"name": "interrupt-bridge", "version": version("a2a-interrupt-bridge")}
        # Without this, the server leaves out the wider permissions that a command asks for.
        await self.call("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        await self._send(method="initialized")

    async def listen(self, heard: Callable[[Message], None]) -> None:
        """Pass on each request and notification, until the connection ends."""
        try:
            with suppress(ConnectionClosed):
                while True:
                    message = Message.parse(await self._connection.recv(decode=False))
                    if message and message.method:
                        heard(message)
                    elif message:
                        self._finish(message.id or "", message)
        finally:
            for call_id in list(self._calls):
                self._finish(call_id, None)

    async def call(self, method: str, **params: Any) -> Json:
        call_id = next(self._ids)
        response = self._calls[str(call_id)] = asyncio.Future[Message | None]()
        try:
            async with asyncio.timeout(CALL_SECONDS):
                await self._send(id=call_id, method=method, params=params)
                message = await response
        except TimeoutError:
            message = None
        finally:
            del self._calls[str(call_id)]
        if message is None:
            raise RuntimeFailure(f"Codex did not answer {method}")
        if "error" in message.body:
            why = text(member(message.body, "error"), "message")
            raise Rejected(f"Codex refused {method}: {why[:300]}")
        return message.result

    async def reply(self, request: Message, result: Json) -> None:
        """There is no way to send an error, since that rejects the prompt for every client."""
        await self._send(id=request.body["id"], result=result)

    def close(self) -> None:
        # A closing handshake would wait for a server that may be hung.
        self._connection.transport.abort()

    async def _send(self, **message: Any) -> None:
        try:
            await self._connection.send(json.dumps(message))
        except ConnectionClosed:
            raise RuntimeFailure("the connection to Codex has ended") from None

    def _finish(self, call_id: str, response: Message | None) -> None:
        if (call := self._calls.get(call_id)) and not call.done():
            call.set_result(response)
