"""`pending`, `status` and `dead-letters`: what is in Redis now."""

from base64 import b64encode
from collections.abc import AsyncIterator
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import click

from interrupt_bridge.cli.options import client, connected, json_option, with_settings
from interrupt_bridge.cli.output import (
    asker,
    complain,
    duration,
    print_json,
    print_table,
    say,
    subject,
)
from interrupt_bridge.errors import BridgeError, SettingError
from interrupt_bridge.lifecycle.details import shorten
from interrupt_bridge.settings import RedisSettings
from interrupt_bridge.store.dead_letters import DeadLetter
from interrupt_bridge.store.mailbox import Mailbox
from interrupt_bridge.store.reader import Reader
from interrupt_contracts.updates import LogEntry


@click.command()
@with_settings(RedisSettings)
@json_option
async def pending(given: RedisSettings, as_json: bool) -> None:
    """List the prompts that wait for a person, oldest first."""
    found = False
    async with client(given) as bridge:
        async for update in bridge.pending():
            found, interrupt = True, update.interrupt
            if as_json:
                print_json(LogEntry(status_update=update).to_wire())
            elif interrupt:
                waited = duration((datetime.now(UTC) - update.status.timestamp).total_seconds())
                who = asker(update.metadata.shared.session.id, interrupt)
                where = f"{update.metadata.bridge.runtime}/{who}"
                say(
                    (interrupt.request_id, "yellow"),
                    f"  {interrupt.type}, waiting {waited}, from {where}",
                )
                say(f"    {subject(interrupt.details)}")
    if not found and not as_json:
        say("Nothing is waiting.")


@click.command()
@with_settings(RedisSettings)
@json_option
async def status(given: RedisSettings, as_json: bool) -> None:
    """Show each stream's lag, prompts, workers and runtimes."""
    async with connected(given.redis()) as connection:
        mailboxes = [Mailbox(connection, stream) for stream in given.stream]
        streams = [await mailbox.status() for mailbox in mailboxes]
        runtimes = {mailbox.stream: await _runtimes(mailbox) for mailbox in mailboxes}
    if as_json:
        for stream in streams:
            print_json(asdict(stream) | {"runtimes": runtimes[stream.stream]})
        return
    print_table(
        ("STREAM", "LAG", "PENDING", "OLDEST", "TASKS", "DEAD", "LOST", "WORKERS"),
        (
            (
                *(s.stream, s.lag, s.pending, duration(s.oldest_pending_seconds), s.open_tasks),
                *(s.dead_letters, s.lost, ", ".join(s.workers) or "none"),
            )
            for s in streams
        ),
    )
    if any(runtimes.values()):
        say()
        _print_runtimes(
            [(stream, *each) for stream, named in runtimes.items() for each in named.items()]
        )


def _print_runtimes(runtimes: list[tuple[str, str, dict[str, Any]]]) -> None:
    rows, gaps = [], []
    for stream, name, runtime in runtimes:
        policy, commands = runtime["subagent_policy"], ", ".join(runtime["commands"])
        owner = runtime["owner"] if runtime["connected"] else "offline"
        rows.append((name, stream, owner, commands, policy["state"]))
        gaps += [f"{name}: {gap}" for gap in policy["gaps"]]
    print_table(("RUNTIME", "STREAM", "CONNECTOR", "COMMANDS", "SUBAGENT POLICY"), rows)
    for gap in gaps:
        say((gap, "yellow"))


async def _runtimes(mailbox: Mailbox) -> dict[str, dict[str, Any]]:
    now = await mailbox.now()
    return {
        name: {"connected": connector.until > now, **connector.model_dump(exclude={"until"})}
        for name, connector in sorted((await mailbox.connectors()).items())
    }


@click.group("dead-letters")
def dead_letters() -> None:
    """See and retry the entries that could not be used."""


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
    if bool(ids) == everything:
        raise SettingError("give either ids from `dead-letters list`, or --all")
    unknown, retried, cut = set(ids), 0, 0
    async for reader, letter in _letters(given):
        if everything or letter.id in ids:
            unknown.discard(letter.id)
            if letter.truncated:
                cut += 1
                complain(f"{letter.id} stays: it was too large, so only its start was kept")
            else:
                retried += await reader.retry(letter)
    say(f"Retried {retried}.")
    if unknown:
        raise BridgeError(f"no dead letter has the id {', '.join(sorted(unknown))}")
    if cut:
        raise BridgeError(f"{cut} could not be retried")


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
