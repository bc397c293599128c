"""From a stream entry to an `Event`, or to the reason why it is a dead letter."""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec
from pydantic import ValidationError

from interrupt_bridge.lifecycle import records
from interrupt_bridge.lifecycle.details import MAX_DIFF_BYTES
from interrupt_bridge.lifecycle.event import Event, Origin, Unusable
from interrupt_bridge.store.dead_letters import MAX_ENTRY_BYTES
from interrupt_bridge.validation import first_problem
from interrupt_bridge.worker import usual
from interrupt_bridge.worker.envelope import MAX_DIRECTORY, Envelope, unwrap
from interrupt_contracts import events
from interrupt_contracts.events import MAX_ID_LENGTH, EntryFields, Properties

# The end of the year 9999. A producer that makes up its entry ids can exceed any timestamp.
LAST_INSTANT = 253_402_300_799_999
TOO_LARGE = "event: larger than 8 MiB"

_VALIDATORS: dict[str, Callable[[str | bytes], Properties]] = {
    name: model.__pydantic_validator__.validate_json for name, model in events.PROPERTIES.items()
}
_FIELD_NAMES = tuple(name.encode() for name in EntryFields.model_fields)
_DEFAULT_ORIGIN = Origin(**EntryFields.model_validate({}).model_dump())
_RESOLUTIONS = {m for m in events.PROPERTIES.values() if issubclass(m, events.Resolution)}
# Nobody waits behind these, so one without a session is skipped rather than kept.
_MAY_LACK_SESSION = {
    events.SessionError,
    events.MessageUpdated,
    events.PartUpdated,
    events.PartDelta,
}


def decode(entry: str, fields: dict[bytes, bytes]) -> Event | None:
    """Return None for an event that no rule reads. Raise `Unusable` for a dead letter."""
    raw, alone = fields.get(b"event", b""), len(fields) == 1
    size = len(raw) if raw and alone else sum(map(len, fields.values()))
    properties: Properties | None
    if size <= MAX_ENTRY_BYTES and b"type" not in fields and (found := usual.read(raw)):
        kind, properties = found.type, found.properties
        event_id, directory = found.id, found.directory
    else:
        envelope, properties = _read_closely(fields, size)
        if properties is None:
            return None
        kind, event_id, directory = envelope.type, _event_id(envelope.id), _directory(envelope)

    origin = _DEFAULT_ORIGIN if alone else _origin(*map(fields.get, _FIELD_NAMES))
    at = int(entry.partition("-")[0])
    event = Event(
        kind,
        properties,
        origin,
        entry,
        at if at < LAST_INSTANT else LAST_INSTANT,
        origin.directory or directory,
        records.seen_key(origin.runtime, event_id) if event_id else None,
    )
    return event if _name_records(event, properties) else None


def _read_closely(fields: dict[bytes, bytes], size: int) -> tuple[Envelope, Properties | None]:
    oversized = size > MAX_ENTRY_BYTES
    if oversized and not any(b'"diff"' in value for value in fields.values()):
        raise Unusable(TOO_LARGE)
    envelope = unwrap(fields)
    properties = _properties(envelope)
    if oversized and size - _diff_size(properties) > MAX_ENTRY_BYTES:
        raise Unusable(TOO_LARGE)
    return envelope, properties


def _properties(envelope: Envelope) -> Properties | None:
    kind = envelope.type
    if not kind or not isinstance(kind, str):
        raise Unusable("type: missing, or not a string")
    validate = _VALIDATORS.get(kind)
    if validate is None:
        if kind.startswith(("permission.", "question.")):
            raise Unusable(f"type: unknown interrupt event {kind[:100]!r}")
        return None
    body = envelope.body()
    try:
        properties = validate(body)
    except ValidationError:
        try:
            properties = validate(json.dumps(_without_nulls(json.loads(body))))
        except ValidationError as error:
            raise Unusable(first_problem(error, "properties")) from None
        except ValueError:
            raise Unusable("properties: invalid JSON") from None
    return properties


def _name_records(event: Event, properties: Any) -> bool:
    """Fill in the event's keys. False if it has no session and may be skipped."""
    origin, model = event.origin, events.PROPERTIES[event.type]
    runtime = origin.runtime
    if model in _RESOLUTIONS:
        event.request_key = records.request_key(runtime, properties.request_id)
        return True

    session_id = properties.session_id
    if model is events.PermissionAsked or model is events.QuestionAsked:
        event.request_key = records.request_key(runtime, properties.request_id)
    elif model is events.PartDelta:
        event.other_key = records.part_key(runtime, properties.part_id)
    elif model is events.PartUpdated:
        event.other_key = records.part_key(runtime, properties.part.id)
    elif model in (events.SessionUpdated, events.SessionDeleted) and (info := properties.info):
        session_id = session_id or info.id
        event.directory = origin.directory or info.directory or event.directory
        if info.parent_id:
            event.other_key = records.session_key(runtime, info.parent_id)

    session_id = session_id or origin.context_id or origin.task_id
    if not session_id:
        if model in _MAY_LACK_SESSION:
            return False
        raise Unusable("properties.sessionID: missing, and the entry has no context_id or task_id")
    event.session_id = session_id
    event.session_key = records.session_key(runtime, session_id)
    if origin.task_id:
        event.task_key = records.task_key(origin.task_id)
    return True


@lru_cache(maxsize=1024)
def _origin(*values: bytes | None) -> Origin:
    given = {n.decode(): value for n, value in zip(_FIELD_NAMES, values, strict=True) if value}
    try:
        return Origin(**EntryFields.model_validate(given).model_dump())
    except ValidationError as error:
        raise Unusable(first_problem(error)) from None


def _event_id(value: object) -> str | None:
    if value is None:
        return None
    if type(value) not in (str, int, float) or len(text := str(value)) > MAX_ID_LENGTH:
        raise Unusable(f"id: must be a string or number of at most {MAX_ID_LENGTH} characters")
    return text


def _directory(envelope: Envelope) -> str | None:
    location = envelope.location if isinstance(envelope.location, dict) else {}
    directory = envelope.directory or location.get("directory")
    return directory if isinstance(directory, str) and len(directory) <= MAX_DIRECTORY else None


def _diff_size(properties: Properties | None) -> int:
    """The bytes of an ask that are dropped along with the excess of its diff."""
    if not isinstance(properties, events.PermissionAsked) or not properties.metadata:
        return 0
    diff = properties.metadata.get("diff")
    if not isinstance(diff, str) or len(diff) <= MAX_DIFF_BYTES:
        return 0
    # The producer may have escaped every character beyond ASCII.
    dropped = {name: value for name, value in properties.metadata.items() if name != "command"}
    return len(msgspec.json.encode(dropped) if diff.isascii() else json.dumps(dropped))


def _without_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value if item is not None]
    return value
