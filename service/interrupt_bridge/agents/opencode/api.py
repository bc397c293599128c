"""OpenCode's HTTP API, with every failure as a `RuntimeFailure`."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from ssl import SSLError
from typing import Any
from urllib.parse import quote

import httpx

from interrupt_bridge.agents.kit.json_limits import is_too_large
from interrupt_bridge.agents.opencode.event_stream import data_lines
from interrupt_bridge.agents.runtime import Closed, NotSent, Rejected, RuntimeFailure
from interrupt_bridge.errors import SettingError
from interrupt_bridge.machine import LOOPBACK_HOSTS, host_name

# The first request for a directory loads that project.
TIMEOUT_SECONDS = 20
MAX_REPLY_BYTES = 64 * 1024 * 1024
"""Stored messages hold their attachments, so a reply may be larger than an event."""


class TooLarge(Rejected):
    """The reply was not read."""


class WrongPassword(RuntimeFailure):
    pass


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
        self.address = f"{host_name() if local else base.host}:{base.port}{base.path}"
        self._heartbeat_timeout = heartbeat_timeout
        self._http = httpx.AsyncClient(
            base_url=base,
            auth=(user, password) if password else None,
            timeout=TIMEOUT_SECONDS,
            # A compressed reply could grow past the limit in one step.
            headers={"accept-encoding": "identity"},
            # A proxy from the environment would see the password.
            trust_env=False,
            verify=httpx.create_ssl_context(),
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def get(self, *path: str, **query: Any) -> Any:
        """The parsed reply, or None if there is no such thing."""
        return await self._request("GET", path, None, query)

    async def post(self, *path: str, body: object = None, **query: Any) -> Any:
        """The parsed reply, True for an empty one, or None if there is no such thing."""
        return await self._request("POST", path, body, query)

    @asynccontextmanager
    async def events(self) -> AsyncIterator[AsyncIterator[str]]:
        timeout = httpx.Timeout(TIMEOUT_SECONDS, read=self._heartbeat_timeout)
        with self._failures():
            async with self._http.stream("GET", "/global/event", timeout=timeout) as response:
                self._check(response)
                yield self._data(response)

    async def _data(self, response: httpx.Response) -> AsyncIterator[str]:
        with self._failures():
            async for data in data_lines(response.aiter_raw()):
                yield data

    async def _request(
        self, method: str, path: tuple[str, ...], body: object, query: dict[str, Any]
    ) -> Any:
        # An id stays one segment, whatever it holds.
        url = "".join("/" + quote(segment, safe="").replace(".", "%2E") for segment in path)
        params = {name: value for name, value in query.items() if value is not None}
        try:
            # httpx's own timeout starts again with each byte.
            async with asyncio.timeout(2 * TIMEOUT_SECONDS):
                response, content = await self._exchange(method, url, body, params)
        except TimeoutError:
            raise RuntimeFailure(f"{self._where} did not finish its answer to {url}") from None
        if response.status_code == 404:
            return None
        self._check(response)
        if is_too_large(content, MAX_REPLY_BYTES):
            raise TooLarge(f"{self._where} answered {url} with over 64 MiB or a million values")
        try:
            return json.loads(content) if content else True
        except (ValueError, RecursionError):
            raise RuntimeFailure(f"{self._where} did not answer {url} with JSON") from None

    async def _exchange(
        self, method: str, url: str, body: object, query: dict[str, Any]
    ) -> tuple[httpx.Response, bytes]:
        """It stops reading just past the limit."""
        content = bytearray()
        with self._failures():
            async with self._http.stream(method, url, json=body, params=query) as response:
                async for chunk in response.aiter_raw():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        break
        return response, bytes(content)

    def _check(self, response: httpx.Response) -> None:
        if response.status_code == 401:
            raise WrongPassword(f"{self._where} refuses the password in OPENCODE_SERVER_PASSWORD")
        if not response.is_success:
            path, status = response.request.url.path, response.status_code
            raise Rejected(f"{self._where} answered {path} with HTTP {status}", status)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (httpx.HTTPError, SSLError) as error:
            unsent = isinstance(
                error, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout
            )
            failure = NotSent if unsent else RuntimeFailure
            # On another machine, the cause may as well be the network.
            if isinstance(error, httpx.ConnectError) and error.request.url.host in LOOPBACK_HOSTS:
                failure = Closed
            raise failure(f"{self._where}: {str(error) or type(error).__name__}") from None
