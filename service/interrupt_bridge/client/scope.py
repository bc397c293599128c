"""What a client may see and do: its streams, its runtimes, and the token that it acts for."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from interrupt_bridge.client.grants import Grant, Right, Token
from interrupt_bridge.client.keyring import Keyring
from interrupt_bridge.store.audit import Actor
from interrupt_bridge.store.pipelining import pipelined, together
from interrupt_bridge.store.stream import Store
from interrupt_contracts.history import Via

__all__ = ["Scope", "Sees", "Store", "pipelined"]

Result = TypeVar("Result")

Sees = Callable[[str, str], bool]
"""Whether a client may know of a runtime, given its stream and its name."""


@dataclass(frozen=True)
class Scope:
    stores: Mapping[str, Store]
    only: Sees | None = None
    """None for every runtime of its streams."""
    grant: Grant | None = None
    via: Via = "redis"
    """How its caller has come in."""

    def __iter__(self) -> Iterator[Store]:
        return iter(self.stores.values())

    async def each(self, job: Callable[[Store], Awaitable[Result]]) -> list[Result]:
        """Its result for each stream, in as few round trips as one stream takes."""
        return await together(map(job, self))

    @property
    def tokens(self) -> Mapping[str, Token]:
        """By stream: the token that it acts for."""
        return self.grant.tokens if self.grant else {}

    def sees(self, stream: str, runtime: str) -> bool:
        return stream in self.stores and (self.only is None or self.only(stream, runtime))

    def check(self, level: Right, stream: str) -> None:
        if self.grant:
            self.grant.check(level, stream)

    def name_in(self, stream: str) -> str | None:
        """The caller's verified name."""
        token = self.tokens.get(stream)
        return token.name if token else None

    def actor(self, stream: str | None = None) -> Actor:
        """The caller, for the audit."""
        if self.grant is None:
            return Actor.local()
        name = self.name_in(stream) if stream else self.grant.holder
        return Actor(name, verified=name is not None, via=self.via)

    def keyring(self, master: str | None = None) -> Keyring:
        return Keyring(self, master)

    def of_stream(self, stream: str) -> "Scope":
        return replace(self, stores={stream: self.stores[stream]})

    def within(self, sees: Sees) -> "Scope":
        """Other runtimes' prompts, tasks and contexts do not exist for it."""
        return replace(self, only=lambda *runtime: self.sees(*runtime) and sees(*runtime))

    def acting_for(self, grant: Grant, via: Via = "api") -> "Scope":
        """With no more rights than a token has."""
        scope = self if all(map(grant.sees_all_of, grant.tokens)) else self.within(grant.sees)
        stores = {stream: self.stores[stream] for stream in grant.tokens}
        return replace(scope, stores=stores, grant=grant, via=via)
