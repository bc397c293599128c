"""Reads an event in any form that the contract allows, or says what is wrong with it.

The contract's pydantic models validate it, and the result is the struct that `fast_path` gives.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from pydantic import ValidationError

from interrupt_bridge.errors import first_problem
from interrupt_bridge.events.envelope import Envelope, unwrap
from interrupt_bridge.events.structs import to_struct
from interrupt_bridge.lifecycle.details import MAX_DIFF_BYTES
from interrupt_bridge.lifecycle.event import MAX_ENTRY_BYTES, Unusable, may_be_a_prompt
from interrupt_bridge.lifecycle.properties import PermissionAsked, Properties
from interrupt_contracts import events
from interrupt_contracts.events import MAX_DIRECTORY, MAX_ID_LENGTH

TOO_LARGE = "event: larger than 8 MiB"

_VALIDATORS: dict[str, Callable[[str | bytes], events.Properties]] = {
    name: model.__pydantic_validator__.validate_json for name, model in events.PROPERTIES.items()
}


class ValidatedEvent(NamedTuple):
    type: str
    properties: Properties
    id: str | None
    directory: str | None


def read(fields: dict[bytes, bytes], size: int) -> ValidatedEvent | None:
    """Return None for a type that no rule reads. Raise `Unusable` for a dead letter."""
    # An ask that is too large only because of its diff is kept: the diff is cut anyway.
    oversized = size > MAX_ENTRY_BYTES
    if oversized and not any(b'"diff"' in value for value in fields.values()):
        raise Unusable(TOO_LARGE)
    envelope = unwrap(fields)
    properties = _properties(envelope)
    if oversized and size - _diff_size(properties) > MAX_ENTRY_BYTES:
        raise Unusable(TOO_LARGE)
    if properties is None:
        return None
    return ValidatedEvent(envelope.type, properties, _event_id(envelope.id), _directory(envelope))


def _properties(envelope: Envelope) -> Properties | None:
    kind = envelope.type
    if not kind or not isinstance(kind, str):
        raise Unusable("type: missing, or not a string")
    validate = _VALIDATORS.get(kind)
    if validate is None:
        if may_be_a_prompt(kind):
            raise Unusable(f"type: unknown interrupt event {kind[:100]!r}")
        return None
    body = envelope.body()
    try:
        model = validate(body)
    except ValidationError:
        # Null counts as absent, even for a field whose default is not None.
        try:
            model = validate(json.dumps(_without_nulls(json.loads(body))))
        except ValidationError as error:
            raise Unusable(first_problem(error, "properties")) from None
        except ValueError:
            raise Unusable("properties: invalid JSON") from None
    return to_struct(model)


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
    """For an ask whose diff will be cut: the size of its metadata, apart from the command."""
    if not isinstance(properties, PermissionAsked) or not properties.metadata:
        return 0
    diff = properties.metadata.get("diff")
    if not isinstance(diff, str) or len(diff) <= MAX_DIFF_BYTES:
        return 0
    # Measured with non-ASCII text escaped, as the producer may have written it that way.
    dropped = {name: value for name, value in properties.metadata.items() if name != "command"}
    return len(msgspec.json.encode(dropped) if diff.isascii() else json.dumps(dropped))


def _without_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value if item is not None]
    return value
