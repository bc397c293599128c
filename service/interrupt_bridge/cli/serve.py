"""The long-running commands. Their heavy imports wait until one of them runs."""

import click

from interrupt_bridge.cli.options import AGENT_COMMAND, with_settings
from interrupt_bridge.settings import (
    AcpSettings,
    CodexSettings,
    GatewaySettings,
    OpenCodeSettings,
    UpSettings,
    WorkerSettings,
)


@click.command()
@with_settings(WorkerSettings)
async def worker(given: WorkerSettings) -> None:
    """Turn the streams' events into A2A status updates.

    Any number of workers may serve a stream. Give them all the same settings.
    """
    from interrupt_bridge.cli import startup

    await startup.serve(given, startup.worker)


@click.command()
@with_settings(OpenCodeSettings)
async def opencode(given: OpenCodeSettings) -> None:
    """Follow an OpenCode server's events into the stream, and carry out commands.

    A second replica with the same --runtime stands by and takes over.
    """
    from interrupt_bridge.cli import startup

    await startup.serve(given, startup.opencode)


@click.command(context_settings=AGENT_COMMAND)
@with_settings(AcpSettings)
@click.argument("command", metavar="-- COMMAND...", nargs=-1)
async def acp(given: AcpSettings, command: tuple[str, ...]) -> None:
    """Run an ACP agent, such as Reasonix or Gemini CLI, for the gateway and `send`.

    It works in this directory, unless a message names another.
    """
    from interrupt_bridge.cli import startup

    await startup.serve(given, lambda process, _: startup.acp(process, given, command))


@click.command()
@with_settings(CodexSettings)
async def codex(given: CodexSettings) -> None:
    """Show the prompts of your Codex terminals in the bridge too. The first answer wins.

    It joins the app server that they share, and waits for it if Codex is not running.
    """
    from interrupt_bridge.cli import startup

    await startup.serve(given, startup.codex)


@click.command()
@with_settings(GatewaySettings)
async def gateway(given: GatewaySettings) -> None:
    """Serve A2A over HTTP: at / for any client, and at /hub for a2a-client-hub.

    It needs the extra `gateway` and BRIDGE_GATEWAY_TOKEN. Any replica serves any task.
    """
    from interrupt_bridge.cli import startup

    await startup.serve(given, startup.gateway)


@click.command()
@with_settings(UpSettings)
@click.option("--sample", is_flag=True, help="Play a short sample of events first.")
@click.option("--demo", is_flag=True, help="If no agent is given, run a pretend one that asks you.")
async def up(given: UpSettings, sample: bool, demo: bool) -> None:
    """Run everything in one process, and show the updates.

    Without --redis-url it starts a private, persistent Redis on loopback, which the other
    commands find by themselves, and stops it on exit.
    """
    from interrupt_bridge.cli import startup

    await startup.serve(given, lambda process, _: startup.up(process, given, sample, demo))
