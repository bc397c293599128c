"""The gateway's end of a machine's link. The guard has checked the token, and goes on doing so."""

import asyncio
import logging
from collections import defaultdict
from contextlib import suppress
from time import monotonic

from prometheus_client import CollectorRegistry, Gauge
from pydantic import BaseModel, ValidationError
from starlette.responses import PlainTextResponse
from starlette.websockets import WebSocket, WebSocketDisconnect

from interrupt_bridge.agents.kit.json_limits import is_too_large
from interrupt_bridge.client.grants import Token
from interrupt_bridge.errors import first_problem
from interrupt_bridge.gateway.access import client_of
from interrupt_bridge.jobs import stop_surely
from interrupt_bridge.link import wire
from interrupt_bridge.link.allowance import (
    MAX_NAME_LENGTH,
    MOST_LINKS,
    MOST_NAMES,
    MOST_QUEUED_BYTES,
    Allowance,
)
from interrupt_bridge.link.linked_connector import LinkedConnector
from interrupt_bridge.link.remote import with_abilities
from interrupt_bridge.store.stream import Store
from interrupt_contracts import link

log = logging.getLogger(__name__)

LAST_EVENTS_SECONDS = 0.5
"""How long a link that has ended gets to store what it has received."""
TIDY_SECONDS = 60
POLICY_VIOLATION = 1008

Frame = link.Open | link.Events | link.State | link.Reply | link.Bye


class BadFrame(Exception):
    """It ends the link."""


def decode(data: bytes) -> Frame:
    if is_too_large(data, link.MAX_FRAME_BYTES):
        raise BadFrame("a frame is larger than 20 MiB or a million values")
    try:
        return link.FromMachine.model_validate_json(data).root
    except ValidationError as error:
        raise BadFrame(f"a frame cannot be read: {first_problem(error)}") from None


class Links:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._allowances: defaultdict[tuple[str, str | None], Allowance] = defaultdict(Allowance)
        self._tidied = monotonic()
        self._open = Gauge("bridge_gateway_links", "Machines' links", registry=registry)

    async def serve(self, socket: WebSocket) -> None:
        scope = client_of(socket).scope
        stream, token = next(iter(scope.tokens.items()))
        if monotonic() > self._tidied + TIDY_SECONDS:
            self._tidied = monotonic()
            for key in [key for key, each in self._allowances.items() if each.is_as_new]:
                del self._allowances[key]
        allowance = self._allowances[stream, token.name]
        if link.PROTOCOL not in socket.scope["subprotocols"]:
            text = f"This gateway speaks {link.PROTOCOL}: give both sides the same release"
            await socket.send_denial_response(PlainTextResponse(text, 400))
            return
        if allowance.links >= MOST_LINKS:
            text = f"A token has at most {MOST_LINKS} links open"
            await socket.send_denial_response(PlainTextResponse(text, 429))
            return
        allowance.links += 1
        try:
            with self._open.track_inprogress():
                await socket.accept(link.PROTOCOL)
                await _Link(socket, scope.stores[stream], token, allowance).run()
        finally:
            allowance.links -= 1


class _Link:
    def __init__(self, socket: WebSocket, store: Store, token: Token, allowance: Allowance) -> None:
        self._socket = socket
        self._store = store
        self._token = token
        self._allowance = allowance
        self._channels: dict[int, tuple[LinkedConnector, asyncio.Task[None]]] = {}

    async def run(self) -> None:
        try:
            while (message := await self._socket.receive())["type"] == "websocket.receive":
                data = message.get("bytes") or (message.get("text") or "").encode()
                await self._allowance.pay_for(data)
                await self._heard(decode(data))
            channels = self._channels.values()
            await asyncio.gather(*(each.flush(LAST_EVENTS_SECONDS) for each, _ in channels))
        except BadFrame as error:
            log.warning("a link was closed", extra={"token": self._token.name, "cause": str(error)})
            with suppress(WebSocketDisconnect, RuntimeError):
                reason = str(error).encode()[:120].decode(errors="ignore")
                await self._socket.close(POLICY_VIOLATION, reason)
        finally:
            await stop_surely(*(task for _, task in self._channels.values()))

    async def _heard(self, frame: Frame) -> None:
        if isinstance(frame, link.Open) == (frame.channel in self._channels):
            raise BadFrame("a channel begins with `open`, and has only one")
        if isinstance(frame, link.Open):
            await self._open(frame)
            return
        connector, task = self._channels[frame.channel]
        if isinstance(frame, link.Bye):
            await connector.flush(LAST_EVENTS_SECONDS)
            connector.runtime_outlives_it = False
            await stop_surely(task)
            await self._send(connector.status("stopped"))
            return
        connector.remote.heard(frame)
        if self._allowance.queued_bytes > MOST_QUEUED_BYTES:
            raise BadFrame("too many of this token's events are waiting for Redis")

    async def _open(self, opened: link.Open) -> None:
        if problem := self._objection_to(opened.name) or self._objection_to(opened.last_name):
            refusal = link.Status(
                channel=opened.channel, name=opened.name, state="refused", problem=problem
            )
            await self._send(refusal)
            return
        remote = with_abilities(frozenset(opened.abilities))(opened, self._send, self._allowance)
        connector = LinkedConnector(remote, opened, self._token.name or "", self._store)
        self._channels[opened.channel] = connector, asyncio.create_task(connector.serve(self._send))

    def _objection_to(self, name: str) -> str | None:
        if not self._token.covers(name):
            return (
                f"this token may not be the runtime {name!r}, but only"
                f" {', '.join(self._token.runtimes)}: choose such a name with --runtime"
            )
        if len(name) > MAX_NAME_LENGTH:
            return f"a linked runtime's name has at most {MAX_NAME_LENGTH} characters"
        if not self._allowance.may_take(name):
            return f"a token takes at most {MOST_NAMES} runtime names in a day"
        return None

    async def _send(self, frame: BaseModel) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):  # The reader finds out too.
            await self._socket.send_bytes(wire.encode(frame))
