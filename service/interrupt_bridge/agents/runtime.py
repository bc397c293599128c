"""What a connector's author writes: a `Runtime`, and whichever abilities the agent has.

The lease, buffering, commands and the checks before an approval are shared, in `connector`.
An agent whose prompts live only in this process starts from `held.HeldPrompts` instead.
Every method may raise `RuntimeFailure`.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from interrupt_bridge.errors import BridgeError
from interrupt_bridge.event_builders import NewEvent
from interrupt_bridge.lifecycle.states import Reason
from interrupt_contracts.commands import Answer, Identity, Prompt, SubagentPolicy
from interrupt_contracts.events import InterruptType, TerminalState


class RuntimeFailure(BridgeError):
    """The runtime cannot be reached, or refuses a request."""


class Rejected(RuntimeFailure):
    """The runtime is there, but answered this request with an error."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class NotSent(RuntimeFailure):
    """The request certainly never left, so it is safe to try again."""


class Unconfirmed(RuntimeFailure):
    """The answer has left, and the runtime does not show whether it took it. That is no fault."""


@dataclass(frozen=True)
class Declaration:
    """What a runtime says of itself. The connector adds the abilities."""

    provider: str
    directory: str | None = None
    subagent_policy: SubagentPolicy = field(default_factory=SubagentPolicy)
    identity: Identity | None = None
    options: dict[str, str] = field(default_factory=dict)
    passes_messages: bool = True
    prompt_fields: Sequence[str] = ()
    """Which of a message's `model` and `same_session` it honours. It is sent no others."""
    media_types: Sequence[str] = ()
    """Of the files that it takes with a message."""


class Runtime(ABC):
    @abstractmethod
    async def declare(self) -> Declaration:
        """Called every 30 s. It also shows that the runtime is reachable."""

    @abstractmethod
    def events(self) -> AbstractAsyncContextManager[AsyncIterator[NewEvent]]:
        """Once entered, no event is missed.

        It is left when the lease is lost, and entered again with the next. So what must outlive
        a lease, such as a child process, does not belong in it.
        """

    @abstractmethod
    async def answer(self, answer: Answer) -> bool:
        """Hand over an answer. False if the agent no longer waits for it.

        It is called once for an answer, unless it raises `NotSent`.
        """

    def problems(self) -> list[str]:
        """What it cannot do just now, although it is connected."""
        return []

    async def dismiss(self, rejection: Answer) -> None:
        """The prompt has passed its deadline. Tell the agent no, if it still waits."""
        await self.answer(rejection)


class TakesMessages(Runtime):
    """The gateway can begin a turn."""

    @abstractmethod
    async def session_for(self, message: Prompt, session_id: str | None) -> str:
        """The session given if it still exists, else a new one. It must not be in a turn.

        With `message.same_session`, a new one will not do.
        """

    @abstractmethod
    async def send(self, session_id: str, message: Prompt) -> None:
        """Begin the turn, and return without waiting for its end."""

    async def tidy(self, session_id: str, task_id: str) -> None:
        """Undo what `send` set up. The bridge is ending the task, and no event may say so."""


class Cancels(Runtime):
    """The gateway can abort a turn."""

    @abstractmethod
    async def cancel(self, session_id: str) -> bool:
        """Abort the session's turn. True if events will say so."""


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
    ask: NewEvent


@dataclass(frozen=True)
class Standing:
    """How a request stands in the runtime."""

    waits: bool
    others: Collection[str] = ()
    """Its session's requests, which an `always` could approve too."""
    leftovers: bool = False
    """Some of those may belong to a turn that is over."""


@dataclass(frozen=True)
class LatestTurn:
    began: int
    output: list[NewEvent]
    """Events for the output that is complete."""
    state: TerminalState
    """How it ended, if the session is not running."""
    reason: str = Reason.RUNTIME_LOST
    message: str | None = None
    seen_to_end: bool = True
    """False if the runtime has no record of its end, so that `state` is inferred."""


class Rereadable(Runtime):
    """A server that can say what waits and what runs, so that missed events can be made up for."""

    @abstractmethod
    async def directories(self) -> Collection[str]:
        """Where a request may be waiting that the bridge has never heard of, likeliest first."""

    @abstractmethod
    async def listed(self, directory: str | None) -> list[Listed]: ...

    @abstractmethod
    async def standing(self, answer: Answer) -> Standing:
        """Asked just before the answer is delivered. It should work even when `listed` fails."""

    async def dismiss(self, rejection: Answer) -> None:
        if (await self.standing(rejection)).waits:
            await self.answer(rejection)

    @abstractmethod
    async def missed_ask(self, request: Listed) -> list[NewEvent]:
        """The events that publish this request, its session's ancestry first."""

    @abstractmethod
    async def running(self, directory: str | None) -> Collection[str]:
        """The sessions that exist and are in a turn."""

    @abstractmethod
    async def latest_turn(self, session_id: str) -> LatestTurn: ...
