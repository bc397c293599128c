"""Printing. Agents' text is shown as text: nothing in it can steer the terminal."""

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from interrupt_bridge.display import prompt_text
from interrupt_bridge.display.visible_text import spelled
from interrupt_bridge.findings import Finding
from interrupt_contracts.api import PolicyNote
from interrupt_contracts.updates import Details, Interrupt, StatusUpdate

Piece = str | tuple[str, str]
"""Text, or text and its style: a colour, `bold` or `dim`."""


def say(*pieces: Piece) -> None:
    """Print one line."""
    print_lines([styled(*pieces)])


def styled(*pieces: Piece) -> str:
    return "".join(map(_styled, pieces))


def stream_text(text: str) -> None:
    """Print an agent's running text, with its own line ends and tabs, and add none."""
    pieces = re.split(r"([\n\t])", text)
    print_lines(
        ["".join(piece if piece in "\n\t" else spelled(piece) for piece in pieces)], end=False
    )


def print_lines(lines: Iterable[str], end: bool = True) -> None:
    """For text that has been through `spelled` already."""
    click.echo(encoded("\n".join(lines)), nl=end)


def complain(text: str) -> None:
    click.echo(spelled(text), err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value))


def print_table(rows: Sequence[Mapping[str, object]]) -> None:
    # Few commands need these, and all would wait for them.
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*map(str.upper, rows[0]), box=None, pad_edge=False)
    for row in rows:
        cells = (", ".join(v) if isinstance(v, list | tuple) else v for v in row.values())
        table.add_row(*(Text(spelled("" if cell is None else str(cell))) for cell in cells))
    # Names are there to be copied, so none is folded or cut.
    Console(width=10_000).print(table)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=max(int(seconds), 0)))


def prompt_lines(details: Details, *lead: Piece) -> list[str]:
    """All that a prompt asks. `lead` goes before its summary."""
    summary, *rest = prompt_text.render(details.to_wire()).split("\n")
    lines, in_diff = [styled(*lead, (summary, "yellow"))], False
    for line in rest:
        in_diff = line == "Diff:" or (in_diff and line.startswith(" "))
        colour = {"+": "green", "-": "red"}.get(line[4:5], "") if in_diff else ""
        lines.append(_styled((f"    {line}", "bold" if line.startswith("Warning") else colour)))
    return lines


def print_waiting(
    update: StatusUpdate, *, offline: bool = False, policy: PolicyNote | None = None
) -> None:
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
    if policy:
        say("  ", (policy.text, "bold"))
    print_lines(prompt_lines(interrupt.details, "    "))


def finding_lines(finding: Finding) -> list[str]:
    mark = ("note", "yellow") if finding.remedy else ("ok  ", "green")
    line = styled(mark if finding.ok else ("FAIL", "red"), f"  {finding.check}: {finding.text}")
    return [line, styled(f"      {finding.remedy}")] if finding.remedy else [line]


def asker(session_id: str, interrupt: Interrupt) -> str:
    subagent = interrupt.subagent
    return f"{session_id} > {subagent.title or subagent.session_id}" if subagent else session_id


def _styled(piece: Piece) -> str:
    text, style = (piece, "") if isinstance(piece, str) else piece
    if not style or not text or not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return spelled(text)
    options: dict[str, Any] = {style: True} if style in ("bold", "dim") else {"fg": style}
    return click.style(spelled(text), **options)


def encoded(text: str) -> bytes:
    """A terminal that lacks a character gets its escape, and never a question mark in its place."""
    return text.encode(sys.stdout.encoding or "utf-8", "backslashreplace")
