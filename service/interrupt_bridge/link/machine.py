"""The machine's link: one outgoing WebSocket for all of its runtimes, made again after each cut."""

import asyncio
import logging
import re
from contextlib import suppress
from itertools import count

from pydantic import ValidationError
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidProxy, InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from interrupt_bridge.agents.runtime import Runtime
from interrupt_bridge.connector.presence import State, WhenTaken
from interrupt_bridge.errors import BridgeError, ServerUnavailable, SettingError
from interrupt_bridge.jobs import Backoff, run_together, stop
from interrupt_bridge.link import wire
from interrupt_bridge.link.local_end import LocalEnd, Send
from interrupt_bridge.machine import replica_name
from interrupt_bridge.timing import LEASE_SECONDS
from interrupt_contracts import link

FRAGMENT_BYTES = 64 * 1024
"""Pings can pass between fragments, so a large event does not make a slow link look dead."""
FLUSH_SECONDS = 0.5
"""The goodbye must leave before `jobs.stop` cancels again, which it does after a second."""
GOODBYE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 5.0


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc  # The token is for this address alone.


class Link:
    def __init__(self, server: str, token: str) -> None:
        self._server = server
        self._token = token
        self._ends: list[LocalEnd] = []
        self._process = re.sub(r"[^\w.-]", "-", replica_name(), flags=re.ASCII)[-100:]
        self._backoff = Backoff(LONGEST_PAUSE_SECONDS)

    def add(self, runtime: Runtime, name: str, when_taken: WhenTaken) -> LocalEnd:
        if len(self._ends) >= link.MAX_CHANNELS:
            raise SettingError(f"one link carries at most {link.MAX_CHANNELS} agents")
        end = LocalEnd(runtime, name, when_taken, len(self._ends))
        self._ends.append(end)
        return end

    async def run(self) -> None:
        """Raises only for a refusal that another try would not mend."""
        try:
            for number in count():
                try:
                    await self._serve(await self._open(), number)
                except ServerUnavailable as error:
                    for end in self._ends:
                        end.enter(State.DISCONNECTED, str(error))
                await self._backoff.wait()
        finally:
            for end in self._ends:
                await end.close()

    async def probe(self) -> None:
        """For `doctor`: open a link, and close it with no runtime on it."""
        await (await self._open()).close()

    async def _open(self) -> ClientConnection:
        is_secure = self._server.startswith("https:")
        try:
            socket = await _Connect(
                "ws" + self._server.removeprefix("http") + link.PATH,
                additional_headers={"Authorization": f"Bearer {self._token}"},
                subprotocols=[Subprotocol(link.PROTOCOL)],
                # Plain HTTP is for loopback, and a proxy would read the token.
                proxy=is_secure or None,
                compression=None,
                ping_interval=LEASE_SECONDS,
                ping_timeout=2 * LEASE_SECONDS,
                close_timeout=GOODBYE_SECONDS / 2,
                max_size=link.MAX_FRAME_BYTES,
                logger=logging.Logger("silent", logging.CRITICAL),  # It would log the token.
            )
        except InvalidStatus as error:
            raise self._refusal(error.response.status_code, bytes(error.response.body)) from None
        except InvalidProxy as error:  # Its text has the URL, which may hold a password.
            raise self._unavailable(f"HTTPS_PROXY cannot be used: {error.msg}") from None
        except (OSError, WebSocketException, ImportError) as error:
            raise self._unavailable(str(error) or type(error).__name__) from None
        if socket.subprotocol != link.PROTOCOL:
            await socket.close()
            raise self._refusal(404, b"")
        return socket

    def _refusal(self, status: int, body: bytes) -> BridgeError:
        said = body[: wire.MAX_TEXT].decode(errors="replace")
        if status == 401:
            return BridgeError(f"{self._server} refuses the token: it is wrong, revoked or expired")
        if status in (400, 403) and said.startswith("This "):  # The gateway's own words.
            return BridgeError(f"{self._server}: {said}")
        if 300 <= status < 400 or status in (404, 405, 426):
            return self._unavailable(
                f"HTTP {status}: check --server, that the gateway is of this release, and that a"
                " proxy passes WebSockets on"
            )
        return self._unavailable(f"HTTP {status}")

    def _unavailable(self, cause: str) -> ServerUnavailable:
        return ServerUnavailable(f"the gateway at {self._server}: {cause}")

    async def _serve(self, socket: ClientConnection, number: int) -> None:
        async def send(frame: bytes) -> None:
            starts = range(0, len(frame), FRAGMENT_BYTES)
            pieces = [frame[start : start + FRAGMENT_BYTES] for start in starts]
            with suppress(ConnectionClosed):  # The reader reports it.
                await socket.send(pieces if pieces[1:] else frame)

        for end in self._ends:
            await send(wire.encode(end.opening(self._process, number)))
        jobs = self._read(socket, send), *(end.run(send) for end in self._ends)
        serving = asyncio.create_task(run_together(*jobs))
        try:
            await asyncio.shield(serving)
        except asyncio.CancelledError:
            await asyncio.gather(*(end.flush(FLUSH_SECONDS) for end in self._ends))
            with suppress(TimeoutError, BridgeError):
                async with asyncio.timeout(GOODBYE_SECONDS):
                    for channel in range(len(self._ends)):
                        await send(wire.encode(link.Bye(channel=channel)))
                    await serving
            raise
        finally:
            await stop(serving)
            await socket.close()

    async def _read(self, socket: ClientConnection, send: Send) -> None:
        """Returns once the gateway has stopped every channel."""
        running = set(range(len(self._ends)))
        while running:
            try:
                frame = link.FromGateway.model_validate_json(await socket.recv()).root
                end = self._ends[frame.channel]
            except ConnectionClosed as closed:
                reason = closed.rcvd.reason if closed.rcvd else ""
                raise self._unavailable(reason or "the link was cut") from None
            except (ValidationError, IndexError):
                raise self._unavailable("it sent a frame that cannot be read") from None
            if not isinstance(frame, link.Status):
                end.heard(frame, send)
            elif frame.state == "refused":
                raise BridgeError(frame.problem)
            elif frame.state == "stopped":
                running.discard(frame.channel)
            else:
                end.name = frame.name
                end.enter(State(frame.state), frame.problem)
                if end.state is State.CONNECTED:
                    self._backoff.reset()
