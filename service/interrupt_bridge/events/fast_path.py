"""Reads an event in one pass of msgspec, if it is written as OpenCode and our connectors write it.

This path never reports an error. What it refuses goes to `slow_path`, where the contract's models
decide whether the event is valid.
"""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Annotated, Any, ClassVar, Generic, TypeVar

import msgspec
from msgspec import Meta, Struct

from interrupt_bridge.events.envelope import may_be_too_deep
from interrupt_bridge.events.structs import STRUCTS
from interrupt_bridge.lifecycle.properties import Directory, Properties
from interrupt_contracts.events import MAX_ID_LENGTH, PROPERTIES

_Payload = TypeVar("_Payload")


class PlainEvent(Struct, kw_only=True, tag_field="type", gc=False):
    """`{"id", "type", "properties"}`. msgspec picks a subclass by `type`."""

    type: ClassVar[str]
    properties: Properties
    id: Annotated[str, Meta(max_length=MAX_ID_LENGTH)] | None = None
    directory: Directory | None = None
    location: None = None
    """Refuses an event that gives its directory here, which only the slow path reads."""


class _GlobalEvent(Struct, Generic[_Payload], kw_only=True, gc=False):
    """An event as OpenCode's /global/event wraps it, and so as the connector appends it."""

    payload: _Payload
    directory: Directory | None
    type: None = None
    """Refuses an object with a `type`, since it is then the event itself and no wrapper."""


def _subclass(event_type: str, properties: type[Properties]) -> Any:
    return msgspec.defstruct(
        event_type,
        [("properties", properties)],
        bases=(PlainEvent,),
        namespace={"type": event_type},
        tag=event_type,
        kw_only=True,
    )


_AnyEvent: Any = reduce(or_, (_subclass(name, STRUCTS[m]) for name, m in PROPERTIES.items()))
_parse: Callable[[bytes], PlainEvent] = msgspec.json.Decoder(_AnyEvent).decode
_parse_global: Callable[[bytes], _GlobalEvent[PlainEvent]]
_parse_global = msgspec.json.Decoder(_GlobalEvent[_AnyEvent]).decode


def read(raw: bytes) -> PlainEvent | None:
    """The event, or None if it needs the slow path."""
    try:
        if not raw.isascii():
            raw.decode()  # msgspec does not check the UTF-8 of the fields that it skips.
        if may_be_too_deep(raw):
            return None
        if not raw.startswith(b'{"directory":'):
            return _parse(raw)
        outer = _parse_global(raw)
        outer.payload.directory = outer.directory
        return outer.payload
    except (UnicodeDecodeError, msgspec.DecodeError):
        return None
