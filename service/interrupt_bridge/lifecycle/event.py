"""An event, as the rules see it."""

from msgspec import Struct

from interrupt_contracts.events import Properties


class Origin(Struct, gc=False):
    """The contract's `EntryFields`, validated. A model's attributes are slow to read."""

    runtime: str
    task_id: str | None
    context_id: str | None
    directory: str | None
    provider: str


class Event(Struct, gc=False):
    type: str
    properties: Properties
    """The contract's model, or a struct with the same attributes: never test its class."""
    origin: Origin
    entry: str
    """The id of the stream entry that held it."""
    at: int
    """When it entered the stream, in Unix milliseconds. The rules have no other clock."""
    directory: str | None
    # Keys of the records that it names. A resolution names a session only as a check.
    seen_key: str | None = None
    request_key: str | None = None
    session_id: str = ""
    session_key: str | None = None
    other_key: str | None = None
    task_key: str | None = None

    def keys(self) -> tuple[str | None, ...]:
        """The records that must be loaded before this event is applied."""
        return self.seen_key, self.session_key, self.request_key, self.other_key, self.task_key


class Policy(Struct, frozen=True):
    """The settings that the rules read."""

    stream: str
    interrupt_ttl_ms: int
    dedup_window_ms: int


Verdict = str | None
"""What a rule returns: None if it applied the event, else a reason from `states.Suppressed`."""


class Unusable(Exception):
    """The event becomes a dead letter. The message is the reason, and quotes no prompt."""
