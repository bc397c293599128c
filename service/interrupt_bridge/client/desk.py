"""The client's calls for our own screens. They are not public."""

from interrupt_bridge.client import overview, requests
from interrupt_bridge.client.interrupts import Client
from interrupt_contracts.updates import StatusUpdate


class Desk(Client):
    async def doubts(self) -> list[str]:
        """Why `pending()` may lack a prompt that waits."""
        return [doubt for box in self._mailboxes.values() for doubt in await overview.doubts(box)]

    async def takes_answers(self, stream: str, runtime: str) -> bool:
        return await overview.takes_answers(self._mailboxes[stream], runtime)

    def of_stream(self, stream: str) -> "Desk":
        """The same client, for one of its streams alone."""
        narrowed = object.__new__(type(self))
        narrowed._connection = self._connection
        narrowed._mailboxes = {stream: self._mailboxes[stream]}
        return narrowed

    async def reply_given(self, request_id: str, runtime: str | None) -> str | None:
        """The reply that a permission was resolved with, if it has been."""
        found = await requests.find(self._mailboxes.values(), request_id, runtime)
        return None if found.request.expired else found.request.detail

    async def beginning_with(self, prefix: str, runtime: str | None) -> list[StatusUpdate]:
        return [
            update
            async for update in self.pending()
            if update.interrupt
            and update.interrupt.request_id.startswith(prefix)
            and runtime in (None, update.metadata.bridge.runtime)
        ]
