"""`feed`: events from a file into a stream."""

import io
import sys
from collections.abc import Iterator
from pathlib import Path

import click
from pydantic import ValidationError

from interrupt_bridge.cli.event_file import Item, open_text, read_events
from interrupt_bridge.cli.options import json_option, with_settings
from interrupt_bridge.cli.output import complain, print_json, say
from interrupt_bridge.errors import BridgeError, SettingError
from interrupt_bridge.jobs import in_thread
from interrupt_bridge.settings import RedisSettings, flag
from interrupt_bridge.store.connection import Connection
from interrupt_contracts.events import EntryFields


@click.command()
@with_settings(RedisSettings)
@click.argument("file", metavar="FILE|-")
@click.option("--runtime", metavar="NAME", help="The runtime that the events come from.")
@click.option("--task-id", metavar="ID", help="The A2A task, if the producer already has one.")
@click.option("--context-id", metavar="ID", help="The A2A context, likewise.")
@click.option("--directory", metavar="PATH", help="The sessions' working directory.")
@json_option
async def feed(settings: RedisSettings, file: str, as_json: bool, **extra: str | None) -> None:
    """Append the events in FILE, or standard input, to the stream.

    FILE holds JSON Lines, a JSON array or a saved SSE stream, in UTF-8 or UTF-16. A line that
    cannot be read is named and skipped, and the exit status is then 1. An event may have 8 MiB,
    and a file that is an array or indented 32 MiB.
    """
    stream, fields = settings.only_stream("`feed`"), _checked(extra)
    name = "standard input" if file == "-" else file
    sent = skipped = 0
    items = _items(_open(file))
    async with Connection(settings.redis()) as connection:
        # A pipe can stay silent for hours.
        while item := await in_thread(lambda: next(items, None)):
            if item.problem:
                skipped += 1
                complain(f"{name}, line {item.line}: {item.problem}")
                continue
            try:
                await connection.call("XADD", stream, "*", "event", item.event, *fields)
            except BridgeError as error:
                raise BridgeError(f"{error} (stopped at line {item.line})") from None
            sent += 1
    if as_json:
        print_json({"stream": stream, "sent": sent, "skipped": skipped})
    else:
        say(f"Sent {sent} event{'' if sent == 1 else 's'} to {stream}.")
    if skipped:
        raise BridgeError(f"{skipped} could not be read")


def _checked(extra: dict[str, str | None]) -> list[str]:
    fields = {name: value for name, value in extra.items() if value is not None}
    try:
        EntryFields.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise SettingError(f"{flag(str(first['loc'][0]))}: {first['msg']}") from None
    return [part for pair in fields.items() for part in pair]


def _open(file: str) -> io.BufferedReader:
    try:
        # A reader of its own: Python aborts at exit if a thread still waits on `sys.stdin`.
        source = io.FileIO(sys.stdin.fileno() if file == "-" else Path(file), closefd=file != "-")
    except OSError as error:
        raise SettingError(f"cannot read {file}: {error.strerror}") from None
    return io.BufferedReader(source)


def _items(source: io.BufferedReader) -> Iterator[Item]:
    try:
        with open_text(source) as text:
            yield from read_events(text)
    except OSError as error:
        raise BridgeError(f"reading failed: {error.strerror}") from None
