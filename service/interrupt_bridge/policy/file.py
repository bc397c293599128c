"""The policy file. Any fault refuses all of it, and names the line."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Collection
from contextlib import suppress
from dataclasses import fields
from difflib import get_close_matches
from typing import Any, get_args

from interrupt_bridge.errors import SettingError
from interrupt_bridge.policy.entry import Entry, Then

CONDITIONS = "runtime", "permission", "directory", "command", "file"
ONLY_FOR = {"message": ("reject", "require"), "approvers": ("require",), "four_eyes": ("require",)}
MOST_CHARACTERS = {"name": 100, "message": 2000}
LONGEST_VALUE_LINES = 100
KEYS = [field.name for field in fields(Entry)]


class _Fault(Exception):
    def __init__(self, text: str, *place: str | int) -> None:
        super().__init__(text)
        self.place = place


def parse(text: str, people: Collection[str] | None = None) -> list[Entry]:
    """`people` are the names that may be approvers, if those are to be checked."""
    # Text that is copied from a web page has no-break spaces.
    text = re.sub(r"\r\n?", "\n", text).replace("\u00a0", " ")
    try:
        return _entries(tomllib.loads(text), people)
    except tomllib.TOMLDecodeError as error:
        what, _, where = str(error).rpartition(" (at ")
        lines = text.rstrip().split("\n")
        line = int(match[1]) if (match := re.match(r"line (\d+)", where)) else len(lines)
        shown = "".join(lines[line - 1 : line]).strip()[:80]
        raise SettingError(f"line {line}: this is not TOML ({what}): {shown}") from None
    except RecursionError:
        raise SettingError("its values are nested too deeply") from None
    except _Fault as fault:
        raise SettingError(f"line {_line_of(text, fault.place)}: {fault}") from None


def _entries(document: dict[str, Any], people: Collection[str] | None) -> list[Entry]:
    for key in document:
        if key != "policy":
            raise _Fault(f"unknown key {key!r}: each entry begins with a line [[policy]]", key)
    if not document:
        # An empty file is more often an accident than a wish to drop every entry.
        raise _Fault("there is no [[policy]] entry. To have none, write: policy = []")
    tables = document["policy"]
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise _Fault("each entry begins with a line [[policy]], in two brackets", "policy")
    entries: dict[str, Entry] = {}
    for number, table in enumerate(tables):
        try:
            entry = _entry(table, people)
            if entries.setdefault(entry.name, entry) is not entry:
                raise _Fault(f"an earlier entry has the name {entry.name!r}", "name")
        except _Fault as fault:
            raise _Fault(str(fault), "policy", number, *fault.place) from None
    return list(entries.values())


def _entry(table: dict[str, Any], people: Collection[str] | None) -> Entry:
    values = {key: _value(key, value) for key, value in table.items()}
    for key in ("name", "then"):
        if key not in values:
            raise _Fault(f"this entry has no `{key}`")
    entry = Entry(**values)
    for key, kinds in ONLY_FOR.items():
        if key in values and entry.then not in kinds:
            raise _Fault(f"`{key}` is for {' or '.join(kinds)}, and not for {entry.then}", key)
    if entry.then == "require" and not (entry.approvers or entry.four_eyes):
        raise _Fault("require needs `approvers`, or `four_eyes = true`", "then")
    if entry.then != "require" and not values.keys() & CONDITIONS:
        raise _Fault(f'this would {entry.then} every prompt. If that is meant, add runtime = "*"')
    for name in entry.approvers:
        if people is not None and name not in people:
            why = f"the approver {name!r} has no token that can answer: see `tokens list`"
            raise _Fault(why + _suggestion(name, people), "approvers")
    return entry


def _value(key: str, value: object) -> Any:
    if key not in KEYS:
        raise _Fault(f"unknown key {key!r}{_suggestion(key, KEYS)}", key)
    if key == "four_eyes":
        if not isinstance(value, bool):
            raise _Fault("`four_eyes` is true or false, without quotes", key)
        return value
    if key == "approvers":
        names = [value] if isinstance(value, str) else value
        if not (isinstance(names, list) and names and all(isinstance(n, str) for n in names)):
            raise _Fault('`approvers` is a list of names, such as ["ada", "grace"]', key)
        return tuple(dict.fromkeys(name.strip() for name in names))
    if key == "message" and value == "":
        return None
    if not isinstance(value, str) or not value.strip():
        raise _Fault(f"`{key}` is one text in quotes, and not empty", key)
    return _text(key, value.strip())


def _text(key: str, text: str) -> str:
    if len(text) > (most := MOST_CHARACTERS.get(key, 4096)):
        raise _Fault(f"`{key}` is longer than {most:,} characters", key)
    if key == "message":
        return text
    if key not in ("file", "directory"):
        text = " ".join(text.split())
    if hidden := [character for character in text if not character.isprintable()]:
        raise _Fault(f"`{key}` holds the invisible character {hidden[0]!a}", key)
    if key == "then":
        if text.lower() not in get_args(Then):
            raise _Fault(f"`then` is reject, require or allow, and not {text!r}", key)
        return text.lower()
    return _path_glob(key, text) if key in ("file", "directory") else text


def _path_glob(key: str, glob: str) -> str:
    """Paths are resolved before they are matched, so a glob that is not would match none."""
    if glob.startswith(("~", "$")) or ".." in glob.split("/"):
        raise _Fault(f"`{key}` takes no ~, variable or `..`: write the path out", key)
    if key == "directory" and not glob.startswith(("/", "*")):
        raise _Fault("`directory` is a whole path: begin it with / or *", key)
    below = "/*" * (key == "file" and glob.endswith("/"))
    parts = [part for part in glob.split("/") if part not in ("", ".")]
    if key == "file" and not parts and not below:
        raise _Fault('`file` names no file. For all, write "*"', key)
    return "/" * glob.startswith("/") + ("/".join(parts) + below).removeprefix("/")


def _suggestion(word: str, known: Collection[str]) -> str:
    close = get_close_matches(word.lower(), known, 1)
    return f". Is {close[0]!r} meant?" if close else ""


def _line_of(text: str, place: tuple[str | int, ...]) -> int:
    """tomllib keeps no positions. So this finds the shortest start of the file that has `place`."""
    lines = text.split("\n")

    def has_it(count: int) -> bool:
        # A start that ends inside a value is read to that value's end.
        for end in range(count, count + LONGEST_VALUE_LINES):
            with suppress(tomllib.TOMLDecodeError):
                value: Any = tomllib.loads("\n".join(lines[:end]) + "\n")
                try:
                    for step in place:
                        value = value[step]
                except LookupError:
                    return False
                return True
        return True

    return bisect_left(range(1, len(lines)), True, key=has_it) + 1
