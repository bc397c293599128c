"""The `interrupt-bridge` command. A subcommand's module is imported only when it is chosen."""

import gc
import os
import sys
from importlib import import_module

import click

from interrupt_bridge.agents.kinds import KINDS
from interrupt_bridge.cli.hidden_flags import hide_secret_flags
from interrupt_bridge.display.visible_text import spelled
from interrupt_bridge.errors import BridgeError, SettingError

COMMANDS = {
    "setup": ("setup.setup", "Connect your agents, install the service, and pair a phone."),
    "service": ("service.service", "Keep `up` or `connect` running by itself."),
    "up": ("up.up", "Run everything in one process."),
    "connect": ("connect.connect", "Join this machine's agents to a gateway."),
    "pending": ("pending.pending", "List the prompts that wait for a person."),
    "answer": ("answer.answer", "Answer a permission or a question."),
    "send": ("send.send", "Send an agent a message."),
    "ask": ("ask.ask", "Ask a person from a script, and wait."),
    "mcp": ("mcp.mcp", "Let an MCP client ask a person."),
    "sessions": ("sessions.sessions", "List the agents' conversations."),
    "away": ("sessions.away", "Say that you have left your desk, or are back."),
    "watch": ("watch.watch", "Show status updates as they happen."),
    "history": ("history.history", "List resolved prompts, with their answers."),
    "status": ("status.status", "Show streams, runtimes and notifications."),
    "dismiss": ("dismiss.dismiss", "Forget a runtime that is offline."),
    "doctor": ("doctor.doctor", "Check that a prompt would reach you."),
    "tokens": ("tokens.tokens", "Add, list and revoke the gateway's tokens."),
    "pair": ("pair.pair", "Sign a phone in to the inbox, with a QR code."),
    "policy": ("policy.policy", "Set, show and try what may be approved, and by whom."),
    "audit": ("audit.audit", "List changes of access and policy, messages and cancels."),
    "feed": ("feed.feed", "Append events from a file to the stream."),
    "dead-letters": ("dead_letters.dead_letters", "See, retry and drop unusable events."),
    "worker": ("serve.worker", "Turn events into A2A status updates."),
    "gateway": ("serve.gateway", "Serve A2A and the inbox over HTTP."),
    "notify": ("notify.notify", "Notify phones, chats and webhooks."),
    "acp-proxy": ("acp_proxy.acp_proxy", "Run an ACP agent for an editor."),
    "subagent-tools": ("subagents.tools", "Print the tools that a subagent should get."),
    "install-claude-code-hooks": ("claude_code.install_hooks", "Add our hooks to Claude Code."),
    "install-opencode-plugin": ("subagents.install_plugin", "Add our plugin to OpenCode."),
}
"""Where each is in this package, and its line in `--help`. Each of `KINDS` has a command too."""


def load(name: str) -> click.Command:
    if name not in COMMANDS:
        from interrupt_bridge.cli.agents import command_for

        return command_for(next(kind for kind in KINDS if kind.name == name))
    module, _, attribute = COMMANDS[name][0].partition(".")
    command: click.Command = getattr(import_module(f"{__name__}.{module}"), attribute)
    return command


class _LazyGroup(click.Group):
    """Lists placeholder commands, and imports only the one that is run."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        # Imports make no garbage, and searching them for it takes a fifth of a short command.
        gc.disable()
        command = load(name) if name else None
        gc.freeze()
        gc.enable()
        return name, command, rest


@click.group(
    cls=_LazyGroup,
    commands=[
        *(click.Command(name, short_help=summary) for name, (_, summary) in COMMANDS.items()),
        *(click.Command(kind.name, short_help=kind.summary) for kind in KINDS),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="a2a-interrupt-bridge")
def commands() -> None:
    """Show each prompt of a coding agent once, and resolve it once.

    Runtime events go into a Redis stream, and A2A status updates come out. To try it, run
    `interrupt-bridge up --demo`. To connect your agents and a phone, run `interrupt-bridge setup`.
    """


def main() -> None:
    hide_secret_flags()
    _fill_closed_streams()
    try:
        commands(prog_name="interrupt-bridge")
    except BridgeError as error:
        click.echo(spelled(f"error: {error}"), err=True)
        sys.exit(2 if isinstance(error, SettingError) else 1)


def _fill_closed_streams() -> None:
    """Otherwise the next file opened would get a closed stream's number, and be printed to."""
    for attribute, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, attribute) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, attribute, os.fdopen(descriptor, mode))
