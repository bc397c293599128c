"""A batch of entries on its way through the rules. No I/O happens here."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from interrupt_bridge.lifecycle import rules
from interrupt_bridge.lifecycle.event import Event, Unusable
from interrupt_bridge.lifecycle.state import State
from interrupt_bridge.lifecycle.tasks import Unfinished
from interrupt_bridge.store import dead_letters
from interrupt_bridge.store.writer import Entry
from interrupt_bridge.worker.decode import decode

log = logging.getLogger(__name__)

OTHER = "other"
APPLIED, IGNORED, DEAD = "applied", "ignored", "dead"


class RuleFailed(Exception):
    """A bug in the rules, which may have left the loaded state half changed."""

    def __init__(self, entry: str, error: Exception) -> None:
        self.entry = entry
        self.reason = _internal_error(entry, error)


@dataclass
class Outcome:
    """What became of a run of entries, apart from the changes that `State` holds."""

    cursor: str | None = None
    entries: int = 0
    dead: list[list[bytes]] = field(default_factory=list)
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By event type and outcome: one of the three above, or why it was suppressed."""
    waits_ms: list[int] = field(default_factory=list)


class Batch:
    def __init__(self, entries: list[Entry], now: int, failed: dict[str, str]) -> None:
        """`failed` gives the reason for each entry that is known to break the rules."""
        self.entries = entries
        self.now = now
        self.keys: set[str] = set()
        self._events: list[Event | str | None] = []
        keys: list[str | None] = []
        for entry, fields in entries:
            event: Event | str | None
            try:
                event = failed.get(entry) or decode(entry, fields)
            except Unusable as problem:
                event = str(problem)
            except Exception as error:
                event = _internal_error(entry, error)
            if type(event) is Event:
                keys += event.keys()
            self._events.append(event)
        self.keys.update(filter(None, keys))

    def apply(self, state: State, policy: rules.Policy) -> Iterator[Outcome]:
        """Apply every event. At each yield, the caller commits what `state` has gathered."""
        outcome, results, records = Outcome(), [], state.records
        for (entry, fields), event in zip(self.entries, self._events, strict=True):
            if type(event) is not Event:
                results.append((OTHER, DEAD if event else IGNORED))
                if event:
                    outcome.dead.append(dead_letters.to_fields(entry, fields, str(event)))
            else:
                # Only a resolution names no session, and only one that is applied finds it asked.
                asked = None if event.session_key else records[event.request_key or ""]
                while True:
                    try:
                        result = rules.apply(state, event, policy) or APPLIED
                    except Unfinished:
                        yield _counted(outcome, results)
                        outcome, results = Outcome(), []
                        continue
                    except Unusable as problem:
                        result = DEAD
                        outcome.dead.append(dead_letters.to_fields(entry, fields, str(problem)))
                    except Exception as error:
                        raise RuleFailed(entry, error) from None
                    break
                results.append((event.type, result))
                if asked and result is APPLIED and event.type != "request.expired":
                    outcome.waits_ms.append(event.at - asked.at)
            outcome.cursor = entry
        yield _counted(outcome, results)


def _counted(outcome: Outcome, results: list[tuple[str, str]]) -> Outcome:
    outcome.entries = len(results)
    outcome.counts.update(results)
    return outcome


def _internal_error(entry: str, error: Exception) -> str:
    log.error("a bug stopped an event", exc_info=error, extra={"entry": entry})
    return f"internal error ({type(error).__name__}): please report it, then retry this letter"
