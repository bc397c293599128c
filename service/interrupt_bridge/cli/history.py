"""`history`: what was asked, what was answered, and by whom."""

import json
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import click
import msgspec

from interrupt_bridge.cli.options import client, json_option, with_settings
from interrupt_bridge.cli.output import complain, print_lines, say
from interrupt_bridge.client import history_csv
from interrupt_bridge.client.history import Query, Resolved
from interrupt_bridge.durations import parse_duration
from interrupt_bridge.errors import SettingError
from interrupt_bridge.lifecycle import prompt_text
from interrupt_bridge.lifecycle.visible_text import spelled
from interrupt_bridge.settings import RedisSettings


@click.command()
@with_settings(RedisSettings)
@click.option(
    "--since", metavar="WHEN", help="A duration such as 7d, or a date or time such as 2026-03-01."
)
@click.option("--by", metavar="NAME", help="Only this person's answers.")
@click.option("--runtime", metavar="NAME", help="Only this runtime's prompts.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe in a spreadsheet.")
async def history(
    given: RedisSettings,
    since: str | None,
    by: str | None,
    runtime: str | None,
    as_json: bool,
    as_csv: bool,
) -> None:
    """List the prompts that have been resolved, oldest first, each with its answer.

    Standard error says from when the record is complete.
    """
    if as_json and as_csv:
        raise SettingError("give --json or --csv, not both")
    query, found = Query(_moment(since) if since else None, by, runtime), False
    async with client(given) as bridge:
        if complete := await bridge.history_complete_since():
            complain(f"The history is complete since {complete.astimezone():%Y-%m-%d %H:%M:%S %Z}.")
        else:
            complain("warning: the history is incomplete: no worker that keeps one has caught up")
        if as_csv:
            sys.stdout.buffer.write(history_csv.header().encode())
        async for page in bridge.history_pages(query):
            found, entries = True, [entry for _, entry in page]
            if as_csv:
                sys.stdout.buffer.write(history_csv.rows(entries).encode())
            elif as_json:
                sys.stdout.buffer.write(_json_lines(entries))
            else:
                print_lines(map(_text, entries))
    if not (found or as_json or as_csv):
        say("There are no such records.")


def _moment(typed: str) -> datetime:
    if "-" in typed[1:]:
        with suppress(ValueError, OverflowError):
            return datetime.fromisoformat(typed.strip()).astimezone()
    try:
        return datetime.now(UTC) - timedelta(seconds=parse_duration(typed))
    except ValueError as error:
        raise SettingError(f"--since: {error}, or a date such as 2026-03-01") from None


def _json_lines(entries: list[Resolved]) -> bytes:
    lines = msgspec.json.Encoder().encode_lines(entries)
    if lines.isascii() and b"\x7f" not in lines:
        return lines
    # As the other commands' JSON is, so that nothing in it can steer a terminal.
    return "".join(f"{json.dumps(json.loads(line))}\n" for line in lines.split(b"\n")[:-1]).encode()


def _text(entry: Resolved) -> str:
    said = entry.reply or (f"expired ({entry.reason})" if entry.reason else entry.resolution)
    if entry.answers:
        said = json.dumps(entry.answers, ensure_ascii=False)
    line = f"{entry.resolved_at}  {entry.request_id}  {entry.runtime}  {said}"
    if entry.answered_by:
        # The mark goes first, where no name can imitate it.
        line += f"  by ({'verified' if entry.verified else 'unverified'}) {entry.answered_by}"
    message = f"\n    Message with the answer: {spelled(entry.message)}" if entry.message else ""
    prompt = prompt_text.render(msgspec.json.decode(entry.details)).replace("\n", "\n    ")
    return f"{spelled(line)}{message}\n    {prompt}"
