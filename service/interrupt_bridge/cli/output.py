"""Printing. Agents' text is shown as text: nothing in it can steer the terminal."""

import json
import os
import re
import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from interrupt_bridge.lifecycle import prompt_text
from interrupt_bridge.lifecycle.visible_text import spelled
from interrupt_contracts.updates import Details, Interrupt, StatusUpdate

Piece = str | tuple[str, str]
"""Text, or text and its style: a colour, `bold` or `dim`."""


def say(*pieces: Piece) -> None:
    """Print one line."""
    _write(["".join(map(_styled, pieces))])


def stream_text(text: str) -> None:
    """Print an agent's running text, with its own line ends and tabs, and add none."""
    pieces = re.split(r"([\n\t])", text)
    _write(["".join(piece if piece in "\n\t" else spelled(piece) for piece in pieces)], end=False)


def print_lines(lines: Iterable[str]) -> None:
    """For text that has been through `spelled` already."""
    _write(list(lines))


def complain(text: str) -> None:
    click.echo(spelled(text), err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value))


def print_table(headers: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    # Few commands need these, and all would wait for them.
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*headers, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(spelled(str(cell))) for cell in row))
    # Names are there to be copied, so none is folded or cut.
    Console(width=10_000).print(table)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=max(int(seconds), 0)))


def print_prompt(details: Details, *lead: Piece) -> None:
    """Print all that a prompt asks. `lead` goes before its summary."""
    summary, *rest = prompt_text.render(details.to_wire()).split("\n")
    lines, in_diff = ["".join(map(_styled, (*lead, (summary, "yellow"))))], False
    for line in rest:
        in_diff = line == "Diff:" or (in_diff and line.startswith(" "))
        colour = {"+": "green", "-": "red"}.get(line[4:5], "") if in_diff else ""
        lines.append(_styled((f"    {line}", "bold" if line.startswith("Warning") else colour)))
    _write(lines)


def print_waiting(update: StatusUpdate, *, offline: bool = False) -> None:
    """An asked update: who has waited for how long, and the whole prompt."""
    interrupt = update.interrupt
    assert interrupt is not None
    assert interrupt.details is not None
    waited = duration((datetime.now(UTC) - update.status.timestamp).total_seconds())
    who = asker(update.metadata.shared.session.id, interrupt)
    say(
        (interrupt.request_id, "yellow"),
        f"  {interrupt.type}, waiting {waited}, ",
        ("connector offline, " if offline else "", "red"),
        f"from {update.metadata.bridge.runtime}/{who}",
    )
    print_prompt(interrupt.details, "    ")


def asker(session_id: str, interrupt: Interrupt) -> str:
    subagent = interrupt.subagent
    return f"{session_id} > {subagent.title or subagent.session_id}" if subagent else session_id


def _styled(piece: Piece) -> str:
    text, style = (piece, "") if isinstance(piece, str) else piece
    if not style or not text or not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return spelled(text)
    options: dict[str, Any] = {style: True} if style in ("bold", "dim") else {"fg": style}
    return click.style(spelled(text), **options)


def _write(lines: list[str], end: bool = True) -> None:
    # A terminal that lacks a character gets its escape, and never a question mark in its place.
    encoding = sys.stdout.encoding or "utf-8"
    click.echo("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding), nl=end)
