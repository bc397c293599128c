"""Ends the tasks of a connector that held its prompts in memory, once it has died."""

import logging
from time import monotonic

from interrupt_bridge import event_builders as build
from interrupt_bridge.store.mailbox import Mailbox
from interrupt_bridge.timing import LOST_SECONDS, SWEEP_SECONDS
from interrupt_contracts.commands import Connector

log = logging.getLogger(__name__)

LONGEST_STEP_SECONDS = 3 * SWEEP_SECONDS
"""A longer time between two looks was an outage, in which the connector could not renew either."""


class LostRuntimes:
    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._silent: dict[tuple[str, int], float] = {}
        """By runtime and end of lease: for how many seconds this worker has seen it run out."""
        self._looked = monotonic()

    async def look(self, connectors: dict[str, Connector], now: int) -> None:
        step, self._looked = min(monotonic() - self._looked, LONGEST_STEP_SECONDS), monotonic()
        lapsed = [(n, c.until) for n, c in connectors.items() if c.holds_prompts and c.until <= now]
        self._silent = {key: self._silent.get(key, -step) + step for key in lapsed}
        for (name, _), seconds in self._silent.items():
            if seconds >= LOST_SECONDS:
                await self._give_up(name, connectors[name])

    async def _give_up(self, name: str, connector: Connector) -> None:
        mailbox = self._mailbox
        # Its last events may open tasks.
        if not await mailbox.has_applied(f"{connector.until + 1}-0"):
            return
        endings = [
            build.task_lost(t.root, t.id).fields(name) for t in await mailbox.open_tasks(name)
        ]
        if (
            await mailbox.drop_connector(name, connector.owner, connector.until, endings)
            and endings
        ):
            about = {"stream": mailbox.stream, "runtime": name, "tasks": len(endings)}
            log.warning("a runtime is gone, and its tasks have failed", extra=about)
