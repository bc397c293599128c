"""`pending`. An empty list of prompts is called empty only if nothing could be hiding one."""

import click

from interrupt_bridge.cli.connecting import operations
from interrupt_bridge.cli.options import json_option, with_settings
from interrupt_bridge.cli.output import complain, print_json, print_waiting, say
from interrupt_bridge.client.operations import Operations
from interrupt_bridge.settings import PersonSettings
from interrupt_contracts import api
from interrupt_contracts.updates import LogEntry


@click.command()
@with_settings(PersonSettings)
@json_option
async def pending(settings: PersonSettings, as_json: bool) -> None:
    """List the prompts that wait for a person, oldest first.

    If the list may be incomplete, standard error says why.
    """
    any_listed = False
    async with operations(settings) as bridge:
        doubted = await warn_of_doubts(bridge)
        async for waiting in bridge.pending(api.Where()):
            any_listed = True
            if as_json:
                entry = LogEntry(status_update=waiting.update).to_wire()
                if waiting.policy:
                    route = entry["statusUpdate"]["metadata"]["bridge"]
                    route["policy"] = waiting.policy.model_dump()
                print_json(entry)
            else:
                print_waiting(waiting.update, offline=not waiting.answerable, policy=waiting.policy)
    if not any_listed and not as_json:
        say_none_waits(doubted)


async def warn_of_doubts(bridge: Operations) -> bool:
    about = await bridge.doubts(api.Where())
    doubts = about.streams + about.runtimes
    for doubt in doubts:
        complain(f"warning: {doubt}")
    return bool(doubts)


def say_none_waits(doubted: bool) -> None:
    say("No prompt is listed, but one may be waiting." if doubted else "Nothing is waiting.")
