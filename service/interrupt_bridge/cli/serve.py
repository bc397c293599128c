"""`worker` and `gateway`. Each imports its role only when it runs."""

import click

from interrupt_bridge.cli.options import with_settings
from interrupt_bridge.serve.process import serve
from interrupt_bridge.settings.services import GatewaySettings, WorkerSettings


@click.command()
@with_settings(WorkerSettings)
async def worker(settings: WorkerSettings) -> None:
    """Turn the streams' events into A2A status updates.

    Any number of workers may serve a stream. Give them all the same settings.
    """
    from interrupt_bridge.serve.worker import run_alone

    await serve(settings, run_alone)


@click.command()
@with_settings(GatewaySettings)
async def gateway(settings: GatewaySettings) -> None:
    """Serve A2A over HTTP: at / for any client, and at /hub for a2a-client-hub.

    It needs the extra `gateway`, and BRIDGE_GATEWAY_TOKEN or a named token. Any replica serves any
    task.
    """
    from interrupt_bridge.serve.gateway import run_alone

    await serve(settings, run_alone)
