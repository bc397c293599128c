"""What every long-running command shares: an HTTP server with health routes."""

import asyncio
import logging
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any, Protocol

import uvicorn
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from interrupt_bridge.errors import SettingError
from interrupt_bridge.timing import REQUEST_SECONDS

log = logging.getLogger(__name__)

STALLED_MS = 30_000


class Component(Protocol):
    async def run(self) -> None:
        """Work until cancelled."""

    def problems(self) -> list[str]:
        """Why it cannot make progress. Empty when it is ready."""

    async def observe(self) -> None:
        """Bring its gauges up to date."""


def new_registry() -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    return registry


def health_routes(
    components: Sequence[Component], registry: CollectorRegistry, *, discreet: bool = False
) -> list[Route]:
    """With `discreet`, `/readyz` keeps its causes to the log, since they may name a runtime."""

    async def healthz(_: Request) -> Response:
        return JSONResponse({"alive": True})

    async def readyz(_: Request) -> Response:
        problems = [problem for component in components for problem in component.problems()]
        if discreet:
            problems = [
                each if each.startswith("gateway:") else "another part is not ready"
                for each in problems
            ]
        return JSONResponse({"ready": not problems, "problems": problems}, 503 if problems else 200)

    async def metrics(_: Request) -> Response:
        # Counters matter most when Redis is away, so the gauges may stay as they were.
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                await asyncio.gather(*(component.observe() for component in components))
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return [Route("/healthz", healthz), Route("/readyz", readyz), Route("/metrics", metrics)]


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
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALLED_MS)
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
        while not await self.on_tick(0):
            await asyncio.sleep(1)
            # Uvicorn has no limit on the time that a request's headers take.
            now = monotonic()
            waiting = {each: waiting.get(each, now) for each in self._between_requests()}
            for (connection, _), since in waiting.items():
                if now - since >= REQUEST_SECONDS:
                    connection.transport.close()

    def _between_requests(self) -> Iterator[tuple[Any, Any]]:
        """Each connection that no request is being served on, with the last one that was."""
        for connection in self.server_state.connections:
            last = getattr(connection, "cycle", None)
            if last is None or last.response_complete:
                yield connection, last


async def serve_http(app: ASGIApp, listener: socket.socket) -> None:
    config = uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", ws="none")
    with listener:
        await _Server(config).serve([listener])
