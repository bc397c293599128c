"""The connector of a machine's runtime, for as long as one link lasts."""

from interrupt_bridge.connector.metrics import UNEXPORTED
from interrupt_bridge.connector.presence import WhenTaken
from interrupt_bridge.connector.runtime_connector import RuntimeConnector
from interrupt_bridge.errors import BridgeError
from interrupt_bridge.jobs import at_most, run_together
from interrupt_bridge.link.remote import Remote, Send
from interrupt_bridge.store.leases import Lease
from interrupt_bridge.store.stream import Store
from interrupt_bridge.timing import LEASE_SECONDS
from interrupt_contracts import link
from interrupt_contracts.commands import Connector

COUNT_SECONDS = 1.0
"""How long a count of what is open waits for the worker."""


class LinkedConnector(RuntimeConnector):
    # Renewals are most of an idle machine's cost. A link that is cut gives its lease up at once.
    lease_seconds = 4 * LEASE_SECONDS

    def __init__(self, remote: Remote, opened: link.Open, token_name: str, store: Store) -> None:
        super().__init__(remote, opened.name, store, UNEXPORTED, WhenTaken(opened.when_taken))
        self.remote, remote.tenure = remote, self
        self.name = opened.last_name
        self.continues = False
        self.runtime_outlives_it = True
        self._opened = opened
        self._process = f"{token_name}/{opened.process}"
        self._owner = f"{self._process}#{opened.number}"

    async def serve(self, send: Send) -> None:
        try:
            await run_together(self.run(), self._report(send))
        except BridgeError as error:
            await send(self.status("refused", str(error)))

    def status(self, state: str, problem: str | None = None) -> link.Status:
        about = {"channel": self._opened.channel, "name": self.name}
        return link.Status.model_validate(about | {"state": state, "problem": problem})

    async def until_stored(self) -> None:
        if self._appender is not None:
            await self._appender.sent()

    async def count_open(self) -> int:
        await self.until_stored()
        await at_most(COUNT_SECONDS, self._store.until_applied())
        return sum(1 + task.pending for task in await self._store.open_tasks(self.name))

    async def _report(self, send: Send) -> None:
        while await self.changed.wait():
            self.changed.clear()
            await send(self.status(self.state.value, self.problem))

    async def _declaration(self) -> Connector:
        return (await super()._declaration()).model_copy(update={"linked": True})

    async def _take(self, lease: Lease) -> None:
        """The same process's earlier link may be half open, on this gateway or another."""
        last = await self._store.leases.of(lease.runtime)
        process, _, number = last.owner.rpartition("#") if last else ("", "", "")
        self.continues = last is None or process == self._process
        if last and process == self._process and int(number) < self._opened.number:
            await lease.acquire(replacing=last.owner)
        else:
            await super()._take(lease)
