"""`sessions` and `away`."""

import click

from interrupt_bridge.cli.connecting import operations
from interrupt_bridge.cli.options import json_option, with_settings
from interrupt_bridge.cli.output import complain, print_json, print_table, say
from interrupt_bridge.display.visible_text import ending, shorten
from interrupt_bridge.errors import BridgeError
from interrupt_bridge.settings import PersonSettings
from interrupt_contracts import api
from interrupt_contracts.sessions import Session

PAGE = 200


@click.command()
@with_settings(PersonSettings)
@click.option("--runtime", metavar="NAME", help="Only this runtime's.")
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True, help="How many.")
@json_option
async def sessions(
    settings: PersonSettings, runtime: str | None, limit: int, as_json: bool
) -> None:
    """List the agents' conversations, newest first. `send --context ID` goes on with one."""
    listed, after = list[Session](), None
    async with operations(settings) as bridge:
        for doubt in (await bridge.doubts(api.Where())).streams:
            complain(f"warning: {doubt}")
        while not listed or (after and len(listed) < limit):
            count = min(limit - len(listed), PAGE)
            page = await bridge.sessions(
                api.WhichSessions(runtime=runtime, limit=count, after=after)
            )
            listed += page.sessions
            if not (after := page.next):
                break
    if as_json:
        for session in listed:
            print_json(session.model_dump(mode="json"))
    elif listed:
        print_table(list(map(_row, listed)))
    else:
        say("There are no sessions.")
    if after:
        complain("There are more: raise --limit.")


def _row(session: Session) -> dict[str, object]:
    words = " ".join((session.error or session.last_message or "").split())
    return {
        "state": session.state,
        "updated": f"{session.updated_at.astimezone():%b %d %H:%M}",
        "runtime": session.runtime,
        "context": session.context_id,
        "replies": "yes" if session.takes_messages else "no",
        "title": shorten(session.title or session.directory or "", 40),
        "last words": ending(words, 60),
    }


@click.command()
@click.argument("switch", type=click.Choice(["on", "off"], case_sensitive=False))
@with_settings(PersonSettings)
@click.option("--runtime", metavar="NAME", help="Only this runtime. By default, all that you see.")
async def away(settings: PersonSettings, switch: str, runtime: str | None) -> None:
    """Say that you have left an agent's machine, or are back.

    While Away is on, you are notified of each turn that finishes, and Claude Code keeps the end of
    a turn and its hidden prompts open for the bridge.
    """
    async with operations(settings) as bridge:
        names = (await bridge.away(api.Away(on=switch == "on", runtime=runtime))).runtimes
    if not names and switch == "on":
        raise BridgeError("no agent has connected yet, so Away is on for none: see `status`")
    say(f"Away is {switch}" + f" for {', '.join(names)}" * bool(names) + ".")
