"""A connector's hold on its runtime's name. Redis checks it with each write that needs it."""

from collections.abc import Sequence
from typing import Literal

from interrupt_bridge.event_builders import NewEvent
from interrupt_bridge.lifecycle.records import request_key
from interrupt_bridge.store.connection import Script
from interrupt_bridge.store.keys import CLAIM_MS, claim_field
from interrupt_bridge.store.mailbox import Mailbox, as_arguments
from interrupt_bridge.timing import LEASE_SECONDS
from interrupt_contracts.commands import Connector

LEASE_MS = int(LEASE_SECONDS * 1000)

_APPEND, _MARK = Script("append"), Script("mark")

Delivery = Literal["sending", "taken", "refused"]


class LeaseTaken(Exception):
    """Another process holds the runtime's lease."""


class Lease:
    def __init__(self, mailbox: Mailbox, runtime: str, holder: Connector) -> None:
        self.mailbox = mailbox
        self.runtime = runtime
        self.holder = holder
        self.last_entry = "0-0"
        """Whatever has been said about this runtime is in the stream up to this id."""

    async def acquire(self) -> None:
        """Raise `LeaseTaken` if another process holds the lease."""
        await self._run(LEASE_MS, [], renewing=False)

    async def append(self, events: Sequence[NewEvent]) -> bool:
        """Append and renew, or raise `LeaseTaken`. False if the declaration had been removed."""
        return await self._run(LEASE_MS, events, renewing=True)

    async def release(self) -> None:
        await self._run(0, [], renewing=True)

    async def forget(self) -> None:
        """Give up the name, and leave no declaration behind."""
        await self.mailbox.drop_connector(self.runtime, self.holder.owner, None, [])

    async def mark(self, request_id: str, news: Delivery, attempt: str) -> str:
        """Note how an answer's delivery goes. Returns one of the results that mark.lua lists."""
        k, field = self.mailbox.keys, claim_field(request_key(self.runtime, request_id))
        arguments = field, news, attempt, self.runtime, self.holder.owner, CLAIM_MS
        reply = await self.mailbox.connection.run(_MARK, (k.state, k.connectors), *arguments)
        return str(reply.decode())

    async def _run(self, lease_ms: int, events: Sequence[NewEvent], *, renewing: bool) -> bool:
        k, holder = self.mailbox.keys, self.holder
        declaration = holder.model_dump_json(exclude={"until"}, exclude_none=True)
        entries = as_arguments(event.fields(self.runtime, holder.provider) for event in events)
        result, *last = await self.mailbox.connection.run(
            _APPEND,
            (k.input, k.connectors),
            *(self.runtime, holder.owner, declaration, lease_ms, int(renewing), *entries),
        )
        if result == b"taken":
            raise LeaseTaken
        if last[0]:
            self.last_entry = last[0].decode()
        return bool(result == b"held")
