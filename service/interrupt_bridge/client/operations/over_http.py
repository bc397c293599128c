"""`Operations` through a gateway's API."""

import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Self, TypeVar

import httpx
import msgspec
from pydantic import BaseModel, ValidationError

from interrupt_bridge import errors
from interrupt_bridge.client.history import Resolved
from interrupt_bridge.client.operations import Records, Updates
from interrupt_bridge.errors import (
    BridgeError,
    RedisUnavailable,
    ReplyLost,
    ServerUnavailable,
    SettingError,
)
from interrupt_bridge.jobs import Backoff
from interrupt_contracts import api
from interrupt_contracts.asks import Ask, AskDecision, WhichAsk
from interrupt_contracts.sessions import SessionPage
from interrupt_contracts.updates import LogEntry

log = logging.getLogger(__name__)

Reply = TypeVar("Reply", bound=BaseModel)

TIMEOUT = httpx.Timeout(45, connect=10)
"""The gateway takes 15 s at most for a call, and is never silent for longer in a list."""
NEVER_SENT = httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.PoolTimeout
KINDS: dict[str, type[BridgeError]] = {
    name: kind
    for name, kind in vars(errors).items()
    if isinstance(kind, type) and issubclass(kind, BridgeError) and kind is not errors.LogGap
} | {"TooLarge": SettingError, "TooMany": ServerUnavailable}


