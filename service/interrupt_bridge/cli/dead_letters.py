"""`dead-letters`: the entries that could not be used."""

from base64 import b64encode
from collections.abc import AsyncIterator
from dataclasses import asdict

import click

from interrupt_bridge.cli.connecting import client
from interrupt_bridge.cli.options import json_option, with_settings
from interrupt_bridge.cli.output import complain, print_json, say
from interrupt_bridge.display.visible_text import shorten
from interrupt_bridge.errors import BridgeError, SettingError
from interrupt_bridge.settings import RedisSettings
from interrupt_bridge.store.dead_letters import DeadLetter
from interrupt_bridge.store.reader import Reader


@click.group("dead-letters")
def dead_letters() -> None:
    """See, retry and drop the entries that could not be used."""


@dead_letters.command("list")
@with_settings(RedisSettings)
@json_option
async def list_letters(settings: RedisSettings, as_json: bool) -> None:
    """List dead letters with their reasons, oldest first.

    In JSON, a field that is not UTF-8 appears under `fields_base64`.
    """
    any_listed = False
    async for reader, letter in _letters(settings):
        any_listed = True
        if as_json:
            print_json({"stream": reader.stream, **_as_json(letter)})
            continue
        say((letter.id, "yellow"), f"  {reader.stream}  {letter.reason}")
        for name, value in letter.fields.items():
            text = (name + b": " + value[:1000]).decode(errors="backslashreplace")
            say((f"    {shorten(text, 200)}", "dim"))
    if not any_listed and not as_json:
        say("There are no dead letters.")


@dead_letters.command()
@with_settings(RedisSettings)
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Retry every dead letter.")
async def retry(settings: RedisSettings, ids: tuple[str, ...], everything: bool) -> None:
    """Move dead letters back to the end of their stream.

    One that still cannot be used becomes a dead letter again, with a new id.
    """
    await _each(settings, ids, everything, retry=True)


@dead_letters.command()
@with_settings(RedisSettings)
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Drop every dead letter.")
async def drop(settings: RedisSettings, ids: tuple[str, ...], everything: bool) -> None:
    """Delete dead letters for good. An agent that waits behind one is not told."""
    await _each(settings, ids, everything, retry=False)


async def _each(
    settings: RedisSettings, ids: tuple[str, ...], everything: bool, retry: bool
) -> None:
    if bool(ids) == everything:
        raise SettingError("give either ids from `dead-letters list`, or --all")
    unknown, done, cut = set(ids), 0, 0
    async for reader, letter in _letters(settings):
        if everything or letter.id in ids:
            unknown.discard(letter.id)
            if retry and letter.truncated:
                cut += 1
                complain(f"{letter.id} stays: it was too large, so only its start was kept")
            else:
                done += await (reader.retry if retry else reader.drop)(letter)
    say(f"{'Retried' if retry else 'Dropped'} {done}.")
    if unknown:
        raise BridgeError(f"no dead letter has the id {', '.join(sorted(unknown))}")
    if cut:
        raise BridgeError(f"{cut} could not be retried")


async def _letters(settings: RedisSettings) -> AsyncIterator[tuple[Reader, DeadLetter]]:
    async with client(settings) as bridge:
        for reader in bridge.scope:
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
