"""Printing. Agents' text is shown as text: nothing in it can steer the terminal."""

import json
import unicodedata
from collections.abc import Iterable
from datetime import timedelta

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from interrupt_contracts.updates import Details, Interrupt

# Controls, invisible formatting such as right-to-left overrides, and line separators.
_UNSAFE = ("Cc", "Cf", "Cs", "Zl", "Zp")

console = Console(markup=False, highlight=False, emoji=False)


def plain(text: str) -> str:
    """One line in which every invisible character is spelled out."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _UNSAFE else c for c in text)


def say(*pieces: str | tuple[str, str]) -> None:
    """Print one line. A pair is a text and its style."""
    styled = ((piece, "") if isinstance(piece, str) else piece for piece in pieces)
    line = Text.assemble(*((plain(text), style) for text, style in styled))
    console.print(line, soft_wrap=True)


def complain(text: str) -> None:
    click.echo(plain(text), err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value))


def print_table(headers: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    table = Table(*headers, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(plain(str(cell))) for cell in row))
    # Names are there to be copied, so none is folded or cut.
    Console(width=10_000).print(table)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=max(int(seconds), 0)))


def subject(details: Details | None) -> str:
    """What an interrupt asks, with a command in full."""
    if details is None:
        return ""
    if details.command:
        return f"Allow {details.permission}: {details.command}"
    return details.display_message


def print_prompt(details: Details, indent: str = "") -> None:
    """Print all that a prompt asks."""
    say(indent, (subject(details), "yellow"))
    for line in details.diff.split("\n") if details.diff else ():
        say(indent, (line.expandtabs(), {"+": "green", "-": "red"}.get(line[:1], "")))
    if details.diff_truncated:
        say(indent, ("The diff goes on beyond what is shown.", "bold"))
    if details.always:
        say(indent, (f"`always` allows: {', '.join(details.always)}", "dim"))


def asker(session_id: str, interrupt: Interrupt) -> str:
    subagent = interrupt.subagent
    return f"{session_id} > {subagent.title or subagent.session_id}" if subagent else session_id
