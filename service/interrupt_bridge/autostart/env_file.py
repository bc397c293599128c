"""The service's variables, in a file that only its owner can read and that people also edit."""

import json
import os
import re
import tempfile
from collections.abc import Mapping
from io import StringIO
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from interrupt_bridge.errors import SettingError
from interrupt_bridge.settings.values import NOT_UTF8

MAX_BYTES = 1024 * 1024
NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
HEADER = "# The service's settings. After a change, run `interrupt-bridge service restart`.\n"
CURLY_QUOTES = tuple("\u2018\u2019\u201c\u201d\u201e")


def read(path: Path) -> dict[str, str]:
    return {_name(line): line.value or "" for line in _lines(path) if line.key}


def write(path: Path, variables: Mapping[str, str]) -> None:
    """Comments, and the lines whose values stay, are kept as they were typed."""
    left, kept = dict(variables), []
    for line in _lines(path):
        if not line.key or variables.get(_name(line)) == line.value:
            left.pop(_name(line), None)
            kept.append(line.original.string.rstrip("\n") + "\n")
    added = [f"{name}={_quoted(value)}\n" for name, value in left.items()]
    write_private(path, "".join([*(kept or [HEADER]), *added]).encode())


def write_private(path: Path, content: bytes) -> None:
    """In one step, and never readable by others. A link, as to a folder of dotfiles, stays one."""
    path = path.resolve()
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        new = Path(folder, path.name)
        with new.open("wb") as file:
            os.fchmod(file.fileno(), 0o600)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        new.replace(path)


def _lines(path: Path) -> list[Binding]:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise SettingError(f"{path} is over {MAX_BYTES:,} bytes")
        text = raw.decode(json.detect_encoding(raw))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise SettingError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingError(f"{path}: {NOT_UTF8}") from None
    lines = list(parse_stream(StringIO(text, newline=None)))
    for line in lines:
        if problem := _problem(line):  # Not the line itself, which may hold a secret.
            typed = line.original.string
            number = line.original.line + typed.removesuffix(typed.lstrip()).count("\n")
            raise SettingError(f"{path}, line {number}: {problem}")
    return lines


def _problem(line: Binding) -> str | None:
    if line.key is None and not line.error:
        return None
    if line.value is None or not NAME.fullmatch(line.key or "") or "\0" in line.value:
        return "expected NAME=value, or NAME='value'"
    if line.value.startswith(CURLY_QUOTES):
        return "the editor has put curly quotes around the value: use straight ones"
    if line.key == "PATH" and re.search(r"(^|:)[$~]", line.value):
        return "$ and ~ are not expanded here: write each folder of PATH in full"
    return None


def _name(line: Binding) -> str:
    """Settings are read in either case."""
    name = line.key or ""
    return name.upper() if name.upper().startswith("BRIDGE_") else name


def _quoted(value: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", value) + "'"
