"""A batch of entries on its way through the rules. No I/O happens here."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import cast

from interrupt_bridge.lifecycle import rules
from interrupt_bridge.lifecycle.event import Event, Policy, Unusable
from interrupt_bridge.lifecycle.loaded_state import State
from interrupt_bridge.lifecycle.tasks import Unfinished
from interrupt_bridge.store import dead_letters
from interrupt_bridge.store.commit import Draft
from interrupt_bridge.store.writer import Entry
from interrupt_bridge.worker.decode import decode

log = logging.getLogger(__name__)

RENDER_AT = 32
OTHER = "other"
APPLIED, IGNORED, DEAD = "applied", "ignored", "dead"


class RuleFailed(Exception):
    """The rules raised an error, which may have left the loaded state half changed."""

    def __init__(self, entry: str, error: Exception) -> None:
        self.entry = entry
        self.error = error


@dataclass
class Outcome:
    """What became of a run of entries, apart from the records that `State` holds."""

    draft: Draft
    cursor: str | None = None
    results: list[tuple[str, str]] = field(default_factory=list)
    """Each entry's type, and one of the three outcomes above or why it was suppressed."""
    dead: list[list[bytes]] = field(default_factory=list)
    waits_ms: list[int] = field(default_factory=list)


class Batch:
    def __init__(self, entries: list[Entry], now: int, failed: dict[str, str]) -> None:
        """`failed` gives the reason for each entry that is known to break the rules."""
        self.now = now
        self._decoded: deque[tuple[str, dict[bytes, bytes], Event | str | None]] = deque()
        keys: list[str | None] = []
        for entry, fields in entries:
            event: Event | str | None
            try:
                event = failed[entry] if failed and entry in failed else decode(entry, fields)
            except Unusable as problem:
                event = str(problem)
            except Exception as error:
                event = internal_error(entry, error)
            if type(event) is Event:
                keys += event.keys()
            self._decoded.append((entry, fields, event))
        self.keys = list(filter(None, keys))

    def apply(
        self, state: State, policy: Policy, new_draft: Callable[[int], Draft]
    ) -> Iterator[Outcome]:
        """Apply every event, once. At each yield, the caller drains `state` and commits."""
        outcome, decoded = Outcome(new_draft(self.now)), self._decoded
        while decoded:
            entry, fields, event = decoded.popleft()
            try:
                result = _apply(state, event, policy, outcome) if type(event) is Event else None
            except Unfinished:
                decoded.appendleft((entry, fields, event))
                yield outcome
                outcome = Outcome(new_draft(self.now))
                continue
            except Unusable as problem:
                result, event = (cast(Event, event).type, DEAD), str(problem)
            except Exception as error:
                raise RuleFailed(entry, error) from None
            if type(event) is str:
                outcome.dead.append(dead_letters.to_fields(entry, fields, event))
            outcome.results.append(result or (OTHER, DEAD if event else IGNORED))
            outcome.cursor = entry
            if len(state.updates) >= RENDER_AT:
                outcome.draft.add_updates(state.take_updates())
        yield outcome


def _apply(state: State, event: Event, policy: Policy, outcome: Outcome) -> tuple[str, str]:
    # Only a resolution names no session, and one that is not suppressed finds its request asked.
    asked = None if event.session_key else state.records[event.request_key or ""]
    suppressed = rules.apply(state, event, policy)
    if asked and not suppressed and event.type != "request.expired":
        outcome.waits_ms.append(event.at - asked.at)
    return event.type, suppressed or APPLIED


def internal_error(entry: str, error: Exception) -> str:
    """Log a bug, and return the reason for its dead letter."""
    log.error("a bug stopped an event", exc_info=error, extra={"entry": entry})
    return f"internal error ({type(error).__name__}): please report it, then retry this letter"
