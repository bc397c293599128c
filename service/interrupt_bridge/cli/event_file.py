"""Reading events from JSON Lines, a JSON array, indented JSON or a saved SSE stream."""

import codecs
import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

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


def open_text(file: io.BufferedReader) -> io.TextIOWrapper:
    """Detect UTF-8, UTF-16 or UTF-32. Lines end at CR and LF only, never at U+2028."""
    encoding = json.detect_encoding(file.peek(4)[:4])
    return io.TextIOWrapper(file, encoding, errors="bridge-mark")


def read_events(text: Iterable[str]) -> Iterator[Item]:
    lines = ((number, line.lstrip("\ufeff").strip(" \t\n")) for number, line in enumerate(text, 1))
    for number, line in lines:
        if not line:
            continue
        rest = chain([(number, line)], lines)
        if _SSE_LINE.match(line):
            yield from _from_sse(rest)
        elif _DOCUMENT.match(line):
            yield from _from_document(number, "\n".join(line for _, line in rest))
        elif (first := _item(number, line)).problem:
            yield first  # A cut line or an HTTP header tells nothing of the format.
        else:
            yield from (_item(number, line) for number, line in rest if line)


def _from_sse(lines: Iterator[tuple[int, str]]) -> Iterator[Item]:
    start = 0
    data: list[str] = []
    for number, line in chain(lines, [(0, "")]):
        # Tools such as grep drop the blank lines between events.
        if data and (not line or (line.startswith("data:") and _is_whole(data))):
            yield _item(start, "\n".join(data))
            data = []
        if line.startswith("data:"):
            start = start if data else number
            data += filter(None, [line[5:].lstrip()])
        elif line and not _SSE_LINE.match(line):
            yield Item(number, problem="not a line of an SSE stream")


def _is_whole(data: list[str]) -> bool:
    return _item(0, "\n".join(data)).problem is None


def _from_document(line: int, text: str) -> Iterator[Item]:
    """The items of arrays, and objects that follow one another."""
    at, counted, in_array = 0, 0, False
    while (at := _skip(text, at)) < len(text):
        if text[at] == "[]"[in_array]:
            at, in_array = at + 1, not in_array
            continue
        line, counted = line + text.count("\n", counted, at), at
        try:
            end = json.JSONDecoder().raw_decode(text, at)[1]
        except (ValueError, RecursionError) as error:
            line += text.count("\n", at, getattr(error, "pos", at))
            yield Item(line, problem=f"{_explain(error)}; the rest of the file was not read")
            return
        yield _item(line, text[at:end])
        at = end
    if in_array:
        yield Item(line + text.count("\n", counted), problem="the array is not closed")


def _skip(text: str, at: int) -> int:
    gap = _BETWEEN_ITEMS.match(text, at)
    return gap.end() if gap else at


def _item(line: int, text: str) -> Item:
    if _UNDECODABLE in text:
        return Item(line, problem="not valid UTF-8 or UTF-16")
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        return Item(line, problem=_explain(error))
    return Item(line, text) if isinstance(value, dict) else Item(line, problem="not a JSON object")


def _explain(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"invalid JSON: {error.msg}"
    return "invalid JSON: nested too deeply, or a number is too long"
