"""One connection to Codex's app server: JSON-RPC over WebSocket over a Unix socket.

The server numbers its requests from 0 at each start, and matches a reply by that number alone.
So this never reconnects, and whatever holds a request's id holds its connection too.
"""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from importlib.metadata import version
from pathlib import Path
from time import time
from typing import Any

from websockets.asyncio.client import ClientConnection, unix_connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from interrupt_bridge.agents.codex.long_frames import CUT, MAX_MESSAGE_BYTES, CuttingConnection
from interrupt_bridge.agents.kit import oversized
from interrupt_bridge.agents.kit.json_fields import Json, member, text
from interrupt_bridge.agents.kit.json_rpc import Message, PendingCalls
from interrupt_bridge.agents.runtime import NotSent, Rejected, RuntimeFailure
from interrupt_bridge.jobs import stop

SOCKET = "app-server-control/app-server-control.sock"
CALL_SECONDS = 20.0
HEAD_START_SECONDS = 2.0
"""A server calls the model in its first client's name, and that should be the terminal's."""
OVERLOADED = -32001
"""The server has dropped the call unread, and asks for it again later."""

# At the debug level the library logs every frame, and with them a person's work and secrets.
_frames = logging.getLogger(f"{__name__}.frames")
_frames.setLevel(logging.WARNING)


class NotRunning(NotSent):
    """Codex is closed, which is no fault."""


class TooLarge(RuntimeFailure):
    """The call has had its effect, and its result is over the limit."""


class AppServer:
    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection
        self._calls = PendingCalls()

    @classmethod
    async def connect(cls, home: Path) -> "AppServer":
        try:
            # It is a link, since a home's path can be too long for a socket.
            path = (home / SOCKET).resolve()
            if 0 <= (age := time() - path.stat().st_mtime) < HEAD_START_SECONDS:
                await asyncio.sleep(HEAD_START_SECONDS - age)
            connection = await unix_connect(
                str(path),
                compression=None,
                max_size=MAX_MESSAGE_BYTES,
                create_connection=CuttingConnection,
                logger=_frames,
            )
            return cls(connection)
        except (FileNotFoundError, ConnectionRefusedError):
            raise NotRunning(f"Codex is not running: nothing listens at {home / SOCKET}") from None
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
                    self._calls.route(_parse(await self._connection.recv(decode=False)), heard)
        finally:
            self._calls.abandon()

    async def call(self, method: str, **params: Any) -> Json:
        """After `NotSent` it is safe to call again, and each caller's own loop does."""
        call_id, response = self._calls.expect()
        try:
            async with asyncio.timeout(CALL_SECONDS):
                await self._send(id=call_id, method=method, params=params)
                message = await response
        except TimeoutError:
            message = None
        finally:
            response.cancel()
        if message is None:
            raise RuntimeFailure(f"Codex did not answer {method}")
        if message.oversized:
            raise TooLarge(f"Codex's answer to {method} is larger than 8 MiB")
        if member(message.body, "error").get("code") == OVERLOADED:
            raise NotSent(f"Codex is too busy for {method}")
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


@asynccontextmanager
async def for_calls(home: Path) -> AsyncIterator[AppServer]:
    """A connection of its own, which ignores the server's requests and notifications."""
    with closing(await AppServer.connect(home)) as server:
        listening = asyncio.create_task(server.listen(lambda _: None))
        try:
            await server.introduce()
            yield server
        finally:
            await stop(listening)


def _parse(raw: bytes) -> Message | None:
    return oversized.outline(raw.removeprefix(CUT)) if raw.startswith(CUT) else Message.parse(raw)
