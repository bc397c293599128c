"""Holds each request to `access`, and to a limit on its size, before any route sees it."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from time import monotonic

from a2a.utils.constants import A2A_JSON_MEDIA_TYPE
from prometheus_client import CollectorRegistry, Counter
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from interrupt_bridge.client.grants import Grant, Keyring
from interrupt_bridge.client.tasks import TaskClient
from interrupt_bridge.errors import RedisUnavailable
from interrupt_bridge.gateway import access
from interrupt_bridge.timing import REQUEST_SECONDS

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 1024 * 1024
RECHECK_SECONDS = 1.5
"""How often an open request's token is looked up again, and how long Redis gets for that."""
LOG_SECONDS = 10
REST_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    408: "DEADLINE_EXCEEDED",
    413: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


@dataclass(frozen=True)
class Credential:
    secret: str
    is_cookie: bool


class Refusal(Exception):
    def __init__(self, status: int, text: str) -> None:
        self.status = status
        self._text = text

    def response(self, request: Request) -> Response:
        status = self.status
        # Without `close`, the server would go on to read a body that has been refused.
        headers = ({"WWW-Authenticate": "Bearer"} if status == 401 else {}) | {
            "Connection": "close"
        }
        if not access.rest_method(request.method, request.scope["path"]):
            return PlainTextResponse(self._text, status, headers)
        error = {"code": status, "status": REST_STATUSES[status], "message": self._text}
        return JSONResponse({"error": error}, status, headers, A2A_JSON_MEDIA_TYPE)


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        client: TaskClient,
        keyring: Keyring,
        registry: CollectorRegistry,
        public_url: str | None,
    ) -> None:
        self._public_url = public_url
        self._app = app
        self._client = client
        self._keyring = keyring
        self._open: dict[Credential, dict[asyncio.Timeout, Grant]] = {}
        self._refused = Counter(
            "bridge_gateway_refused", "Requests refused", ["status"], registry=registry
        )
        self._logged = -float("inf")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            credential = self._credential(request)
            grant, body = await self._admit(request, credential)
        except Refusal as refusal:
            self._note(request, refusal.status)
            await refusal.response(request)(scope, receive, send)
            return
        except ClientDisconnect:
            return
        # The top cards are public, and describe all runtimes.
        scope["bridge.client"] = self._client.acting_for(grant) if grant else self._client
        unread, started = [{"type": "http.request", "body": body}], False

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def sending(message: Message) -> None:
            nonlocal started
            started = True
            if message.get("status") == 401:  # A sign-in with a wrong token.
                self._note(request, 401)
            await send(message)

        limit = asyncio.timeout(None)
        try:
            async with limit:
                with self._watching(credential, grant, limit):
                    await self._app(scope, replay, sending)
        except TimeoutError:
            if not limit.expired():
                raise
            if started:
                await send({"type": "http.response.body", "body": b""})
            else:
                # Not 401, which would say that nothing was done.
                ended = Refusal(
                    503, "The token has ended or cannot be checked. The request may have had effect"
                )
                await ended.response(request)(scope, receive, send)

    async def run(self) -> None:
        """End the open requests of a token that has been revoked. In doubt, end them too."""
        while True:
            await asyncio.sleep(RECHECK_SECONDS)
            await asyncio.gather(*map(self._recheck, list(self._open)))

    async def _recheck(self, credential: Credential) -> None:
        earlier, now = dict(self._open.get(credential, {})), None
        with suppress(RedisUnavailable, TimeoutError):
            now = await asyncio.wait_for(self._grant(credential), 2 * RECHECK_SECONDS)
        for limit, grant in earlier.items():
            if grant != now and limit in self._open.get(credential, ()) and not limit.expired():
                limit.reschedule(0)

    @contextmanager
    def _watching(
        self, credential: Credential | None, grant: Grant | None, limit: asyncio.Timeout
    ) -> Iterator[None]:
        if credential is None or grant is None:
            yield
            return
        self._open.setdefault(credential, {})[limit] = grant
        try:
            yield
        finally:
            del self._open[credential][limit]
            if not self._open[credential]:
                del self._open[credential]

    def _credential(self, request: Request) -> Credential | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return Credential(token.strip(), is_cookie=False)
        if access.takes_cookie(request.scope["path"]) and access.COOKIE in request.cookies:
            return Credential(request.cookies[access.COOKIE], is_cookie=True)
        return None

    async def _grant(self, credential: Credential) -> Grant | None:
        look_up = self._keyring.of_cookie if credential.is_cookie else self._keyring.of_token
        return await look_up(credential.secret)

    async def _admit(
        self, request: Request, credential: Credential | None
    ) -> tuple[Grant | None, bytes]:
        path = request.scope["path"]
        try:
            grant = await self._grant(credential) if credential else None
        except RedisUnavailable:
            if access.of_path(path) != "nothing":
                raise Refusal(503, "Redis is unavailable, so the token cannot be checked") from None
            grant = None
        if grant is None and access.of_path(path) != "nothing":
            raise Refusal(401, "A bearer token is required")
        if access.is_from_another_site(request, self._public_url):
            raise Refusal(403, "Only the inbox itself may post here")
        body = await _body(request)
        need = access.of_request(request.method, path, body)
        if grant and not access.permits(grant, need, self._keyring.streams):
            can = "read all runtimes" if need == "everything" else need
            raise Refusal(403, f"This needs a token that can {can}")
        return grant, body

    def _note(self, request: Request, status: int) -> None:
        self._refused.labels(status).inc()
        if (
            status == 401
            and ("authorization" in request.headers or request.method == "POST")
            and monotonic() > self._logged + LOG_SECONDS
        ):
            self._logged = monotonic()
            peer = request.client.host if request.client else None
            log.warning(
                "a wrong token was sent; see bridge_gateway_refused_total", extra={"peer": peer}
            )


async def _body(request: Request) -> bytes:
    too_large, body = Refusal(413, "The body is larger than 1 MiB"), bytearray()
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    try:
        async with asyncio.timeout(REQUEST_SECONDS):
            async for piece in request.stream():
                body += piece
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
    except TimeoutError:
        raise Refusal(408, f"The body took more than {REQUEST_SECONDS:g} s") from None
    return bytes(body)
