"""The history as CSV that is safe to open in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable

import msgspec

from interrupt_bridge.display import prompt_text
from interrupt_bridge.display.visible_text import spelled
from interrupt_bridge.store.history import Resolved

COLUMNS = (
    *("request_id", "stream", "runtime", "session_id", "task_id", "type"),
    *("asked_at", "resolved_at"),
    *("resolution", "reason", "reply", "answers", "message", "answered_by", "verified"),
    *("command", "directory", "details", "delivery", "requested_by", "via"),
)
MAX_CELL = 32_000
"""Excel spills a longer cell into the next row, where its rest would count as a formula."""
CUT = "… (cut: the JSON has it whole)"
BROKEN = '\r\n"ERROR: the download failed here, and this file is incomplete.\r\n'
"""Ends a download that broke off. Its quote is left open, so that a strict reader fails too."""
# Read with another separator than the comma, the quotes no longer hold a cell together. A cell
# then begins after each such separator and each line break, and loses quotes at its start.
_BEFORE_FORMULA = re.compile(r'(^|[;|\t\n])(?=(?:[^\S\t\n]|")*+[=+\-@\uff1d\uff0b\uff0d\uff20])')


def header() -> str:
    return _lines([COLUMNS])


def rows(entries: Iterable[Resolved]) -> str:
    return _lines(map(_row, entries))


def missing(why: str) -> str:
    """A row that stands for records which the file lacks. It has no `request_id`."""
    values = {"type": "missing", "details": why}
    return _lines([[_cell(values.get(name, "")) for name in COLUMNS]])


def _row(entry: Resolved) -> list[str]:
    details = msgspec.json.decode(entry.details)
    values = msgspec.structs.asdict(entry) | {
        "answers": entry.answers and json.dumps(entry.answers, ensure_ascii=False),
        "verified": str(entry.verified).lower(),
        "command": details.get("command"),
        "directory": details.get("directory"),
        "details": prompt_text.render(details),
    }
    return [_cell(values[name] or "") for name in COLUMNS]


def _cell(whole: str) -> str:
    text = whole[: MAX_CELL + 1]
    if not (text.isascii() and text.isprintable()):
        text = "\n".join(map(spelled, text.split("\n")))
    text = _BEFORE_FORMULA.sub(r"\1'", text)
    # Excel counts in UTF-16.
    if len(text) > MAX_CELL // 2 and len(units := text.encode("utf-16-le")) > 2 * MAX_CELL:
        return units[: 2 * MAX_CELL].decode("utf-16-le", "ignore") + CUT
    return text


def _lines(cells: Iterable[Iterable[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(cells)
    return text.getvalue()
