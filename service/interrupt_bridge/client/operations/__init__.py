"""What a person's commands do, whether through Redis or through a gateway.

`on_redis.py` does the work, for the commands and for the API's routes. `over_http.py` calls those
routes. So both give the same results, and raise the same errors.
"""

from collections.abc import AsyncGenerator
from typing import Protocol

from interrupt_bridge.client.history import Resolved
from interrupt_contracts import api
from interrupt_contracts.sessions import SessionPage
from interrupt_contracts.updates import ArtifactUpdate, StatusUpdate

Records = AsyncGenerator[list[Resolved] | api.Unreadable, None]
Updates = AsyncGenerator[StatusUpdate | ArtifactUpdate, None]


class Operations(Protocol):
    async def doubts(self, where: api.Where) -> api.Doubts:
        """Call it before `pending`, since it gives the worker a moment to catch up."""

    def pending(self, where: api.Where) -> AsyncGenerator[api.Waiting, None]:
        """Oldest first in each stream."""

    async def prompt(self, which: api.WhichPrompt) -> api.Waiting:
        """If it does not wait, an `AnswerError` says why."""

    async def answer(self, answer: api.Answer) -> api.Answered:
        """After any error but `AnswerUnconfirmed`, this answer has no effect."""

    async def completeness(self, where: api.Where) -> api.Completeness:
        """How much of the history is there."""

    def records(self, which: api.WhichRecords) -> Records:
        """The history, oldest first, some records at a time."""

    async def send(self, message: api.Message) -> api.Sent:
        """Begin a task, or steer the one that is running."""

    async def sessions(self, which: api.WhichSessions) -> SessionPage:
        """One page, newest first."""

    async def away(self, away: api.Away) -> api.AwaySet:
        """Turn Away on or off."""

    def updates(self, task: api.TaskAfter) -> Updates:
        """Each once, across outages, until the task has ended."""

    async def cancel(self, task: api.WhichTask) -> api.Done:
        """Returns once the task has ended."""

    async def dismiss(self, which: api.WhichRuntime) -> api.Done:
        """Forget a runtime that is not connected."""
