"""`acp-proxy`. Standard output carries the protocol alone."""

import os
from typing import Any

import click

from interrupt_bridge.cli.options import AGENT_COMMAND, add_flags
from interrupt_bridge.serve import acp_proxy as proxy
from interrupt_bridge.settings.services import ProxySettings


@click.command("acp-proxy", context_settings=AGENT_COMMAND)
@add_flags(ProxySettings)
@click.argument("command", metavar="-- COMMAND...", nargs=-1)
def acp_proxy(command: tuple[str, ...], **flags: Any) -> None:
    """Run an ACP agent for an editor, and show its prompts in the bridge too.

    Give this to the editor in place of the agent's command. The first answer wins, from either
    side. If the bridge cannot be reached, the editor works as usual.
    """
    os._exit(proxy.run(command, flags))  # A thread is still reading standard input.
