"""The client's calls for our own screens. They are not public."""

from collections.abc import AsyncGenerator, Mapping
from copy import copy
from typing import Any, Self

from interrupt_bridge.client import history, overview, requests
from interrupt_bridge.client.grants import Grant, Keyring, Token
from interrupt_bridge.client.interrupts import Client
from interrupt_contracts.updates import StatusUpdate


class ScreenClient(Client):
    async def doubts(self) -> list[str]:
        """Why `pending()` may lack a prompt that waits."""
        counts, boxes = self._sees is requests.sees_all, self._mailboxes.values()
        return [d for box in boxes for d in await overview.doubts(box, self._sees, counts=counts)]

    async def runtimes(self) -> list[dict[str, Any]]:
        """What each connector has declared, and whether it is connected."""
        found = []
        for stream, mailbox in self._mailboxes.items():
            now = await mailbox.now()
            for name, declared in sorted((await mailbox.connectors(quietly=True)).items()):
                if self._sees(stream, name):
                    up = declared.until > now
                    about = declared.model_dump(exclude={"until", "identity", "confirms"})
                    about |= {"connected": up, "answers": up and "answer" in declared.commands}
                    found.append({"name": name, "stream": stream} | about)
        return found

    @property
    def tokens(self) -> Mapping[str, Token]:
        """By stream: the token that it acts for."""
        return self._grant.tokens if self._grant else {}

    def sees(self, stream: str, runtime: str) -> bool:
        return stream in self._mailboxes and self._sees(stream, runtime)

    async def takes_answers(self, stream: str, runtime: str) -> bool:
        return await overview.takes_answers(self._mailboxes[stream], runtime)

    async def worker_doubts(self) -> list[str]:
        return [d for box in self._mailboxes.values() for d in await overview.about_workers(box)]

    def of_stream(self, stream: str) -> Self:
        """The same client, for one of its streams alone."""
        narrowed = copy(self)
        narrowed._mailboxes = {stream: self._mailboxes[stream]}
        return narrowed

    def within(self, sees: requests.Sees) -> Self:
        """The same client, for which other runtimes' prompts, tasks and contexts do not exist."""
        narrowed = copy(self)
        narrowed._sees = lambda *runtime: self._sees(*runtime) and sees(*runtime)
        return narrowed

    def acting_for(self, grant: Grant) -> Self:
        """The same client, with no more rights than a token has."""
        narrowed = (
            copy(self) if all(map(grant.sees_all_of, grant.tokens)) else self.within(grant.sees)
        )
        narrowed._mailboxes = {stream: self._mailboxes[stream] for stream in grant.tokens}
        narrowed._grant = grant
        return narrowed

    def keyring(self, master: str | None = None) -> Keyring:
        return Keyring(self._mailboxes.values(), master)

    def history_pages(
        self, query: history.Query, before: dict[str, str] | None = None
    ) -> AsyncGenerator[history.Page, None]:
        return history.pages(self._mailboxes.values(), self._sees, query, before)

    async def passes_messages(self, request_id: str, runtime: str | None) -> bool:
        """Whether an answer's message would reach this prompt's agent."""
        found = await requests.find(self._mailboxes.values(), self._sees, request_id, runtime)
        declared = await found.mailbox.connector(found.runtime)
        return declared is None or declared.passes_messages

    async def reply_given(self, request_id: str, runtime: str | None) -> str | None:
        """The reply that a permission was resolved with, if it has been."""
        found = await requests.find(self._mailboxes.values(), self._sees, request_id, runtime)
        return None if found.request.expired else found.request.detail

    async def beginning_with(self, prefix: str, runtime: str | None) -> list[StatusUpdate]:
        return [
            update
            async for update in self.pending()
            if update.interrupt
            and update.interrupt.request_id.startswith(prefix)
            and runtime in (None, update.metadata.bridge.runtime)
        ]
