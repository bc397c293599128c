"""What a stream's policy says of the prompts that wait in it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from interrupt_bridge.client import runtimes
from interrupt_bridge.client.scope import Scope
from interrupt_bridge.heavy import in_background
from interrupt_bridge.policy.ruling import Ruling, rule
from interrupt_bridge.store.connection import RedisRefused
from interrupt_bridge.store.policy import Policies, Stored
from interrupt_bridge.store.scripts import StreamKeys
from interrupt_bridge.store.stream import Store
from interrupt_bridge.timing import PATIENCE_SECONDS
from interrupt_contracts.api import PolicyNote
from interrupt_contracts.events import DURABLE_ASK, Reply
from interrupt_contracts.updates import StatusUpdate

SIGNER = "policy:"
"""The start of `answered_by` when the policy answers. The entry's name follows."""
UNREADABLE = "The policy cannot be read, so nothing can be approved until `policy set` replaces it."
LONG_CHARACTERS = 4096
"""Each part of a prompt is tried on each entry, so a longer one is judged beside the event loop."""
_NOT_MATCHED = {"display_message", "diff", "reason_given"}


@dataclass(frozen=True)
class Policy:
    """One revision of a stream's policy."""

    store: Policies
    stored: Stored

    @classmethod
    async def of(cls, stream: StreamKeys) -> "Policy":
        store = Policies(stream.connection, stream.stream)
        return cls(store, await store.current())

    @classmethod
    async def for_showing(cls, stream: StreamKeys) -> "Policy":
        """A Redis user who may not read the policy still gets the prompts."""
        with suppress(RedisRefused):
            return await cls.of(stream)
        return cls(Policies(stream.connection, stream.stream), Stored())

    @property
    def is_empty(self) -> bool:
        return self.stored.entries == []

    async def ruling(self, asked: StatusUpdate) -> Ruling:
        interrupt = asked.interrupt
        if not (self.stored.entries and interrupt and interrupt.details):
            return Ruling()
        runtime, details = asked.metadata.bridge.runtime, interrupt.details
        judge = partial(rule, self.stored.entries, runtime, interrupt.type, details)
        size = len(details.model_dump_json(exclude=_NOT_MATCHED, exclude_none=True))
        return judge() if size < LONG_CHARACTERS else await in_background(judge)

    async def settles(self, update: dict[str, Any]) -> bool:
        """Whether this update asks what the policy answers by itself, and is about to."""
        if self.is_empty:
            return False
        asked = StatusUpdate.model_validate(update)
        if not (await self.ruling(asked)).reply:
            return False
        store = Store(self.store.connection, self.store.stream)
        if await store.now_or_ours() / 1000 - asked.status.timestamp.timestamp() > PATIENCE_SECONDS:
            return False
        if asked.metadata.shared.session.provider == DURABLE_ASK:
            return True
        runtime = await runtimes.named(store, asked.metadata.bridge.runtime)
        return runtime is not None and runtime.takes("answer")

    async def refusal(
        self, asked: StatusUpdate | None, reply: Reply | None, name: str | None
    ) -> str | None:
        """Why this approval is not taken, if it is not. `name` is a verified one."""
        if self.is_empty:
            return None
        if self.stored.entries is None:
            return UNREADABLE
        if not (asked and asked.interrupt and asked.interrupt.details):
            return "What this prompt asks is no longer known, so the policy cannot judge it."
        ruling = await self.ruling(asked)
        return ruling.refusal(reply, name, await self._requester(asked, ruling))

    async def note(self, asked: StatusUpdate, name: str | None) -> PolicyNote | None:
        """What the holder of the token with this name should know before answering."""
        if self.stored.entries is None:
            return PolicyNote(text=UNREADABLE, may_approve=False, may_always=False)
        ruling, requester = await self.ruling(asked), None
        if ruling == Ruling():
            return None
        with suppress(RedisRefused):
            requester = await self._requester(asked, ruling)
        return PolicyNote(
            then=ruling.then,
            names=[entry.name for entry in ruling.entries],
            text=ruling.text(requester),
            may_approve=not ruling.refusal("once", name, requester),
            may_always=not ruling.refusal("always", name, requester),
        )

    async def _requester(self, asked: StatusUpdate, ruling: Ruling) -> str | None:
        if not ruling.needs_requester:
            return None
        return await self.store.requester(asked.metadata.bridge.producer_task_id or asked.task_id)


class Notes:
    """The notes for one caller's listing. Each stream's policy is read once."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._policies: dict[str, Policy] = {}

    async def policy(self, stream: str) -> Policy:
        if stream not in self._policies:
            self._policies[stream] = await Policy.for_showing(self._scope.stores[stream])
        return self._policies[stream]

    async def revisions(self) -> list[str]:
        policies = await self._scope.each(lambda store: self.policy(store.stream))
        return [each.stored.revision for each in policies]

    async def of(self, asked: StatusUpdate) -> PolicyNote | None:
        policy = await self.policy(asked.stream)
        return await policy.note(asked, self._scope.name_in(asked.stream))
