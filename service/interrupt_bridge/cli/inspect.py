"""`pending` and `status`: what is in Redis now."""

from dataclasses import asdict
from typing import Any

import click

from interrupt_bridge.cli.doubts import say_none_waits, warn_of_doubts
from interrupt_bridge.cli.options import client, connected, json_option, with_settings
from interrupt_bridge.cli.output import (
    duration,
    print_json,
    print_table,
    print_waiting,
    say,
)
from interrupt_bridge.settings import RedisSettings
from interrupt_bridge.store.cursors import Cursors
from interrupt_bridge.store.mailbox import Mailbox
from interrupt_contracts.updates import LogEntry


@click.command()
@with_settings(RedisSettings)
@json_option
async def pending(given: RedisSettings, as_json: bool) -> None:
    """List the prompts that wait for a person, oldest first.

    If the list may be incomplete, standard error says why.
    """
    answerable: dict[tuple[str, str], bool] = {}
    async with client(given) as bridge:
        doubted = await warn_of_doubts(bridge)
        async for update in bridge.pending():
            if (runtime := (update.stream, update.metadata.bridge.runtime)) not in answerable:
                answerable[runtime] = await bridge.takes_answers(*runtime)
            if as_json:
                print_json(LogEntry(status_update=update).to_wire())
            else:
                print_waiting(update, offline=not answerable[runtime])
    if not answerable and not as_json:
        say_none_waits(doubted)


@click.command()
@with_settings(RedisSettings)
@json_option
async def status(given: RedisSettings, as_json: bool) -> None:
    """Show each stream's lag, prompts, workers, runtimes and notifications."""
    async with connected(given.redis()) as connection:
        mailboxes = [Mailbox(connection, stream) for stream in given.stream]
        streams = [await mailbox.status() for mailbox in mailboxes]
        runtimes = {mailbox.stream: await _runtimes(mailbox) for mailbox in mailboxes}
        targets = {name: await _targets(Cursors(connection, name)) for name in given.stream}
    if as_json:
        for stream in streams:
            print_json(
                asdict(stream)
                | {"runtimes": runtimes[stream.stream], "targets": targets[stream.stream]}
            )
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
    if rows := [
        (name, stream, *each.values())
        for stream, named in targets.items()
        for name, each in named.items()
    ]:
        say()
        header = "TARGET", "STREAM", "NOTIFIER", "LAG", "GAPS", "PROBLEM"
        print_table(header, ([("" if cell is None else cell) for cell in row] for row in rows))


async def _targets(cursors: Cursors) -> dict[str, dict[str, Any]]:
    now, last = await cursors.now(), await cursors.last_offset()
    return {
        name: {"notifier": place.owner if place.until > now else "offline", "lag": place.lag(last)}
        | {"gaps": place.gaps, "problem": place.problem}
        for name, place in sorted((await cursors.places()).items())
    }


def _print_runtimes(runtimes: list[tuple[str, str, dict[str, Any]]]) -> None:
    rows, gaps = [], []
    for stream, name, runtime in runtimes:
        policy, commands = runtime["subagent_policy"], ", ".join(runtime["commands"])
        owner = runtime["owner"] if runtime["connected"] else "offline"
        mode = " ".join(f"{k}={v}" for k, v in runtime["options"].items()) or "the agent's own"
        rows.append((name, stream, owner, commands, policy["state"], mode))
        problems = runtime["problems"] if runtime["connected"] else []
        gaps += [f"{name}: {gap}" for gap in (*problems, *policy["gaps"])]
    print_table(("RUNTIME", "STREAM", "CONNECTOR", "COMMANDS", "SUBAGENT POLICY", "MODE"), rows)
    for gap in gaps:
        say((gap, "yellow"))


async def _runtimes(mailbox: Mailbox) -> dict[str, dict[str, Any]]:
    now = await mailbox.now()
    return {
        name: {
            "connected": connector.until > now,
            **connector.model_dump(exclude={"until", "identity", "confirms"}),
        }
        for name, connector in sorted((await mailbox.connectors()).items())
    }
