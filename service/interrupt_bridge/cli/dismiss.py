"""`dismiss`: stop the warning about a runtime that will not come back."""

import click

from interrupt_bridge.cli.connecting import operations
from interrupt_bridge.cli.options import with_settings
from interrupt_bridge.cli.output import say
from interrupt_bridge.settings import PersonSettings
from interrupt_contracts import api


@click.command()
@click.argument("runtime")
@with_settings(PersonSettings)
async def dismiss(settings: PersonSettings, runtime: str) -> None:
    """Forget a runtime that is offline, and its warning. It shows again when it connects."""
    async with operations(settings) as bridge:
        await bridge.dismiss(api.WhichRuntime(runtime=runtime))
    say(f"Dismissed {runtime}.")
