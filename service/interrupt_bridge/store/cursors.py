"""Where each target of notifications has got to in the log, and who sends to it."""

from pydantic import BaseModel

from interrupt_bridge.store.keys import position
from interrupt_bridge.store.reader import Reader
from interrupt_bridge.store.scripts import Script

RETIRED_MS = 7 * 86400 * 1000

_CURSOR = Script("cursor")


class Place(BaseModel):
    owner: str = ""
    until: int = 0
    cursor: str | None = None
    """The last update that has been dealt with. None for a new target."""
    announced: str | None = None
    """While what waited at `cursor` is being announced: the last of those that has been."""
    problem: str | None = None
    gaps: int = 0
    reminded: int = 0
    given_up: int = 0
    """How many messages failed, and were not tried again."""
    told: dict[str, str] = {}
    """For a person, by kind: the last update that has been dealt with. It may be past `cursor`."""
    offline: dict[str, tuple[int, int]] = {}
    """For a person, by runtime: when its last lease ended, and when the person was told."""
    behind: dict[str, int] = {}
    """For Web Push, by device: since when its push service has had a message to take."""

    def lag(self, last_offset: str) -> int:
        return max(position(last_offset)[1] - position(self.cursor or last_offset)[1], 0)


class Cursors(Reader):
    async def hold(
        self, target: str, owner: str, lease_ms: int, place: Place | None
    ) -> tuple[int, Place] | None:
        """Redis's clock and the stored place, or None if the lease is another's."""
        saved = place.model_dump_json(exclude_none=True) if place else ""
        reply = await self.run(_CURSOR, target=target, owner=owner, lease_ms=lease_ms, saved=saved)
        return (reply[0], Place.model_validate_json(reply[1])) if reply else None

    async def places(self) -> dict[str, Place]:
        stored = await self.connection.call("HGETALL", self.keys.cursors)
        return {name.decode(): Place.model_validate_json(text) for name, text in stored.items()}

    async def remove(self, target: str) -> None:
        await self.connection.call("HDEL", self.keys.cursors, target)

    async def remove_retired(self) -> None:
        now = await self.now()
        for target, place in (await self.places()).items():
            if place.until < now - RETIRED_MS:
                await self.remove(target)
