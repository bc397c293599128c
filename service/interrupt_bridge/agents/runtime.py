"""What a connector's author writes: a `Runtime`, and whichever abilities the agent has.

The lease, buffering, commands and the checks before an approval are shared, in `connector`.
An agent whose prompts live only in this process starts from `kit.held.HeldPrompts`.
Only plain data passes either way, so a runtime can be at the far end of a socket.
Every method may raise `RuntimeFailure`.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from interrupt_bridge.errors import BridgeError
from interrupt_bridge.events.builders import NewEvent
from interrupt_bridge.lifecycle.states import Reason
from interrupt_contracts.commands import Answer, Identity, Prompt, Steer, SubagentPolicy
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


class Closed(NotSent):
    """The agent is not running, so none of its prompts can go unseen."""


class Receipt(StrEnum):
    """What an agent showed of an answer that it was handed."""

    CONFIRMED = "confirmed"
    PRESUMED = "presumed"
    """The prompt was seen waiting just before, and nothing has contradicted the answer since."""
    UNCONFIRMED = "unconfirmed"
    """The answer has left, and the agent does not show whether it took it."""
    REFUSED = "refused"
    """The agent no longer waited, or took another answer."""


@dataclass(frozen=True)
class Declaration:
    """What a runtime says of itself. The connector adds the abilities."""

    provider: str
    directory: str | None = None
    subagent_policy: SubagentPolicy = field(default_factory=SubagentPolicy)
    identity: Identity | None = None
    options: dict[str, str] = field(default_factory=dict)
    passes_messages: bool = True
    passes_question_messages: bool = True
    prompt_fields: Sequence[str] = ()
    """Which of a message's `model` and `same_session` it honours. It is sent no others."""
    media_types: Sequence[str] = ()
    """Of the files that it takes with a message."""
    begins_sessions: bool = True
    """False if a message can only continue a session that a person began."""
    continues_anywhere: bool = False
    """A message may continue a session anywhere, unless the gateway has `--directory`."""
    refusal: str | None = None
    """Why its sessions take no message just now, as a sentence for a person."""
    refusals: dict[str, str | None] = field(default_factory=dict)
    """By session, in place of `refusal`. A link takes 16 KiB of declaration, so list few."""


class Runtime(ABC):
    @abstractmethod
    async def declare(self) -> Declaration:
        """Called every 30 s. It also shows that the runtime is reachable."""

    async def until_declaration_changes(self) -> None:
        """Return when `declare` has news that should not wait for its next call."""
        await asyncio.Future()

    @abstractmethod
    def events(self) -> AbstractAsyncContextManager[AsyncIterator[NewEvent]]:
        """Once entered, no event is missed.

        It is left when the lease is lost, and entered again with the next. So what must outlive
        a lease, such as a child process, does not belong in it.
        """

    @abstractmethod
    async def answer(self, answer: Answer) -> Receipt:
        """Hand over an answer, and say what became of it.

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


class Steers(Runtime):
    """A message can join a turn that is running."""

    @abstractmethod
    async def steer(self, message: Steer) -> None:
        """Hand it to the running turn. It is called at most once for a message.

        Raise `NotSent` or `Rejected` if the agent surely lacks it. Emit `message_delivery` once the
        agent shows that it has it.
        """


class KnowsAway(Runtime):
    """It behaves differently while the person has left its machine."""

    @abstractmethod
    async def set_away(self, away: bool) -> None:
        """Called with each lease, and on each change. The value may be the same as before."""


class Cancels(Runtime):
    """The gateway can abort a turn."""

    @abstractmethod
    async def cancel(self, session_id: str) -> bool:
        """Abort the session's turn. True if events will say so."""


class RemembersAnswers(Runtime):
    """It outlives its connector, as a machine outlives its link to a gateway."""

    @abstractmethod
    async def receipt_of(self, request_id: str) -> Receipt | None:
        """What became of the last answer to this request. None if the agent was handed none."""


@dataclass(frozen=True)
class Held:
    """What a runtime has open in its own memory."""

    tasks: list[tuple[str, str]]
    """Each task's session and id."""
    prompts: list[str]
    unread_events: int
    """How many have yet to be taken from `events()`."""
    not_shown: int
    """How many of the agent's requests could not be shown, since the process began."""


@dataclass(frozen=True)
class TaskInBridge:
    id: str
    producer_id: str | None
    """The id that its events gave, if the worker had to choose another."""
    session_id: str
    waiting: list[str]


class Fate(StrEnum):
    """What the bridge has of a prompt that the runtime still holds."""

    UNKNOWN = "unknown"
    """Redis has lost it, or the worker could not use it."""
    PENDING = "pending"
    GIVEN_UP = "given up"
    """It expired because the runtime seemed to be gone."""
    CLOSED = "closed"


@dataclass(frozen=True)
class PromptInBridge:
    id: str
    fate: Fate
    seconds_left: float | None = None
    """Until its deadline. It is told once."""


class HoldsPrompts(Runtime):
    """Its prompts live in its process alone, and die with it. `kit.held` implements this."""

    @abstractmethod
    async def resume(self, name: str) -> None:
        """`events()` has been entered under this runtime name. Emit what is open."""

    @abstractmethod
    async def held(self) -> Held: ...

    @abstractmethod
    async def review_tasks(self, tasks: list[TaskInBridge]) -> None:
        """These are open in the bridge. End the tasks and prompts among them that are not held."""

    @abstractmethod
    async def review_prompts(self, prompts: list[PromptInBridge]) -> None:
        """Ask again for what the bridge lacks, and let go of what it has closed."""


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
    others: Sequence[str] = ()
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
    async def directories(self) -> list[str]:
        """Where a request may be waiting that the bridge has never heard of, likeliest first."""

    @abstractmethod
    async def listed(self, directory: str | None) -> list[Listed]: ...

    @abstractmethod
    async def standing(self, answer: Answer) -> Standing:
        """Asked just before the answer is delivered. It should work even when `listed` fails."""

    async def loses_more(self, answer: Answer, files: list[dict[str, Any]]) -> bool:
        """Whether an approval would now lose more than the prompt's `files` show."""
        return False

    async def dismiss(self, rejection: Answer) -> None:
        if (await self.standing(rejection)).waits:
            await self.answer(rejection)

    @abstractmethod
    async def missed_ask(self, request: Listed) -> list[NewEvent]:
        """The events that publish this request, its session's ancestry first."""

    @abstractmethod
    async def running(self, directory: str | None) -> set[str]:
        """The sessions that exist and are in a turn."""

    @abstractmethod
    async def latest_turn(self, session_id: str) -> LatestTurn: ...


class Recalls(Rereadable):
    """A server whose stored calls show how a request was answered."""

    @abstractmethod
    async def resolution(
        self, request_id: str, session_id: str, details: dict[str, Any], *, busy: bool
    ) -> NewEvent | None:
        """The reply to a request that it no longer lists, or None if nothing shows one."""
