"""The history as CSV that is safe to open in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable

import msgspec

from interrupt_bridge.lifecycle import prompt_text
from interrupt_bridge.lifecycle.visible_text import spelled
from interrupt_bridge.store.history import Resolved

COLUMNS = (
    *(
        "request_id",
        "stream",
        "runtime",
        "session_id",
        "task_id",
        "type",
        "asked_at",
        "resolved_at",
    ),
    *("resolution", "reason", "reply", "answers", "message", "answered_by", "verified"),
    *("command", "directory", "details"),
)
MAX_CELL = 32_000
"""Excel spills a longer cell into the next row, where its rest would count as a formula."""
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def header() -> str:
    return _lines([COLUMNS])


def rows(entries: Iterable[Resolved]) -> str:
    return _lines(map(_row, entries))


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


def _cell(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        text = "\n".join(map(spelled, text.split("\n")))
    # Excel counts in UTF-16.
    if len(text) > MAX_CELL // 2 and len(units := text.encode("utf-16-le")) > 2 * MAX_CELL:
        text = (
            units[: 2 * MAX_CELL].decode("utf-16-le", "ignore") + "… (cut: the JSON has it whole)"
        )
    return f"'{text}" if _FORMULA.match(text) else text


def _lines(cells: Iterable[Iterable[str]]) -> str:
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(cells)
    return text.getvalue()
