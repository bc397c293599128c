"""The command of each agent in `agents.kinds`."""

from collections.abc import Sequence

import click

from interrupt_bridge.agents.kinds import Kind
from interrupt_bridge.cli.options import AGENT_COMMAND, with_settings
from interrupt_bridge.serve import connectors
from interrupt_bridge.serve.process import serve
from interrupt_bridge.settings.services import ConnectorSettings


def command_for(kind: Kind) -> click.Command:
    @with_settings(connectors.settings_of(kind))
    async def run(settings: ConnectorSettings, command: Sequence[str] = ()) -> None:
        words = [vars(settings)["url"]] if kind.takes == "URL" else list(command)
        await serve(settings, connectors.run_alone, kind, words)

    made = click.command(kind.name, help=f"{kind.summary}\n\n{kind.advice}")(run)
    if kind.takes == "COMMAND":
        made.context_settings = AGENT_COMMAND
        made.params.append(click.Argument(["command"], metavar="-- COMMAND...", nargs=-1))
    return made
