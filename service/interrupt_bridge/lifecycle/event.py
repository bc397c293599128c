"""An event, as the rules see it."""

from msgspec import Struct

from interrupt_bridge.lifecycle.properties import Properties

MAX_ENTRY_BYTES = 8 * 1024 * 1024


class Origin(Struct, gc=False):
    """The entry's fields beside the event: the contract's `EntryFields`, as a faster struct."""

    runtime: str
    task_id: str | None
    context_id: str | None
    directory: str | None
    provider: str
    linked: bool = False


class Event(Struct, gc=False):
    type: str
    properties: Properties
    origin: Origin
    entry: str
    """The id of the stream entry that held it."""
    at: int
    """When it entered the stream, in Unix milliseconds. The rules have no other clock."""
    directory: str | None
    seen_key: str = ""
    """The key under which its id is remembered, if it has an id."""
    # `rules.name_records` fills in those of the rest that the event's rule needs.
    session_id: str = ""
    session_key: str = ""
    request_key: str = ""
    task_key: str = ""
    part_key: str = ""
    parent_key: str = ""
    traceparent: str | None = None

    def keys(self) -> tuple[str, ...]:
        """The records that must be loaded before it is applied. Unused keys are empty."""
        return self.session_key, self.request_key, self.task_key, self.part_key, self.parent_key


class RuleSettings(Struct, frozen=True):
    """The settings that the rules read."""

    stream: str
    interrupt_ttl_ms: int
    dedup_window_ms: int


Verdict = str | None
"""What a rule returns: None if it applied the event, else a reason from `states.Suppressed`."""


class Unusable(Exception):
    """The event becomes a dead letter. The message is the reason, and quotes no prompt."""


def may_be_a_prompt(kind: str) -> bool:
    """A person may be waiting behind an event of this type, so it is never skipped in silence."""
    return kind.startswith(("permission.", "question.")) or kind.endswith(".asked")
