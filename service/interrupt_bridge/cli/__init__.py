"""The `interrupt-bridge` command."""

import sys

import click

from interrupt_bridge.cli import (
    acp_proxy,
    answer,
    claude_code,
    dead_letters,
    feed,
    history,
    inspect,
    notify,
    send,
    serve,
    subagents,
    tokens,
    watch,
)
from interrupt_bridge.cli.output import complain
from interrupt_bridge.cli.unblocked import fill_closed_streams
from interrupt_bridge.errors import BridgeError, SettingError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="a2a-interrupt-bridge")
def commands() -> None:
    """Show each prompt of a coding agent once, and resolve it once.

    Runtime events go into a Redis stream, and A2A status updates come out. To try it, run
    `interrupt-bridge up --demo`.
    """


for command in (
    serve.up,
    serve.worker,
    serve.opencode,
    serve.acp,
    acp_proxy.acp_proxy,
    claude_code.claude_code,
    claude_code.install_hooks,
    serve.codex,
    serve.gateway,
    notify.notify,
    send.send,
    answer.answer,
    feed.feed,
    watch.watch,
    inspect.pending,
    inspect.status,
    history.history,
    tokens.tokens,
    dead_letters.dead_letters,
    subagents.tools,
    subagents.install_plugin,
):
    commands.add_command(command)


def main() -> None:
    fill_closed_streams()
    try:
        commands(prog_name="interrupt-bridge")
    except BridgeError as error:
        complain(f"error: {error}")
        sys.exit(2 if isinstance(error, SettingError) else 1)
