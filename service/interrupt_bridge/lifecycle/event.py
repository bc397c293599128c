"""An event, as the rules see it."""

from msgspec import Struct

from interrupt_contracts.events import EntryFields, Properties


class Event(Struct, gc=False):
    type: str
    properties: Properties
    fields: EntryFields
    entry: str
    """The id of the stream entry that held it."""
    at: int
    """When it entered the stream, in Unix milliseconds. The rules have no other clock."""
    directory: str | None
    # Keys of the records that it names. A resolution names a session only as a check.
    seen_key: str | None = None
    session_id: str = ""
    session_key: str | None = None
    request_key: str | None = None
    other_key: str | None = None
    task_key: str | None = None

    def keys(self) -> tuple[str | None, ...]:
        """The records that must be loaded before this event is applied."""
        return self.seen_key, self.session_key, self.request_key, self.other_key, self.task_key


class Unusable(Exception):
    """The event becomes a dead letter. The message is the reason, and quotes no prompt."""
