"""Finding the event in a stream entry, however its producer wrapped it."""

import json
import re
from codecs import BOM_UTF8
from typing import Any

import msgspec
from faststream.redis.parser import BinaryMessageFormatV1
from msgspec import Raw, Struct

from interrupt_bridge.lifecycle.event import Unusable

MAX_DEPTH = 64
TOO_DEEP = f"nested deeper than {MAX_DEPTH} levels"
HOLDERS = (b"event", b"__data__", b"data", b"payload", b"properties")
"""The fields of an entry that may hold the JSON, in order of preference."""

_NOTHING = Raw()
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_ONE_KIND_OF_BRACKET = bytes.maketrans(b"{}", b"[]")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


class Envelope(Struct, gc=False):
    """The outside of an event. No rule reads most types, so the inside is not parsed yet."""

    id: Any = None
    type: Any = None
    properties: Raw = _NOTHING
    data: Raw = _NOTHING
    payload: Raw = _NOTHING
    directory: Any = None
    location: Any = None

    def body(self) -> bytes:
        body = bytes(self.properties)
        if body in (b"", b"null"):
            body = bytes(self.data)
        return b"{}" if body in (b"", b"null") else body


_parse = msgspec.json.Decoder(Envelope).decode


def unwrap(fields: dict[bytes, bytes]) -> Envelope:
    holder = b"event" if b"event" in fields else next((h for h in HOLDERS if h in fields), None)
    if holder is None:
        if b"type" not in fields:
            raise Unusable("event: the entry has no such field")
        return _flat(fields, b"")
    raw = fields[holder]
    try:
        if holder == b"__data__":
            raw = BinaryMessageFormatV1.parse(raw)[0]
        raw, envelope = _read(raw)
        if holder == b"properties" or (envelope.type is None and b"type" in fields):
            return _flat(fields, raw)
        if envelope.type is None and envelope.payload:
            directory = envelope.directory
            envelope = _read(bytes(envelope.payload))[1]
            envelope.directory = directory
    except Unusable as problem:
        raise Unusable(f"{holder.decode()}: {problem}") from None
    return envelope


def _flat(fields: dict[bytes, bytes], properties: bytes) -> Envelope:
    """An event whose `id` and `type` are fields of the entry, and not part of the JSON."""
    event_id, kind = (fields.get(name, b"").decode(errors="replace") for name in (b"id", b"type"))
    return Envelope(event_id, kind, Raw(properties))


def _read(raw: bytes) -> tuple[bytes, Envelope]:
    if not raw.isascii():
        raw = raw.removeprefix(BOM_UTF8)
        try:
            raw.decode()
        except UnicodeDecodeError as error:
            raise Unusable(f"invalid UTF-8 at byte {error.start}") from None
    try:
        try:
            envelope = _parse(raw)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            raw = _repair(raw)
            envelope = _parse(raw)
    except msgspec.DecodeError:
        raise Unusable("not a JSON object") from None
    except RecursionError:
        raise Unusable(TOO_DEEP) from None
    if may_be_too_deep(raw) and _too_deep(raw):
        raise Unusable(TOO_DEEP)
    return raw, envelope


def _repair(raw: bytes) -> bytes:
    """Rewrite JSON that only msgspec refuses: half a surrogate pair becomes U+FFFD, and NaN null.

    JavaScript writes half a pair when it cuts a string, and a prompt must not be lost for that.
    """
    try:
        value = json.loads(raw.decode(), parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        raise Unusable(f"invalid JSON: {error.msg} (character {error.pos})") from None
    except ValueError:
        raise Unusable("invalid JSON: a number is too long") from None
    return _LONE_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)).encode()


def may_be_too_deep(raw: bytes) -> bool:
    """Whether it has enough opening brackets to be too deep. Few events do."""
    # `replace` counts them three times as fast as `count` does.
    return len(raw) - len(raw.replace(b"{", b"").replace(b"[", b"")) > MAX_DEPTH


def _too_deep(valid_json: bytes) -> bool:
    unescaped = valid_json.replace(b"\\\\", b"").replace(b'\\"', b"")
    outside_strings = b"".join(unescaped.split(b'"')[::2])
    brackets = outside_strings.translate(_ONE_KIND_OF_BRACKET, _NOT_BRACKETS)
    for _ in range(MAX_DEPTH):
        # Each round removes the innermost level.
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)