class OverHttp:
    def __init__(self, server: str, token: str, stream: str | None = None) -> None:
        """`stream` is for the requests that name none."""
        self._server = server
        self._stream = stream
        is_secure = server.startswith("https:")
        try:
            self._http = httpx.AsyncClient(
                base_url=server + api.PREFIX,
                headers={"Authorization": f"Bearer {token}"},
                timeout=TIMEOUT,
                follow_redirects=False,  # The token is for this address alone.
                # Plain HTTP is for loopback, and a proxy would read the token.
                trust_env=is_secure,
                verify=is_secure,  # Loading certificates is slow, and plain HTTP has none to check.
                # An answer on a connection that the server is just closing would be unconfirmed.
                limits=httpx.Limits(keepalive_expiry=1),
            )
        except (httpx.InvalidURL, ImportError, OSError, ValueError) as error:
            # The message may quote a proxy's password.
            raise SettingError(
                f"check --server, HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE: {type(error).__name__}"
            ) from None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    async def me(self) -> api.Me:
        return await self._call("GET", "me", api.Where(), api.Me)

    async def doubts(self, where: api.Where) -> api.Doubts:
        return await self._call("GET", "doubts", where, api.Doubts)

    async def pending(self, where: api.Where) -> AsyncGenerator[api.Waiting, None]:
        async with aclosing(self._lines("pending", where)) as batches:
            async for lines in batches:
                for line in lines:
                    yield self._parse(api.Waiting, line)

    async def prompt(self, which: api.WhichPrompt) -> api.Waiting:
        return await self._call("GET", "prompt", which, api.Waiting)

    async def answer(self, answer: api.Answer) -> api.Answered:
        try:
            return await self._call("POST", "answer", answer, api.Answered)
        except ReplyLost as error:
            raise errors.AnswerUnconfirmed(
                f"the answer to {answer.request_id!r} is not confirmed, and may still take effect:"
                f" {error}"
            ) from None

    async def completeness(self, where: api.Where) -> api.Completeness:
        return await self._call("GET", "completeness", where, api.Completeness)

    async def records(self, which: api.WhichRecords) -> Records:
        decode = msgspec.json.Decoder(Resolved).decode
        async with aclosing(self._lines("history.jsonl", which)) as batches:
            async for lines in batches:
                records = []
                for line in lines:
                    try:
                        records.append(decode(line))
                    except msgspec.DecodeError:
                        yield self._parse(api.Unreadable, line)
                if records:
                    yield records

    async def send(self, message: api.Message) -> api.Sent:
        try:
            return await self._call("POST", "send", message, api.Sent)
        except ReplyLost as error:
            raise ReplyLost(f"the message may have been sent: {error}") from None

    async def sessions(self, which: api.WhichSessions) -> SessionPage:
        return await self._call("GET", "sessions", which, SessionPage)

    async def away(self, away: api.Away) -> api.AwaySet:
        return await self._call("POST", "away", away, api.AwaySet)

    async def updates(self, task: api.TaskAfter) -> Updates:
        backoff, connected = Backoff(), True
        while True:
            try:
                async with aclosing(self._lines("updates", task)) as batches:
                    async for lines in batches:
                        backoff.reset()
                        connected = True
                        for entry in (self._parse(LogEntry, line) for line in lines):
                            if update := entry.status_update or entry.artifact_update:
                                task = task.model_copy(update={"after": update.offset})
                                yield update
                return
            except RedisUnavailable as error:
                if connected:
                    log.warning("reconnecting: %s", error)
                connected = False
                await backoff.wait()

    async def cancel(self, task: api.WhichTask) -> api.Done:
        return await self._call("POST", "cancel", task, api.Done)

    async def dismiss(self, which: api.WhichRuntime) -> api.Done:
        return await self._call("POST", "dismiss", which, api.Done)

    async def ask(self, ask: Ask) -> AskDecision:
        return await self._call("POST", "asks", ask, AskDecision)

    async def withdraw(self, which: WhichAsk) -> AskDecision:
        return await self._call("DELETE", f"asks/{which.id}", which, AskDecision)

    async def _call(self, verb: str, name: str, request: BaseModel, reply: type[Reply]) -> Reply:
        async with self._open(verb, name, request) as response:
            return self._parse(reply, await response.aread())

    async def _lines(self, name: str, request: BaseModel) -> AsyncGenerator[list[bytes], None]:
        """A list's items, as many at a time as have arrived. It raises unless the list is whole."""
        async with self._open("GET", name, request) as response:
            if not response.headers.get("content-type", "").startswith("application/jsonl"):
                raise self._not_a_gateway()
            unfinished = b""
            # Not `aiter_lines`, which also breaks at characters that JSON may hold, such as U+2028.
            async for piece in response.aiter_bytes():
                *lines, unfinished = (unfinished + piece).split(b"\n")
                lines = list(filter(None, lines))
                if not (lines and lines[-1].startswith((b'{"end":', b'{"error":'))):
                    yield lines
                    continue
                yield lines[:-1]
                if lines[-1].startswith(b'{"error":'):
                    raise self._raised(self._parse(api.Error, lines[-1]))
                return
        raise ReplyLost(self._about("its reply broke off"))

    @asynccontextmanager
    async def _open(
        self, verb: str, name: str, request: BaseModel
    ) -> AsyncIterator[httpx.Response]:
        fields = {"stream": self._stream} if self._stream else {}
        fields |= request.model_dump(mode="json", exclude_none=True)
        query, body = (None, fields) if verb == "POST" else (fields, None)
        try:
            async with self._http.stream(verb, name, params=query, json=body) as response:
                if response.status_code != 200:
                    raise self._refusal(response.status_code, await response.aread())
                yield response
        except httpx.InvalidURL as error:
            raise SettingError(str(error)) from None
        except (httpx.HTTPError, OSError) as error:
            kind = ServerUnavailable if isinstance(error, NEVER_SENT) else ReplyLost
            raise kind(self._about(str(error) or type(error).__name__)) from None

    def _refusal(self, status: int, body: bytes) -> BridgeError:
        try:
            return self._raised(api.Error.model_validate_json(body))
        except ValidationError:
            if 300 <= status < 400:
                why = "a redirect is not followed, so give --server the final address"
            elif 400 <= status < 500 and status not in (408, 429, 499):
                why = "check --server, a proxy's rules, and that the gateway is of this release"
            else:  # A proxy's error page says nothing of what the gateway did.
                return ReplyLost(self._about(f"HTTP {status}"))
            return BridgeError(self._about(f"HTTP {status}: {why}"))

    def _raised(self, error: api.Error) -> BridgeError:
        if error.error == "SignedOut":
            return BridgeError(f"{self._server} refuses the token: it is wrong, revoked or expired")
        if error.error == "Forbidden":
            return BridgeError(self._about(error.text))
        if error.error in KINDS:
            return KINDS[error.error](error.text)
        return ReplyLost(self._about(error.text))

    def _parse(self, model: type[Reply], data: bytes) -> Reply:
        try:
            return model.model_validate_json(data)
        except ValidationError:
            raise self._not_a_gateway() from None

    def _not_a_gateway(self) -> ReplyLost:
        return ReplyLost(self._about("its reply is cut short, or is not a gateway's"))

    def _about(self, cause: str) -> str:
        return f"the gateway at {self._server}: {cause}"
