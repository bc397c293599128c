"""`watch`: a live timeline of updates."""

import click

from interrupt_bridge import Client
from interrupt_bridge.cli.connecting import client
from interrupt_bridge.cli.options import json_option, with_settings
from interrupt_bridge.cli.output import asker, print_json, print_lines, prompt_lines, styled
from interrupt_bridge.client.interrupts import After
from interrupt_bridge.errors import BridgeError, LogGap
from interrupt_bridge.jobs import run_together, until_signalled
from interrupt_bridge.settings import RedisSettings
from interrupt_contracts.updates import LogEntry, StatusUpdate

COLOURS = {"input-required": "yellow", "completed": "green", "failed": "red", "canceled": "red"}


@click.command()
@with_settings(RedisSettings)
@click.option(
    "--after",
    metavar="[STREAM=]OFFSET",
    multiple=True,
    help="First show what came after this offset; 0 shows all that is kept.  [repeatable]",
)
@json_option
async def watch(settings: RedisSettings, after: tuple[str, ...], as_json: bool) -> None:
    """Show status updates as they happen, until Ctrl-C."""
    start: After = None
    if len(after) == 1 and "=" not in after[0]:
        start = after[0]
    elif after:
        start = {name: offset for name, _, offset in (item.rpartition("=") for item in after)}
    async with client(settings) as bridge:
        try:
            await run_together(_timeline(bridge, start, as_json), until_signalled())
        except LogGap as gap:
            hint = "`pending` lists what waits now, and `--after 0` shows all that is kept"
            raise BridgeError(f"{gap}: {hint}") from None


async def _timeline(bridge: Client, after: After, as_json: bool) -> None:
    async for update in bridge.subscribe(after):
        if as_json:
            print_json(LogEntry(status_update=update).to_wire())
        else:
            print_lines(lines_of(update))


def lines_of(update: StatusUpdate) -> list[str]:
    state = update.status.state.removeprefix("TASK_STATE_").lower().replace("_", "-")
    who, what = update.metadata.shared.session.id, ""
    if interrupt := update.interrupt:
        who = asker(who, interrupt)
        what = f"{interrupt.phase} {interrupt.request_id}: "
        by = interrupt.answered_by and f"by {interrupt.answered_by}"
        outcome = interrupt.resolution, interrupt.reply, interrupt.reason, by
        what += " ".join(filter(None, outcome))
    elif update.status.message:
        what = " ".join(part.text or "" for part in update.status.message.parts)
    line = (
        (f"{update.status.timestamp.astimezone():%H:%M:%S}  {update.offset}  ", "dim"),
        (f"{state:<16}", COLOURS.get(state, "cyan")),
        (who, "dim"),
        f"  {what}" if what else "",
    )
    if interrupt and interrupt.details:
        return prompt_lines(interrupt.details, *line)
    return [styled(*line)]
