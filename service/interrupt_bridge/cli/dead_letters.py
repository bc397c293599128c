"""`dead-letters`: the entries that could not be used."""

from base64 import b64encode
from collections.abc import AsyncIterator
from dataclasses import asdict

import click

from interrupt_bridge.cli.options import connected, json_option, with_settings
from interrupt_bridge.cli.output import complain, print_json, say
from interrupt_bridge.errors import BridgeError, SettingError
from interrupt_bridge.lifecycle.visible_text import shorten
from interrupt_bridge.settings import RedisSettings
from interrupt_bridge.store.dead_letters import DeadLetter
from interrupt_bridge.store.reader import Reader


@click.group("dead-letters")
def dead_letters() -> None:
    """See, retry and drop the entries that could not be used."""


@dead_letters.command("list")
@with_settings(RedisSettings)
@json_option
async def list_letters(given: RedisSettings, as_json: bool) -> None:
    """List dead letters with their reasons, oldest first.

    In JSON, a field that is not UTF-8 appears under `fields_base64`.
    """
    found = False
    async for reader, letter in _letters(given):
        found = True
        if as_json:
            print_json({"stream": reader.stream, **_as_json(letter)})
            continue
        say((letter.id, "yellow"), f"  {reader.stream}  {letter.reason}")
        for name, value in letter.fields.items():
            text = (name + b": " + value[:1000]).decode(errors="backslashreplace")
            say((f"    {shorten(text, 200)}", "dim"))
    if not found and not as_json:
        say("There are no dead letters.")


@dead_letters.command()
@with_settings(RedisSettings)
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Retry every dead letter.")
async def retry(given: RedisSettings, ids: tuple[str, ...], everything: bool) -> None:
    """Move dead letters back to the end of their stream.

    One that still cannot be used becomes a dead letter again, with a new id.
    """
    retried = cut = 0
    try:
        async for reader, letter in _chosen(given, ids, everything):
            if letter.truncated:
                cut += 1
                complain(f"{letter.id} stays: it was too large, so only its start was kept")
            else:
                retried += await reader.retry(letter)
    except _UnknownLetter:
        say(f"Retried {retried}.")
        raise
    say(f"Retried {retried}.")
    if cut:
        raise BridgeError(f"{cut} could not be retried")


@dead_letters.command()
@with_settings(RedisSettings)
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Drop every dead letter.")
async def drop(given: RedisSettings, ids: tuple[str, ...], everything: bool) -> None:
    """Delete dead letters for good. An agent that waits behind one is not told."""
    dropped = 0
    try:
        async for reader, letter in _chosen(given, ids, everything):
            dropped += await reader.drop(letter)
    except _UnknownLetter:
        say(f"Dropped {dropped}.")
        raise
    say(f"Dropped {dropped}.")


class _UnknownLetter(BridgeError):
    """Raised once the letters that do exist have been dealt with."""


async def _chosen(
    given: RedisSettings, ids: tuple[str, ...], everything: bool
) -> AsyncIterator[tuple[Reader, DeadLetter]]:
    if bool(ids) == everything:
        raise SettingError("give either ids from `dead-letters list`, or --all")
    unknown = set(ids)
    async for reader, letter in _letters(given):
        if everything or letter.id in ids:
            unknown.discard(letter.id)
            yield reader, letter
    if unknown:
        raise _UnknownLetter(f"no dead letter has the id {', '.join(sorted(unknown))}")


async def _letters(given: RedisSettings) -> AsyncIterator[tuple[Reader, DeadLetter]]:
    async with connected(given.redis()) as connection:
        for stream in given.stream:
            reader = Reader(connection, stream)
            async for letter in reader.dead_letters():
                yield reader, letter


def _as_json(letter: DeadLetter) -> dict[str, object]:
    text, binary = {}, {}
    for raw_name, value in letter.fields.items():
        name = raw_name.decode(errors="backslashreplace")
        try:
            text[name] = value.decode()
        except UnicodeDecodeError:
            binary[name] = b64encode(value).decode()
    return asdict(letter) | {"fields": text, "fields_base64": binary}
