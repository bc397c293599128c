"""A quick way to read an event in its usual form, derived from the contract's models.

A model's twin is a msgspec struct with the same attributes and values. It is stricter about
every field, and whatever it refuses goes to the model, which alone decides what is an error and
how it is worded.
"""

from collections.abc import Callable
from functools import cache, reduce
from operator import or_
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin

import msgspec
from annotated_types import MaxLen, MinLen
from msgspec import Meta, Struct
from pydantic import AliasChoices, BaseModel
from pydantic.fields import FieldInfo

from interrupt_bridge.worker.envelope import MAX_DIRECTORY, may_be_too_deep
from interrupt_contracts.events import MAX_ID_LENGTH, PROPERTIES, Properties

Directory = Annotated[str, Meta(max_length=MAX_DIRECTORY)] | None


class Usual(Struct, kw_only=True, tag_field="type", gc=False):
    """A whole event. Each type has a subclass, whose `properties` are its model's twin."""

    type: ClassVar[str]
    properties: Properties
    id: Annotated[str, Meta(max_length=MAX_ID_LENGTH)] | None = None
    directory: Directory = None
    location: None = None


class _Global(Struct, kw_only=True, gc=False):
    """An event as OpenCode's /global/event wraps it, and so as the connector appends it."""

    payload: Usual
    directory: Directory
    type: None = None


def read(raw: bytes) -> Usual | None:
    """The event, unless something about it needs a closer look."""
    try:
        if not raw.isascii():
            raw.decode()  # msgspec does not check the text that it skips.
        if may_be_too_deep(raw):
            return None
        if not raw.startswith(b'{"directory":'):
            return _parse(raw)
        outer = _parse_global(raw)
        outer.payload.directory = outer.directory
        return outer.payload
    except (UnicodeDecodeError, msgspec.DecodeError):
        return None


class _Untranslatable(Exception):
    """The model does something that a struct might do differently."""


@cache
def _twin(model: type[BaseModel]) -> type[Struct] | None:
    """The model's twin, if all of its fields are plain enough to have one."""
    decorators = model.__pydantic_decorators__
    if decorators.field_validators or decorators.model_validators:
        return None
    if model.model_config.keys() - {"coerce_numbers_to_str"}:
        return None
    fields: list[Any] = []
    try:
        for name, info in model.model_fields.items():
            usual, *others = _spellings(name, info)
            default = msgspec.NODEFAULT if info.is_required() else info.default
            kind = _translate(info.annotation, info.metadata)
            fields.append((name, kind, msgspec.field(default=default, name=usual)))
            if not info.is_required():
                # A value under another spelling must be refused, not taken for absent.
                fields += [
                    (f"{name}_as_{other}", None, msgspec.field(default=None, name=other))
                    for other in others
                ]
    except _Untranslatable:
        return None
    return msgspec.defstruct(model.__name__, fields, kw_only=True, gc=False)


def _spellings(name: str, info: FieldInfo) -> list[str]:
    alias = info.validation_alias or name
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    names = [choice for choice in choices if isinstance(choice, str)]
    if names != choices or info.default_factory:
        raise _Untranslatable
    return names


def _translate(kind: Any, limits: list[Any]) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        for extra in arguments[1:]:
            limits = limits + (extra.metadata if isinstance(extra, FieldInfo) else [extra])
        return _translate(arguments[0], limits)
    if origin in (Union, UnionType) and arguments[1:] == (NoneType,):
        return _translate(arguments[0], limits) | None
    if kind is str and limits and all(isinstance(limit, MinLen | MaxLen) for limit in limits):
        return Annotated[str, *map(_length, limits)]
    if limits:
        raise _Untranslatable
    if kind in (str, Any, list[str], dict[str, Any]) or origin is Literal:
        return kind
    if isinstance(kind, type) and issubclass(kind, BaseModel) and (struct := _twin(kind)):
        return struct
    raise _Untranslatable


def _length(limit: MinLen | MaxLen) -> Meta:
    if isinstance(limit, MinLen):
        return Meta(min_length=limit.min_length)
    return Meta(max_length=limit.max_length)


_KINDS: list[Any] = [
    msgspec.defstruct(
        model.__name__,
        [("properties", twin)],
        bases=(Usual,),
        namespace={"type": name},
        tag=name,
        kw_only=True,
    )
    for name, model in PROPERTIES.items()
    if (twin := _twin(model))
]
_ANY_KIND = reduce(or_, _KINDS)
_ANY_GLOBAL: Any = msgspec.defstruct("Global", [("payload", _ANY_KIND)], bases=(_Global,))
_parse: Callable[[bytes], Usual] = msgspec.json.Decoder(_ANY_KIND).decode
_parse_global: Callable[[bytes], _Global] = msgspec.json.Decoder(_ANY_GLOBAL).decode
