"""`history`: what was asked, what was answered, and by whom."""

import json
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import click
import msgspec

from interrupt_bridge.cli.connecting import operations
from interrupt_bridge.cli.options import json_option, with_settings
from interrupt_bridge.cli.output import complain, print_lines, say
from interrupt_bridge.client.history import Resolved
from interrupt_bridge.client.history import csv_file as history_csv
from interrupt_bridge.display import prompt_text
from interrupt_bridge.display.visible_text import spelled
from interrupt_bridge.errors import SettingError
from interrupt_bridge.settings import PersonSettings
from interrupt_bridge.settings.durations import parse_duration
from interrupt_contracts import api

since_option = click.option(
    "--since", metavar="WHEN", help="A duration such as 7d, or a date or time such as 2026-03-01."
)


@click.command()
@with_settings(PersonSettings)
@since_option
@click.option("--by", metavar="NAME", help="Only this person's answers.")
@click.option("--runtime", metavar="NAME", help="Only this runtime's prompts.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe in a spreadsheet.")
async def history(
    settings: PersonSettings,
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
    query = api.WhichRecords(since=parse_since(since) if since else None, by=by, runtime=runtime)
    any_listed = False
    async with operations(settings) as bridge:
        kept = await bridge.completeness(api.Where())
        if complete := kept.complete_since:
            complain(f"The history is complete since {complete.astimezone():%Y-%m-%d %H:%M:%S %Z}.")
        else:
            complain("warning: the history is incomplete: no worker has begun it")
        if kept.cut != 0:
            complain(
                f"warning: {kept.cut or 'some'} earlier record(s) were removed for lack of room:"
                " raise --history-bytes, or Redis's maxmemory"
            )
        if as_csv:
            sys.stdout.buffer.write(history_csv.header().encode())
        async for entries in bridge.records(query):
            if isinstance(entries, api.Unreadable):
                _report(entries.stream, entries.unreadable)
                continue
            any_listed = True
            if as_csv:
                sys.stdout.buffer.write(history_csv.rows(entries).encode())
            elif as_json:
                sys.stdout.buffer.write(_json_lines(entries))
            else:
                print_lines(map(_text, entries))
    if not (any_listed or as_json or as_csv):
        say("There are no such records.")


def _report(stream: str, record_id: str) -> None:
    complain(f"warning: record {record_id} of stream {stream!r} cannot be read, and is left out")


def parse_since(typed: str) -> datetime:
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
    if entry.delivery in ("presumed", "unconfirmed"):
        ended = f"; then expired ({entry.reason})" if entry.reason else ""
        said = said if entry.reply or entry.answers else "rejected"
        said = f"{said} (delivery {entry.delivery}{ended})"
    line = f"{entry.resolved_at}  {entry.request_id}  {entry.runtime}  {said}"
    if entry.answered_by:
        # The mark goes first, where no name can imitate it.
        line += f"  by ({'verified' if entry.verified else 'unverified'}) {entry.answered_by}"
    message = f"\n    Message with the answer: {spelled(entry.message)}" if entry.message else ""
    if entry.via:
        message += f"\n    Answered via: {entry.via}"
    if entry.requested_by:
        message += f"\n    Requested by: {spelled(entry.requested_by)}"
    prompt = prompt_text.render(msgspec.json.decode(entry.details)).replace("\n", "\n    ")
    return f"{spelled(line)}{message}\n    {prompt}"
