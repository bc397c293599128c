"""`connect`: join this machine's agents to a gateway."""

import click

from interrupt_bridge.cli.options import with_settings
from interrupt_bridge.serve import connect as role
from interrupt_bridge.serve.connectors import with_every_agent
from interrupt_bridge.serve.process import serve
from interrupt_bridge.settings.services import ConnectSettings


@click.command()
@with_settings(with_every_agent(ConnectSettings))
async def connect(settings: ConnectSettings) -> None:
    """Join this machine's agents to a gateway, over one outgoing connection.

    It needs no route to Redis, and opens no port. Set BRIDGE_TOKEN to a token from
    `tokens add NAME --can connect --runtime GLOB`, which cannot read or answer.
    """
    await serve(settings, role.run)
