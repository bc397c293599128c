"""Which runtimes have gone offline with work open, and which of those a person has been told of."""

from time import monotonic

from interrupt_bridge.events.builders import OFFLINE, STOPPED
from interrupt_bridge.notify.follower import Follower
from interrupt_bridge.notify.news import Ending
from interrupt_bridge.notify.runtime_filter import RuntimeFilter
from interrupt_bridge.store.leases import OFFLINE_MS, Leases
from interrupt_bridge.timing import LOST_SECONDS
from interrupt_contracts.commands import LeftOpen


class Absences:
    """An absence is known by its runtime's name and the end of its last lease."""

    def __init__(self, follower: Follower, runtimes: RuntimeFilter) -> None:
        self._follower, self._runtimes = follower, runtimes
        self._leases = Leases(follower.store.connection, follower.store.stream)
        self._seen: dict[tuple[str, int], float] = {}
        """The absences of the last look, each with the time when it was first seen."""
        self._telling: dict[str, int] = {}

    async def untold(self) -> dict[str, LeftOpen]:
        declarations = await self._leases.all(quietly=True)
        oldest, now = self._follower.now() * 1000 - OFFLINE_MS, monotonic()
        seen, untold = {}, {}
        for name, declared in sorted(declarations.items()):
            left, until = declared.left_open, declared.until
            if left and left.tasks and until > oldest and self._runtimes.covers(name):
                seen[name, until] = self._seen.get((name, until), now)
                # One that was stopped may be restarting. The worker has waited for the others.
                settled = not declared.stopped or now - seen[name, until] >= LOST_SECONDS
                if settled and self._follower.place.offline.get(name, (0, 0))[0] != until:
                    untold[name] = left
        self._seen, self._telling = seen, {name: declarations[name].until for name in untold}
        return untold

    def note_told(self) -> None:
        """What `untold` last gave has been dealt with."""
        place, now = self._follower.place, int(self._follower.now() * 1000)
        recent = {name: at for name, at in place.offline.items() if at[0] > now - 2 * OFFLINE_MS}
        place.offline = recent | {name: (until, now) for name, until in self._telling.items()}

    def explain(self, ending: Ending) -> bool:
        """Whether this is a clean stop's failure, or one that an `offline` notice covers.

        If the runtime was back before anyone was told, only the failure says that work was lost.
        """
        if not ending.failed or not ending.words.startswith(OFFLINE):
            return ending.failed and ending.words.startswith(STOPPED)
        at = round(ending.at * 1000)
        until, told_at = self._follower.place.offline.get(ending.runtime, (0, 0))
        still_absent = any(name == ending.runtime and since <= at for name, since in self._seen)
        return still_absent or until <= at <= told_at
