"""Holds each request to `access` and to the limits before any route sees it, and while it runs."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, nullcontext, suppress
from time import monotonic

from prometheus_client import CollectorRegistry, Counter
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from interrupt_bridge.client.grants import Grant, SignIn
from interrupt_bridge.client.history import csv_file as history_csv
from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.client.keyring import Keyring
from interrupt_bridge.errors import BridgeError, RedisUnavailable
from interrupt_bridge.gateway import access
from interrupt_bridge.gateway.api import sign_in
from interrupt_bridge.gateway.quotas import Quotas
from interrupt_bridge.gateway.refusal import Refusal
from interrupt_bridge.timing import REQUEST_SECONDS

log = logging.getLogger(__name__)

KIB = 1024
MAX_BODY_BYTES = 1024 * KIB
MAX_OPEN_BODY_BYTES = 16 * KIB
"""For the routes that need no token."""
MAX_URL_BYTES = 32 * KIB
MAX_HEADER_BYTES = 32 * KIB
RECHECK_SECONDS = 1.5
"""How often an open request's token is looked up again, and how long Redis gets for that."""
LOG_SECONDS = 10

Credential = str | SignIn
"""A bearer token, or a browser's sign-in."""


class _Reply:
    """Passes a route's reply on, and knows how far it has got."""

    def __init__(self, send: Send) -> None:
        self.status: int | None = None
        self.turn = AsyncExitStack()
        """Holds a turn to read. An event stream gives it up once its snapshot is sent."""
        self._send = send
        self._type = ""
        self._complete = False

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            await self._send(message)
            self.status = message["status"]
            self._type = Headers(raw=message["headers"]).get("content-type", "")
            return
        await self._send(message)
        self._complete = not message.get("more_body")
        # A line that begins with a colon only keeps the connection alive.
        if self._type.startswith("text/event-stream") and message.get("body", b"")[:1] != b":":
            await self.turn.aclose()

    async def break_off(self, cause: str) -> None:
        """The body gets no proper end, so the server drops the connection and the client fails."""
        if self._complete:
            return
        log.warning("a reply was broken off", extra={"cause": cause})
        if self._type.startswith("text/csv"):
            # A proxy may hide the broken connection, and a program may keep what it has got.
            last = history_csv.BROKEN.encode()
            await self._send({"type": "http.response.body", "body": last, "more_body": True})


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        client: Client,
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
        self._quotas = Quotas()
        self._logged = -float("inf")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await self._socket(WebSocket(scope, receive, send), receive, send)
            return
        request, reply = Request(scope, receive), _Reply(send)
        try:
            _check_head(scope)
            credential = self._credential(request)
            grant = await self._authenticate(request, credential)
            async with AsyncExitStack() as stack:
                if grant:
                    stack.enter_context(self._quotas.counted(grant))
                body, is_large_read = await self._admit(request, grant)
                await stack.enter_async_context(reply.turn)
                await self._serve(request, body, reply, credential, grant, is_large_read)
        except Refusal as refusal:
            self._note(request, refusal.status)
            await refusal.response(request)(scope, receive, send)
        except ClientDisconnect:
            return
        if reply.status == 401:  # A sign-in with a wrong token.
            self._note(request, 401)

    async def _socket(self, socket: WebSocket, receive: Receive, send: Send) -> None:
        """A machine's link, or a page's events. It is cut when its token ends."""
        need = access.WEBSOCKETS.get(socket.scope["path"])
        is_link = need == "connect"
        try:
            _check_head(socket.scope)
            credential = _bearer(socket) if is_link else self._credential(socket)
            grant = await self._authenticate(socket, credential)
            if need is None:
                raise Refusal(404, "There is no WebSocket here")
            if not (grant and access.permits(grant, need, self._keyring.streams)):
                raise Refusal(403, f"This needs a token that can {need}")
            scope = self._client.scope.acting_for(grant)
            socket.scope["bridge.client"] = self._client.narrowed(scope)
            counted = nullcontext() if is_link else self._quotas.counted(grant)
            with counted, suppress(TimeoutError):
                async with asyncio.timeout(None) as limit:
                    with self._watching(credential, grant, limit):
                        await self._app(socket.scope, receive, send)
        except Refusal as refusal:
            self._refused.labels(refusal.status).inc()
            await socket.send_denial_response(PlainTextResponse(refusal.text, refusal.status))

    async def _serve(
        self,
        request: Request,
        body: bytes,
        reply: _Reply,
        credential: Credential | None,
        grant: Grant | None,
        is_large_read: bool,
    ) -> None:
        # The top cards are public, and describe all runtimes.
        scope = self._client.scope
        if grant and not access.is_api(request.scope["path"]):
            scope = scope.acting_for(grant, "a2a")
        elif grant:
            scope = scope.acting_for(grant, "inbox" if isinstance(credential, SignIn) else "api")
        request.scope["bridge.client"] = self._client.narrowed(scope)
        unread = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await request.receive()

        limit = asyncio.timeout(None)
        try:
            async with limit:
                with self._watching(credential, grant, limit):
                    if grant and is_large_read:
                        await reply.turn.enter_async_context(self._quotas.turn_to_read(grant))
                    await self._app(request.scope, replay, reply.send)
        except BridgeError as error:
            if reply.status is None:
                raise
            await reply.break_off(str(error))
        except TimeoutError:
            if not limit.expired():
                raise
            cause = "The token has ended or cannot be checked"
            if reply.status is None:
                # Not 401, which would say that nothing was done.
                raise Refusal(503, f"{cause}. The request may have had effect") from None
            await reply.break_off(cause)

    async def run(self) -> None:
        """End the open requests of a token that has been revoked. In doubt, end them too."""
        while True:
            await asyncio.sleep(RECHECK_SECONDS)
            tokens = [each for each in self._open if isinstance(each, str)]
            sign_ins = [each for each in self._open if isinstance(each, SignIn)]
            await asyncio.gather(self._recheck(tokens), self._recheck(sign_ins))

    async def _recheck(self, credentials: Sequence[Credential]) -> None:
        earlier = [dict(self._open.get(credential, {})) for credential in credentials]
        grants: list[Grant | None] = [None] * len(credentials)
        with suppress(RedisUnavailable, TimeoutError):
            grants = await asyncio.wait_for(self._grants(credentials), 2 * RECHECK_SECONDS)
        for credential, limits, now in zip(credentials, earlier, grants, strict=True):
            for limit, grant in limits.items():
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

    def _credential(self, request: HTTPConnection) -> Credential | None:
        if token := _bearer(request):
            return token
        return sign_in.of_request(request) if access.is_api(request.scope["path"]) else None

    async def _grants(self, credentials: Sequence[Credential]) -> list[Grant | None]:
        """For sign-ins alone, or tokens alone."""
        if sign_ins := [each for each in credentials if isinstance(each, SignIn)]:
            return await self._keyring.of_sign_ins(sign_ins)
        return await self._keyring.of_tokens(list(map(str, credentials)))

    async def _authenticate(
        self, request: HTTPConnection, credential: Credential | None
    ) -> Grant | None:
        is_open = access.of_path(request.scope["path"]) == "nothing"
        try:
            grant = (await self._grants([credential]))[0] if credential else None
        except RedisUnavailable:
            if not is_open:
                text = "Redis is unavailable, so the token cannot be checked"
                raise Refusal(503, text, "RedisUnavailable") from None
            grant = None
        if grant is None and not is_open:
            raise Refusal(401, "A bearer token is required")
        return grant

    async def _admit(self, request: Request, grant: Grant | None) -> tuple[bytes, bool]:
        """The body, and whether the request is one of the large reads."""
        path = request.scope["path"]
        # A browser adds a cookie by itself, but never a bearer token.
        if not _bearer(request) and access.is_from_another_site(request, self._public_url):
            raise Refusal(403, "Only the inbox itself may post here without a bearer token")
        is_open = access.of_path(path) == "nothing"
        body = await _body(request, MAX_OPEN_BODY_BYTES if is_open else MAX_BODY_BYTES)
        method = access.method_of(request.method, path, body)
        need = access.of_request(request.method, path, method)
        if grant and not access.permits(grant, need, self._keyring.streams):
            can = "read all runtimes" if need == "everything" else need
            raise Refusal(403, f"This needs a token that can {can}")
        return body, access.is_large_read(request.method, path, method)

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


def _bearer(request: HTTPConnection) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _check_head(scope: Scope) -> None:
    if len(scope["raw_path"]) + len(scope["query_string"]) > MAX_URL_BYTES:
        raise Refusal(414, f"The URL is longer than {MAX_URL_BYTES // KIB} KiB")
    if sum(len(name) + len(value) for name, value in scope["headers"]) > MAX_HEADER_BYTES:
        raise Refusal(431, f"The headers are larger than {MAX_HEADER_BYTES // KIB} KiB")


async def _body(request: Request, most: int) -> bytes:
    size = "1 MiB" if most == MAX_BODY_BYTES else f"{most // KIB} KiB"
    too_large, body = Refusal(413, f"The body is larger than {size}"), bytearray()
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    try:
        async with asyncio.timeout(REQUEST_SECONDS):
            async for piece in request.stream():
                body += piece
                if len(body) > most:
                    raise too_large
    except TimeoutError:
        raise Refusal(408, f"The body took more than {REQUEST_SECONDS:g} s") from None
    return bytes(body)
