"""`mcp`: lets any MCP client ask a person. It needs the extra `mcp`."""

from contextlib import AbstractAsyncContextManager
from importlib.util import find_spec

import click

from interrupt_bridge.cli.ask import asker_for
from interrupt_bridge.cli.options import with_settings
from interrupt_bridge.client.asking import Asker
from interrupt_bridge.errors import SettingError
from interrupt_bridge.settings import McpSettings


@click.command()
@with_settings(McpSettings)
async def mcp(settings: McpSettings) -> None:
    """Serve the tools ask_permission and ask_question by MCP, on standard input and output."""
    if find_spec("mcp") is None:
        raise SettingError("the MCP server is not installed: install this package's extra `mcp`")
    from interrupt_bridge.mcp_server import server

    def connect() -> AbstractAsyncContextManager[Asker]:
        return asker_for(settings, "mcp")

    settings.gateway()  # A missing token is reported now, and not to the model.
    await server(connect, settings.runtime, settings.call_wait).run_stdio_async()
