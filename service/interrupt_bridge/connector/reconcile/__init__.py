"""Making up for what the bridge or the runtime has missed. How depends on where prompts live."""

import asyncio

from interrupt_bridge.events.builders import NewEvent


class Reconciler:
    """Serves one tenure of the lease. This one is for a runtime that can tell nothing more."""

    async def begin(self) -> None:
        """Called before the first event is read."""

    async def missed_before(self, event: NewEvent) -> list[NewEvent]:
        """What must be appended ahead of this event of the runtime's."""
        return []

    def notice(self, event: NewEvent) -> None:
        """Called with each of the runtime's events."""

    async def run(self) -> None:
        await asyncio.Future()

    async def has_unread_events(self) -> bool:
        return False

    async def stop(self) -> bool:
        """The process is stopping. True if this has given up the lease."""
        return False
