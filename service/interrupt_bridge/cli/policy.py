"""`policy`: what a team rejects, allows, or leaves to named people."""

import asyncio
from collections import Counter
from contextlib import suppress
from typing import Any, BinaryIO

import click

from interrupt_bridge.cli.connecting import client
from interrupt_bridge.cli.history import parse_since, since_option
from interrupt_bridge.cli.options import json_option, with_settings
from interrupt_bridge.cli.output import complain, print_json, print_lines, print_table, say
from interrupt_bridge.cli.typed_text import decoded
from interrupt_bridge.client import history
from interrupt_bridge.client.policies import UNREADABLE
from interrupt_bridge.client.scope import Scope
from interrupt_bridge.display.times import from_milliseconds
from interrupt_bridge.display.visible_text import shorten, spelled
from interrupt_bridge.doctor import streams as checks
from interrupt_bridge.errors import BridgeError, SettingError
from interrupt_bridge.jobs import polls
from interrupt_bridge.policy.entry import Entry
from interrupt_bridge.policy.file import parse
from interrupt_bridge.policy.ruling import rule
from interrupt_bridge.settings import RedisSettings
from interrupt_bridge.store.audit import Actor
from interrupt_bridge.store.policy import Policies
from interrupt_contracts.updates import Details

MAX_BYTES = 1024 * 1024
APPLIER_SECONDS = 4

file_argument = click.argument("file", type=click.File("rb"))


@click.group()
def policy() -> None:
    """Set, show and try the policy: what is rejected, allowed, or left to named people."""


@policy.command("set")
@with_settings(RedisSettings)
@file_argument
async def set_policy(settings: RedisSettings, file: BinaryIO) -> None:
    """Replace the policy of the streams given. It holds at once, also for prompts that wait.

    A file with any fault is refused whole. To have no policy, give a file with `policy = []`.
    """
    async with client(settings) as bridge:
        text, entries = await _read(file, bridge.scope)
        for store in bridge.scope:
            await Policies(store.connection, store.stream).set(text, len(entries), Actor.local())
            say(f"The policy of {store.stream} is set: {_counted(entries)}.")
        findings = []
        with suppress(TimeoutError):
            async with asyncio.timeout(APPLIER_SECONDS):
                async for _ in polls():
                    findings = await checks.policy(bridge.scope)
                    if all(each.ok for each in findings):
                        break
    for each in findings:
        if not each.ok:
            complain(f"warning: {each.text}. {each.remedy}")


@policy.command()
@with_settings(RedisSettings)
@json_option
async def show(settings: RedisSettings, as_json: bool) -> None:
    """Print the policy's file as it was set. With --json, print each entry."""
    async with client(settings) as bridge:
        for store in bridge.scope:
            stored = await Policies(store.connection, store.stream).current()
            if not stored.revision:
                complain(f"{store.stream} has no policy.")
                continue
            at = from_milliseconds(stored.set_at).astimezone()
            complain(f"The policy of {store.stream}, set by {stored.set_by} at {at:%F %T %Z}:")
            if as_json:
                for entry in stored.entries or ():
                    print_json({"stream": store.stream} | vars(entry))
            else:
                lines = stored.text.decode(errors="replace").rstrip().replace("\r\n", "\n")
                print_lines("\t".join(map(spelled, e.split("\t"))) for e in lines.split("\n"))
            if stored.entries is None:
                raise BridgeError(UNREADABLE)


@policy.command("try")
@with_settings(RedisSettings)
@file_argument
@since_option
@json_option
async def try_policy(
    settings: RedisSettings, file: BinaryIO, since: str | None, as_json: bool
) -> None:
    """Check a file, and say what it would have done to the history's prompts. It sets nothing."""
    query, rows = history.Query(parse_since(since) if since else None), []
    outcomes, matched = Counter[str | None](), set[str]()
    async with client(settings) as bridge:
        _, entries = await _read(file, bridge.scope)
        async for page in history.pages(bridge.scope, query):
            for row in (_tried(entries, record) for _, record in page):
                outcomes[row["then"]] += 1
                matched.update(row["names"])
                if as_json:
                    print_json(row)
                elif row["then"]:
                    rows.append(_for_people(row))
    if as_json:
        return
    if rows:
        print_table(rows)
    say(
        f"Of {outcomes.total():,} prompt(s), it would reject {outcomes['reject']:,}, require an"
        f" approver for {outcomes['require']:,}, allow {outcomes['allow']:,}, and leave"
        f" {outcomes[None]:,} as they are."
    )
    if unused := [entry.name for entry in entries if entry.name not in matched]:
        say(f"These entries decided none: {shorten(', '.join(unused), 1000)}")


async def _read(file: BinaryIO, scope: Scope) -> tuple[str, list[Entry]]:
    """The file's text and entries, if every stream can take them."""
    name = click.format_filename(getattr(file, "name", "-"))
    if len(raw := file.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise SettingError(f"{name}: a policy is at most 1 MiB")
    text, tokens = decoded(raw, name), await scope.keyring().listed()
    able = [(s, t.name) for s, t in tokens if t.allows("answer") and not t.has_expired]
    people = {n for _, n in able if n and all((stream, n) in able for stream in scope.stores)}
    try:
        return text, parse(text, people)
    except SettingError as error:
        raise SettingError(f"{name}, {error}") from None


def _counted(entries: list[Entry]) -> str:
    counts = Counter(entry.then for entry in entries)
    return ", ".join(f"{count:,} to {then}" for then, count in counts.items()) or "it has no entry"


def _tried(entries: list[Entry], record: history.Resolved) -> dict[str, Any]:
    details = Details.model_validate_json(bytes(record.details))
    ruling = rule(entries, record.runtime, record.type, details)
    was_approved = record.resolution == "replied" and record.reply != "reject"
    name = record.answered_by if record.verified else None
    refusal = ruling.refusal(
        "always" if record.reply == "always" else "once", name, record.requested_by
    )
    return {
        "stream": record.stream,
        "runtime": record.runtime,
        "request_id": record.request_id,
        "asked_at": record.asked_at,
        "prompt": details.display_message.partition("\n")[0],
        "then": ruling.then,
        "names": [entry.name for entry in ruling.entries],
        "was": record.reply or record.resolution,
        "answered_by": record.answered_by,
        "differs": bool(refusal) if was_approved else ruling.then == "allow",
    }


def _for_people(row: dict[str, Any]) -> dict[str, object]:
    by = f" by {row['answered_by']}" if row["answered_by"] else ""
    return {
        "asked": row["asked_at"],
        "runtime": row["runtime"],
        "would": row["then"],
        "entry": row["names"],
        "was": f"{row['was']}{by}{' (differs)' * row['differs']}",
        "prompt": shorten(row["prompt"], 100),
    }
