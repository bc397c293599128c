"""The HTTP server of every long-running command, which drops stalled and silent peers."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from interrupt_bridge.errors import SettingError
from interrupt_bridge.timing import LEASE_SECONDS, REQUEST_SECONDS
from interrupt_contracts import link

log = logging.getLogger(__name__)
STALLED_SECONDS = 30


def listen(host: str, port: int, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0]
        raise SettingError(
            f"cannot listen on {host}:{port} (--http-host, {flag}): {cause}"
        ) from None
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        # Drops a peer that takes no data for this long. Closing would wait for it to read.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALLED_SECONDS * 1000)
    log.info("listening", extra={"host": host, "port": listener.getsockname()[1]})
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `until_signalled` has them.

    async def main_loop(self) -> None:
        # Uvicorn's own loop wakes ten times a second, which is most of an idle worker's work.
        waiting: dict[tuple[Any, Any], float] = {}
        unsent: dict[tuple[Any, int], float] = {}
        while not await self.on_tick(0):
            await asyncio.sleep(1)
            unsent = self._drop_stalled(unsent)
            # Uvicorn has no limit on the time that a request's headers take.
            now = monotonic()
            waiting = {each: waiting.get(each, now) for each in self._between_requests()}
            for (connection, _), since in waiting.items():
                if now - since >= REQUEST_SECONDS:
                    connection.transport.close()

    def _drop_stalled(self, earlier: dict[tuple[Any, int], float]) -> dict[tuple[Any, int], float]:
        """macOS has no TCP_USER_TIMEOUT. Returns since when each has had so many bytes unsent."""
        now, unsent = monotonic(), {}
        for connection in list(self.server_state.connections):
            if size := connection.transport.get_write_buffer_size():
                unsent[connection, size] = since = earlier.get((connection, size), now)
                if now - since >= STALLED_SECONDS:
                    connection.transport.abort()
        return unsent

    def _between_requests(self) -> Iterator[tuple[Any, Any]]:
        """Each connection that no request is being served on, with the last one that was."""
        for connection in self.server_state.connections:
            if hasattr(connection, "cycle"):  # A WebSocket has none.
                last = connection.cycle
                if last is None or last.response_complete:
                    yield connection, last


async def serve_http(app: ASGIApp, listener: socket.socket, *, links: bool = False) -> None:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="websockets-sansio" if links else "none",
        ws_max_size=link.MAX_FRAME_BYTES,
        ws_ping_interval=LEASE_SECONDS,
        ws_ping_timeout=2 * LEASE_SECONDS,
        ws_per_message_deflate=False,
    )
    with listener:
        await _Server(config).serve([listener])
