"""What a runtime's module provides. The lease, buffering, reconciling and safety are shared."""

from collections.abc import AsyncIterator, Collection
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from interrupt_bridge.errors import BridgeError
from interrupt_contracts.commands import Answer, Connector, Prompt
from interrupt_contracts.events import InterruptType, TerminalState


class RuntimeFailure(BridgeError):
    """The runtime cannot be reached, or refuses a request."""


class Rejected(RuntimeFailure):
    """The runtime is there, but answered this request with an error."""


@dataclass(frozen=True)
class Heard:
    """One event, in a form that the worker reads."""

    event: bytes
    directory: str | None = None
    asks: str | None = None
    """The request that it opens."""
    closes: bool = False
    """It may end a turn or an interrupt, so it must be applied before any approval."""
    recheck: bool = False
    """The runtime's state may have changed in a way that no event will tell."""


@dataclass(frozen=True)
class Listed:
    """A request that the runtime would still take an answer to."""

    id: str
    type: InterruptType
    session_id: str
    directory: str | None
    stale: bool
    """Its turn was aborted or its session deleted. Approving it could still run the command."""
    dismissible: bool
    """It is stale, and rejecting it has no other effect."""
    ask: bytes


@dataclass(frozen=True)
class Turn:
    """A session's latest turn."""

    began: int
    output: list[Heard]
    """Events for the output that is complete."""
    state: TerminalState
    """How it ended, if the session is not running."""
    reason: str = "runtime_lost"
    message: str | None = None


class Runtime(Protocol):
    """Every method may raise `RuntimeFailure`. Commands that are not declared are never called."""

    async def declare(self, owner: str) -> Connector:
        """What the runtime can do. This also shows that it is reachable."""

    def events(self) -> AbstractAsyncContextManager[AsyncIterator[Heard]]:
        """Once entered, no event is missed. A session's ancestry comes before its other events."""

    async def ancestry(self, session_id: str) -> list[Heard]:
        """Events that link the session to its root, unless they have been given already."""

    async def directories(self) -> set[str]:
        """Where a request may be waiting that the bridge has never heard of."""

    async def listed(self, directory: str | None, session_id: str | None = None) -> list[Listed]:
        """The requests of a directory, or of one session in it."""

    async def running(self, directory: str | None) -> Collection[str]:
        """The sessions that exist and are in a turn."""

    async def turn(self, session_id: str) -> Turn: ...

    async def answer(self, answer: Answer) -> bool:
        """False if the runtime no longer has the request."""

    async def session_for(self, prompt: Prompt, session_id: str | None) -> str:
        """The session given if it still exists, else a new one. It must not be in a turn."""

    async def prompt(self, session_id: str, prompt: Prompt) -> None: ...

    async def tidy(self, session_id: str, task_id: str) -> None:
        """Undo what `prompt` set up. The bridge is ending the task, and no event may say so."""

    async def cancel(self, session_id: str) -> bool:
        """Abort the session's turn. True if events will say so."""
