"""From a stream entry to an `Event`, or to the reason why it is a dead letter."""

from functools import lru_cache

from pydantic import ValidationError

from interrupt_bridge.errors import first_problem
from interrupt_bridge.events import fast_path, slow_path, trace_context
from interrupt_bridge.lifecycle import records, rules
from interrupt_bridge.lifecycle.event import MAX_ENTRY_BYTES, Event, Origin, Unusable
from interrupt_contracts.events import EntryFields

# The end of the year 9999. A producer that makes up its entry ids can exceed any timestamp.
LAST_INSTANT = 253_402_300_799_999

_FIELD_NAMES = tuple(name.encode() for name in Origin.__struct_fields__)
_OF_ORIGIN = set(Origin.__struct_fields__)
_DEFAULT_ORIGIN = Origin(**EntryFields.model_validate({}).model_dump(include=_OF_ORIGIN))


def decode(entry: str, fields: dict[bytes, bytes]) -> Event | None:
    """Return None for an event that no rule reads. Raise `Unusable` for a dead letter."""
    raw, one_field = fields.get(b"event", b""), len(fields) == 1
    size = len(raw) if raw and one_field else sum(map(len, fields.values()))
    # A `type` field beside the JSON can change how the JSON is read: see `envelope.unwrap`.
    plain = fast_path.read(raw) if size <= MAX_ENTRY_BYTES and b"type" not in fields else None
    parsed = plain or slow_path.read(fields, size)
    if parsed is None:
        return None

    origin = _DEFAULT_ORIGIN if one_field else _origin(*map(fields.get, _FIELD_NAMES))
    at = int(entry.partition("-")[0])
    event = Event(
        parsed.type,
        parsed.properties,
        origin,
        entry,
        at if at < LAST_INSTANT else LAST_INSTANT,
        origin.directory or parsed.directory,
        records.seen_key(origin.runtime, parsed.id) if parsed.id else "",
    )
    if plain is None or (not one_field and b"traceparent" in fields):
        event.traceparent = trace_context.traceparent(fields)
    return event if rules.name_records(event) else None


@lru_cache(maxsize=1024)
def _origin(*values: bytes | None) -> Origin:
    """Cached, since a producer sends the same fields with event after event."""
    fields = {n.decode(): value for n, value in zip(_FIELD_NAMES, values, strict=True) if value}
    try:
        return Origin(**EntryFields.model_validate(fields).model_dump(include=_OF_ORIGIN))
    except ValidationError as error:
        raise Unusable(first_problem(error)) from None
