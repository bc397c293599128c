"""Reading events from JSON Lines, a JSON array, indented JSON or a saved SSE stream."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count
from typing import TextIO

from interrupt_bridge.lifecycle.event import MAX_ENTRY_BYTES

MAX_AT_ONCE = 32 * 1024 * 1024
"""The characters of one line, or of a file that is an array or indented, and so is read whole."""
MAX_SSE_LINES = 100_000
_TOO_LARGE = f"larger than {MAX_ENTRY_BYTES >> 20} MiB, the limit for an event"
_REST = "the rest of the file was not read"

_SSE_LINE = re.compile(r"(data|event|id|retry)(:|$)|:")
_DOCUMENT = re.compile(r"\[\s*([{\]]|$)|\{$")
_BETWEEN_ITEMS = re.compile(r"[\s,\ufeff]*")
# What the reader leaves in place of bytes that are not valid in the file's encoding.
_UNDECODABLE = "\udcff"
codecs.register_error("bridge-mark", lambda error: (_UNDECODABLE, error.end))


@dataclass(frozen=True)
class Item:
    line: int
    event: str = ""
    problem: str | None = None


class _TooMuch(Exception):
    """Reading stops here. The arguments are the line and the problem."""


def open_text(file: io.BufferedReader) -> io.TextIOWrapper:
    """Detect UTF-8, UTF-16 or UTF-32. Lines end at CR and LF only, never at U+2028."""
    encoding = json.detect_encoding(file.peek(4)[:4])
    return io.TextIOWrapper(file, encoding, errors="bridge-mark")


def read_events(text: TextIO) -> Iterator[Item]:
    try:
        yield from _in_any_form(text)
    except _TooMuch as error:
        line, problem = error.args
        yield Item(line, problem=f"{problem}; {_REST}")


def _in_any_form(text: TextIO) -> Iterator[Item]:
    lines = _lines(text)
    for number, line in lines:
        if not line:
            continue
        rest = chain([(number, line)], lines)
        if _SSE_LINE.match(line):
            yield from _from_sse(rest)
        elif _DOCUMENT.match(line):
            document = f"{line}\n{text.read(MAX_AT_ONCE + 1 - len(line))}"
            if len(document) > MAX_AT_ONCE + 1:
                advice = "give one event on each line"
                raise _TooMuch(number, f"JSON of over {MAX_AT_ONCE >> 20} MiB: {advice}")
            yield from _from_document(number, document.rstrip())
        elif (first := _item(number, line)).problem:
            yield first  # A cut line or an HTTP header tells nothing of the format.
        else:
            yield from (_item(number, line) for number, line in rest if line)


def _lines(text: TextIO) -> Iterator[tuple[int, str]]:
    for number in count(1):
        if not (line := text.readline(MAX_AT_ONCE + 1)):
            return
        if len(line) > MAX_AT_ONCE:
            raise _TooMuch(number, f"a line of over {MAX_AT_ONCE >> 20} MiB")
        yield number, line.lstrip("\ufeff").strip(" \t\n")


def _from_sse(lines: Iterator[tuple[int, str]]) -> Iterator[Item]:
    start = size = 0
    data: list[str] = []
    for number, line in chain(lines, [(0, "")]):
        more = line[5:].lstrip() if line.startswith("data:") else ""
        if data and (not line or (more and _begins_another(data[-1], more))):
            yield _item(start, "\n".join(data))
            data, size = [], 0
        if more:
            start = start if data else number
            data.append(more)
            size += len(more)
            if size > MAX_AT_ONCE or len(data) > MAX_SSE_LINES:
                limits = f"{MAX_AT_ONCE >> 20} MiB or {MAX_SSE_LINES:,} lines"
                raise _TooMuch(start, f"an event of over {limits}")
        elif line and not _SSE_LINE.match(line):
            yield Item(number, problem="not a line of an SSE stream")


def _begins_another(last: str, following: str) -> bool:
    """Tools such as grep drop the blank lines between events. No JSON value goes on like this."""
    return last[-1] not in "{[,:" and following[0] not in "}],:"


def _from_document(line: int, text: str) -> Iterator[Item]:
    """The items of arrays, and objects that follow one another."""
    at, counted, in_array = 0, 0, False
    while (at := _skip(text, at)) < len(text):
        if text[at] == "[]"[in_array]:
            at, in_array = at + 1, not in_array
            continue
        line, counted = line + text.count("\n", counted, at), at
        try:
            end = at + _length_of_value(text, at)
        except (ValueError, RecursionError) as error:
            line += text.count("\n", at, at + getattr(error, "pos", 0))
            yield Item(line, problem=f"{_explain(error)}; {_REST}")
            return
        if end == at:
            raise _TooMuch(line, f"invalid JSON, or {_TOO_LARGE}")
        yield _item(line, text[at:end])
        at = end
    if in_array:
        yield Item(line + text.count("\n", counted), problem="the array is not closed")


def _length_of_value(text: str, at: int) -> int:
    """0 if none ends within the limit. Decoding costs many times the text, so little is tried."""
    for size in (MAX_ENTRY_BYTES >> shift for shift in (12, 8, 4, 0)):
        try:
            return json.JSONDecoder().raw_decode(text[at : at + size])[1]
        except json.JSONDecodeError:
            if at + size >= len(text):
                raise
    return 0


def _skip(text: str, at: int) -> int:
    gap = _BETWEEN_ITEMS.match(text, at)
    return gap.end() if gap else at


def _item(line: int, text: str) -> Item:
    if _UNDECODABLE in text:
        return Item(line, problem="not valid UTF-8 or UTF-16")
    if len(text) > MAX_ENTRY_BYTES or len(text.encode()) > MAX_ENTRY_BYTES:
        return Item(line, problem=_TOO_LARGE)
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        return Item(line, problem=_explain(error))
    return Item(line, text) if isinstance(value, dict) else Item(line, problem="not a JSON object")


def _explain(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"invalid JSON: {error.msg}"
    return "invalid JSON: nested too deeply, or a number is too long"
