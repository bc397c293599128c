"""A batch of entries on its way through the rules. No I/O happens here."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import cast

from interrupt_bridge.decoding.entries import decode
from interrupt_bridge.lifecycle import rules
from interrupt_bridge.lifecycle.event import Event, Policy, Unusable
from interrupt_bridge.lifecycle.loaded_state import State
from interrupt_bridge.lifecycle.records import Chunk, keys_of
from interrupt_bridge.lifecycle.tasks import Unfinished
from interrupt_bridge.store import dead_letters
from interrupt_bridge.store.commit import Commit, Draft
from interrupt_bridge.store.keys import position
from interrupt_bridge.store.writer import Entry

log = logging.getLogger(__name__)

RENDER_AT = 32
"""Updates are turned into JSON this many at a time, while they are still in the CPU's cache."""
OTHER = "other"
"""The type under which metrics count an entry that reached no rule."""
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
    """The last entry that was applied in full, if any was."""
    results: list[tuple[str, str]] = field(default_factory=list)
    """Each entry's type, and one of the three outcomes above or why it was suppressed."""
    dead: list[list[bytes]] = field(default_factory=list)
    waits_ms: list[int] = field(default_factory=list)
    """For each prompt that a person answered, how long it had waited."""

    def to_commit(self, state: State, *, delivered: bool) -> Commit:
        """Take what the rules have changed out of `state`, and encode it for commit.lua."""
        changes = state.drain()
        commit = self.draft.finish(changes)
        plan = commit.plan
        plan.cursor = self.cursor or plan.cursor
        plan.entries, plan.delivered = len(self.results), delivered
        has_output = self.draft.updates > len(plan.messages)
        if has_output:
            # The rules never read a chunk of output again, and it can be large.
            state.unload(keys_of(changes.keys, Chunk))
        return commit


class Batch:
    def __init__(self, entries: list[Entry], now: int, failed: dict[str, str]) -> None:
        """Decode the entries. Those in `failed` made a rule raise, and become dead letters."""
        self.now = now
        # Each entry with its event, or the reason why it is a dead letter, or None to skip it.
        self._decoded: deque[tuple[str, dict[bytes, bytes], Event | str | None]] = deque()
        keys: list[str] = []
        # A producer may make up an id, and Redis then counts on from it.
        ahead = entries and position(entries[-1][0])[0] > now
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
                if ahead:
                    event.at = min(event.at, now)
            self._decoded.append((entry, fields, event))
        self.keys = list(filter(None, keys))
        """The records to load before `apply`."""

    def apply(
        self, state: State, policy: Policy, new_draft: Callable[[int], Draft]
    ) -> Iterator[Outcome]:
        """Apply every event, once. The caller must commit each outcome before it takes the next.

        There is more than one only if an event expires more prompts than one commit may hold.
        """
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
    # Only a resolution has no `session_key`. Its request is read first, as the rule replaces it.
    asked = None if event.session_key else state.records[event.request_key]
    suppressed = rules.apply(state, event, policy)
    if asked and not suppressed and event.type != "request.expired":
        outcome.waits_ms.append(event.at - asked.at)
    return event.type, suppressed or APPLIED


def internal_error(entry: str, error: Exception) -> str:
    """Log a bug, and return the reason for its dead letter."""
    log.error("a bug stopped an event", exc_info=error, extra={"entry": entry})
    return f"internal error ({type(error).__name__}): please report it, then retry this letter"
