"""OpenCode's HTTP API, with every failure as a `RuntimeFailure`."""

import json
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any
from urllib.parse import quote

import httpx
from httpx_sse import EventSource, aconnect_sse

from interrupt_bridge.errors import SettingError
from interrupt_bridge.runtimes.base import NotSent, Rejected, RuntimeFailure

# The first request for a directory loads that project.
TIMEOUT_SECONDS = 20


class Api:
    def __init__(self, url: str, heartbeat_timeout: float) -> None:
        try:
            base = httpx.URL(url)
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host or "@" in url:
            raise SettingError(
                "OpenCode's URL must look like http://127.0.0.1:4096, with its password in"
                " OPENCODE_SERVER_PASSWORD"
            )
        user = os.environ.get("OPENCODE_SERVER_USERNAME") or "opencode"
        password = os.environ.get("OPENCODE_SERVER_PASSWORD")
        self._where = f"OpenCode at {base.netloc.decode()}"
        # Each machine has a loopback of its own.
        local = base.host in ("localhost", "::1") or base.host.startswith("127.")
        self.address = f"{socket.gethostname() if local else base.host}:{base.port}{base.path}"
        self._heartbeat_timeout = heartbeat_timeout
        self._http = httpx.AsyncClient(
            base_url=base,
            auth=(user, password) if password else None,
            timeout=TIMEOUT_SECONDS,
            # A proxy from the environment would see the password.
            trust_env=False,
            verify=httpx.create_ssl_context(),
        )

    async def close(self) -> None:
        await self._http.aclose()

    async def get(self, *path: str, **query: Any) -> Any:
        """The parsed reply, or None if there is no such thing."""
        return await self._request("GET", path, None, query)

    async def post(self, *path: str, body: object = None, **query: Any) -> Any:
        """The parsed reply, True for an empty one, or None if there is no such thing."""
        return await self._request("POST", path, body, query)

    async def patch(self, *path: str, body: object) -> None:
        await self._request("PATCH", path, body, {})

    @asynccontextmanager
    async def events(self) -> AsyncIterator[AsyncIterator[str]]:
        timeout = httpx.Timeout(TIMEOUT_SECONDS, read=self._heartbeat_timeout)
        with self._failures():
            async with aconnect_sse(self._http, "GET", "/global/event", timeout=timeout) as source:
                self._check(source.response)
                yield self._data(source)

    async def _data(self, source: EventSource) -> AsyncIterator[str]:
        with self._failures():
            async for event in source.aiter_sse():
                if event.data:
                    yield event.data

    async def _request(
        self, method: str, path: tuple[str, ...], body: object, query: dict[str, Any]
    ) -> Any:
        # An id stays one segment, whatever it holds.
        url = "".join("/" + quote(segment, safe="").replace(".", "%2E") for segment in path)
        given = {name: value for name, value in query.items() if value is not None}
        with self._failures():
            response = await self._http.request(method, url, json=body, params=given)
        if response.status_code == 404:
            return None
        self._check(response)
        try:
            return json.loads(response.content) if response.content else True
        except (ValueError, RecursionError):
            raise RuntimeFailure(f"{self._where} did not answer {url} with JSON") from None

    def _check(self, response: httpx.Response) -> None:
        if response.status_code == 401:
            raise RuntimeFailure(f"{self._where} refuses the password in OPENCODE_SERVER_PASSWORD")
        if not response.is_success:
            path, status = response.request.url.path, response.status_code
            raise Rejected(f"{self._where} answered {path} with HTTP {status}", status)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPError as error:
            unsent = isinstance(
                error, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout
            )
            failure = NotSent if unsent else RuntimeFailure
            raise failure(f"{self._where}: {str(error) or type(error).__name__}") from None
