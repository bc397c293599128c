"""`status`: what is in Redis now."""

from dataclasses import asdict
from shlex import quote
from typing import Any

import click

from interrupt_bridge.cli.connecting import client
from interrupt_bridge.cli.options import json_option, with_settings
from interrupt_bridge.cli.output import (
    complain,
    duration,
    print_json,
    print_table,
    say,
)
from interrupt_bridge.client import runtimes
from interrupt_bridge.client.runtimes import RuntimeInfo
from interrupt_bridge.doctor import streams as checks
from interrupt_bridge.settings import RedisSettings
from interrupt_bridge.store.cursors import Cursors
from interrupt_bridge.store.reader import StreamStatus


@click.command()
@with_settings(RedisSettings)
@json_option
async def status(settings: RedisSettings, as_json: bool) -> None:
    """Show each stream's lag, prompts, workers, runtimes and notifications.

    Standard error says if no worker reads a stream, or if its name may be misspelt.
    """
    async with client(settings) as bridge:
        streams = await bridge.scope.each(lambda store: store.status())
        listed = await runtimes.listed(bridge.scope, quietly=False)
        of_streams = await bridge.scope.each(lambda s: _targets(Cursors(s.connection, s.stream)))
        targets = dict(zip(bridge.scope.stores, of_streams, strict=True))
        unread = await checks.unread_elsewhere(bridge.scope, only_alike=True)
        for each in (
            *await checks.workers(bridge.scope),
            *unread,
            *await checks.policy(bridge.scope),
        ):
            if not each.ok:
                complain(f"warning: {each.text}. {each.remedy}")
    if as_json:
        for stream in streams:
            its = {each.name: each.to_json() for each in listed if each.stream == stream.stream}
            print_json(asdict(stream) | {"runtimes": its, "targets": targets[stream.stream]})
        return
    print_table(list(map(_stream_row, streams)))
    for stream in streams:
        if cut := stream.history_cut:
            lost = f"{cut:,} record(s) of the history were removed early, for lack of room"
            say((f"{stream.stream}: {lost}", "yellow"))
    if listed:
        say()
        _print_runtimes(listed)
    if rows := [
        {"target": name, "stream": stream} | each
        for stream, named in targets.items()
        for name, each in named.items()
    ]:
        say()
        print_table(rows)


def _stream_row(s: StreamStatus) -> dict[str, object]:
    row: dict[str, object] = {"stream": s.stream, "lag": s.lag, "pending": s.pending}
    row |= {"oldest": duration(s.oldest_pending_seconds), "tasks": s.open_tasks}
    return row | {"dead": s.dead_letters, "lost": s.lost, "workers": s.workers or "none"}


async def _targets(cursors: Cursors) -> dict[str, dict[str, Any]]:
    now, last = await cursors.now(), await cursors.last_offset()
    return {
        name: {"notifier": place.owner if place.until > now else "offline", "lag": place.lag(last)}
        | {"gaps": place.gaps, "given_up": place.given_up, "problem": place.problem}
        for name, place in sorted((await cursors.places()).items())
    }


def _print_runtimes(listed: list[RuntimeInfo]) -> None:
    rows, warnings = [], []
    for each in listed:
        declared, policy = each.declared, each.declared.subagent_policy
        owner = declared.owner if each.connected else each.state
        mode = " ".join(f"{k}={v}" for k, v in declared.options.items()) or "the agent's own"
        row: dict[str, object] = {"runtime": each.name, "stream": each.stream, "connector": owner}
        rows.append(
            row | {"commands": declared.commands, "subagent policy": policy.state, "mode": mode}
        )
        warnings += [f"{each.name}: Away is on"] * each.away
        problems = declared.problems if each.connected else []
        warnings += [f"{each.name}: {text}" for text in (*problems, *policy.gaps)]
        if each.warning:
            warnings += [each.warning, f"  If it will not come back: `dismiss {quote(each.name)}`"]
    print_table(rows)
    for warning in warnings:
        say((warning, "yellow"))
