"""Checks each request's token and size, before any route sees it.

Whoever can answer a prompt can run commands on the agent's host, so a route is closed unless it is
listed as public.
"""

from collections.abc import Collection
from hashlib import sha256
from hmac import compare_digest

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 1024 * 1024
TOO_LARGE = "The body is larger than 1 MiB"
# Without this, the server would go on to read a body that has been refused.
HANG_UP = {"Connection": "close"}


class Guard:
    def __init__(self, app: ASGIApp, token: str, public: Collection[str]) -> None:
        self._app = app
        self._digest = sha256(token.encode()).digest()
        self._public = public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, received = Headers(scope=scope), 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY_BYTES:
                raise HTTPException(413, TOO_LARGE, HANG_UP)
            return message

        app = self._app
        if scope["path"] not in self._public and not self._authorized(headers):
            challenge = {"WWW-Authenticate": "Bearer"}
            app = PlainTextResponse("A bearer token is required", 401, challenge | HANG_UP)
        elif int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            app = PlainTextResponse(TOO_LARGE, 413, HANG_UP)
        await app(scope, limited, send)

    def _authorized(self, headers: Headers) -> bool:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        # Digests have one length, so the time that this takes reveals nothing about the token.
        same = compare_digest(sha256(token.strip().encode("latin-1")).digest(), self._digest)
        return same and scheme.lower() == "bearer"
