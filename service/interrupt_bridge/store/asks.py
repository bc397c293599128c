"""Durable asks: prompts that no process holds, so that they outlive whoever asked.

An ask is one task with one request. Its record is in the hash `messages`, and is forgotten in the
same step as its task. An answer is written into that record, in the step that claims the request.
"""

from dataclasses import dataclass
from typing import Literal

import msgspec
from msgspec import Struct

from interrupt_bridge.events import builders as build
from interrupt_bridge.events.builders import NewEvent
from interrupt_bridge.lifecycle import claims
from interrupt_bridge.lifecycle.claims import Claim, Said, Step
from interrupt_bridge.lifecycle.records import Request, ask_key
from interrupt_bridge.lifecycle.states import Reason
from interrupt_bridge.store.claims import HELPERS
from interrupt_bridge.store.flat_lists import as_arguments
from interrupt_bridge.store.scripts import Script, StreamKeys, lua
from interrupt_contracts.events import DURABLE_ASK

MOST_OPEN = 100
MOST_A_MINUTE = 60
MOST_BYTES_A_DAY = 32 * 1024 * 1024
"""Asks stay in the history, where they could push out other records."""
RECORD_BYTES = 2000
"""What the history spends on a prompt, besides its content."""
MOST_NAMES_A_DAY = 200
"""A prompt is looked for under each runtime's name."""

_OPEN, _READ, _CLOSE = (
    Script(f"asks/{name}", helpers=HELPERS + lua("asks/helpers"))
    for name in ("open", "read", "close")
)

Opened = Literal["opened", "known", "connector", "open", "rate", "bytes", "names"]


class StoredAsk(Struct, omit_defaults=True):
    task_id: str
    session_id: str
    runtime: str
    request_id: str
    """Random, so that an answer to an earlier ask with the same id cannot reach this one."""
    request: str
    """The request's key, for the scripts."""
    claim: str
    """The field of the request's claim."""
    digest: str
    """Of its content."""
    asked_by: str | None = None
    """The token's name."""
    # The scripts add the rest.
    entry: str = ""
    """The id of the stream entry that asks."""
    deadline: int | None = None
    """Its own, in Unix milliseconds by Redis's clock."""
    said: str | None = None
    """A `Said`, as JSON."""


@dataclass(frozen=True)
class Standing:
    """How an ask stood at one instant."""

    ask: StoredAsk
    request: Request | None
    """None until the worker has read the ask."""
    claim: Claim
    said: Said | None
    deadline: int | None
    """Rounded up to a second, as `expires_at` is."""
    now: int


class Asks(StreamKeys):
    async def open(
        self, ask: StoredAsk, event: NewEvent, expires_in: float | None, caller: str
    ) -> Opened:
        """The limits count the asks of each `caller`."""
        reply = await self.run(
            _OPEN,
            *as_arguments([event.fields(ask.runtime, DURABLE_ASK)]),
            recent=self.keys.asks_of(caller),
            today=self.keys.asks_of(f"{caller}:today"),
            size=len(event.json) + RECORD_BYTES,
            ask_field=ask_key(ask.task_id),
            record=msgspec.json.encode(ask),
            expires_ms="" if expires_in is None else int(expires_in * 1000),
            most_open=MOST_OPEN,
            most_a_minute=MOST_A_MINUTE,
            most_bytes=MOST_BYTES_A_DAY,
            most_names=MOST_NAMES_A_DAY,
        )
        result: Opened = reply.decode()
        return result

    async def of_task(self, task_id: str) -> StoredAsk | None:
        stored = await self.connection.call("HGET", self.keys.messages, ask_key(task_id))
        return msgspec.json.decode(stored, type=StoredAsk) if stored else None

    async def read(self, task_id: str) -> Standing | None:
        if not (reply := await self.run(_READ, ask_field=ask_key(task_id))):
            return None
        stored, request, claim, workers_deadline, now = reply
        ask = msgspec.json.decode(stored, type=StoredAsk)
        deadlines = [int(float(each)) for each in (ask.deadline, workers_deadline) if each]
        return Standing(
            ask=ask,
            request=msgspec.json.decode(request, type=Request) if request else None,
            claim=claims.decode(claim),
            said=msgspec.json.decode(ask.said, type=Said) if ask.said else None,
            deadline=(min(deadlines) + 999) // 1000 * 1000 if deadlines else None,
            now=now,
        )

    async def withdraw(self, ask: StoredAsk, note: bytes) -> None:
        """`note` is for the audit."""
        canceled = build.task_ended(ask.session_id, ask.task_id, "canceled", Reason.CANCELED)
        await self._close(ask, Step.WITHDRAW, canceled, note)

    async def expire(self, ask: StoredAsk) -> None:
        """What the worker's sweep would do. The deadline holds without a worker too."""
        await self._close(ask, Step.EXPIRE, build.request_expired(ask.request_id, Reason.DEADLINE))

    async def _close(self, ask: StoredAsk, step: Step, ending: NewEvent, note: bytes = b"") -> None:
        await self.run(
            _CLOSE,
            *as_arguments([ending.fields(ask.runtime, DURABLE_ASK)]),
            ask_field=ask_key(ask.task_id),
            request=ask.request,
            step=step.value,
            note=note,
        )
