"""A batch of entries on its way through the rules. No I/O happens here."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from interrupt_bridge.events.entries import decode
from interrupt_bridge.lifecycle import rules
from interrupt_bridge.lifecycle.event import Event, RuleSettings, Unusable
from interrupt_bridge.lifecycle.loaded_state import State, StatusChange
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
    applied: list[str] = field(default_factory=list)
    """The type of each event that was applied."""
    others: list[tuple[str, str]] = field(default_factory=list)
    """Each other entry's type, and `IGNORED`, `DEAD` or why it was suppressed."""
    dead: list[list[bytes]] = field(default_factory=list)
    waits_ms: list[int] = field(default_factory=list)
    """For each prompt that a person answered, how long it had waited."""
    traced_events: list[tuple[Event, str]] = field(default_factory=list)
    """Those with a `traceparent`, each with its outcome."""
    traced_waits: list[StatusChange] = field(default_factory=list)
    """The resolved updates of prompts that were asked with one."""

    def to_commit(self, state: State, *, delivered: bool) -> Commit:
        """Take what the rules have changed out of `state`, and encode it for commit.lua."""
        changes = state.drain()
        self.traced_waits = changes.traced_waits
        commit = self.draft.finish(changes)
        plan = commit.plan
        plan.cursor = self.cursor or plan.cursor
        plan.entries, plan.delivered = len(self.applied) + len(self.others), delivered
        has_output = self.draft.updates > len(plan.messages)
        if has_output:
            # The rules never read a chunk of output again, and it can be large.
            state.unload(keys_of(changes.records, Chunk))
        return commit


class Batch:
    def __init__(self, entries: list[Entry], now: int, failed: dict[str, str]) -> None:
        """Decode the entries. Those in `failed` made a rule raise, and become dead letters."""
        self.now = now
        self._entries = entries
        # For each entry its event, or the reason why it is a dead letter, or None to skip it.
        self._decoded: list[Event | str | None] = []
        self.events: list[str] = []
        """The keys of those that have an id."""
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
                if event.seen_key:
                    self.events.append(event.seen_key)
                if ahead:
                    event.at = min(event.at, now)
            self._decoded.append(event)
        self.keys = list(filter(None, keys))
        """The records to load before `apply`."""

    def apply(
        self, state: State, settings: RuleSettings, new_draft: Callable[[int], Draft]
    ) -> Iterator[Outcome]:
        """Apply every event, once. The caller must commit each outcome before it takes the next.

        There is more than one only if an event expires more prompts than one commit may hold.
        """
        outcome = Outcome(new_draft(self.now))
        for (entry, fields), event in zip(self._entries, self._decoded, strict=True):
            kind = OTHER
            while type(event) is Event:
                try:
                    _apply(state, event, settings, outcome)
                    break
                except Unfinished:
                    yield outcome
                    outcome = Outcome(new_draft(self.now))
                except Unusable as unusable:
                    kind, event = event.type, str(unusable)
                except Exception as error:
                    raise RuleFailed(entry, error) from None
            else:
                outcome.others.append((kind, DEAD if event else IGNORED))
                if type(event) is str:
                    outcome.dead.append(dead_letters.to_fields(entry, fields, event))
            outcome.cursor = entry
            if len(state.updates) >= RENDER_AT:
                outcome.draft.add_updates(state.take_updates())
        yield outcome


def _apply(state: State, event: Event, settings: RuleSettings, outcome: Outcome) -> None:
    # Only a resolution has no `session_key`. Its request is read first, as the rule replaces it.
    asked = None if event.session_key else state.records[event.request_key]
    if suppressed := rules.apply(state, event, settings):
        outcome.others.append((event.type, suppressed))
    else:
        outcome.applied.append(event.type)
        if asked and event.type != "request.expired":
            outcome.waits_ms.append(event.at - asked.at)
    if event.traceparent:
        outcome.traced_events.append((event, suppressed or APPLIED))


def internal_error(entry: str, error: Exception) -> str:
    """Log a bug, and return the reason for its dead letter."""
    log.error("a bug stopped an event", exc_info=error, extra={"entry": entry})
    return f"internal error ({type(error).__name__}): please report it, then retry this letter"
