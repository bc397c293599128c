"""Scripts take and give fields as flat lists."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any


def counted(entries: Iterable[Sequence[Any]]) -> Iterable[Any]:
    """Entries' fields as `append_all` in common.lua takes them."""
    return chain.from_iterable((len(fields), *fields) for fields in entries)


def as_arguments(entries: Iterable[Mapping[str, str]]) -> Iterable[Any]:
    return counted(list(chain.from_iterable(fields.items())) for fields in entries)


def pairs(flat: list[Any]) -> dict[bytes, Any]:
    return dict(zip(flat[::2], flat[1::2], strict=True))
