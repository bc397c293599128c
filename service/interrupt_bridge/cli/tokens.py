"""`tokens`: each person's own way into the gateway."""

from datetime import UTC, datetime

import click

from interrupt_bridge.cli.options import client, json_option, with_settings
from interrupt_bridge.cli.output import complain, print_json, print_table, say
from interrupt_bridge.client.grants import LEVELS, Level
from interrupt_bridge.errors import BridgeError, SettingError
from interrupt_bridge.lifecycle.visible_text import is_plain
from interrupt_bridge.settings import RedisSettings

MAX_NAME = 100


@click.group()
def tokens() -> None:
    """Add, list and revoke named tokens for the gateway."""


@tokens.command()
@with_settings(RedisSettings)
@click.argument("name")
@click.option(
    "--can",
    type=click.Choice(LEVELS, case_sensitive=False),
    default="answer",
    show_default=True,
    help="Each level includes those before it. `send` also cancels.",
)
@click.option(
    "--runtime",
    "globs",
    metavar="GLOB",
    multiple=True,
    help="The runtimes that it sees, such as 'ada-*'.  [repeatable; default: all]",
)
async def add(given: RedisSettings, name: str, can: Level, globs: tuple[str, ...]) -> None:
    """Print a new token for the streams given. It is shown this once.

    Answers that are given with it bear NAME, and count as verified.
    """
    if not is_plain(name := name.strip()) or len(name) > MAX_NAME:
        raise SettingError(f"a token's name is 1 to {MAX_NAME} visible characters")
    runtimes = tuple(glob.strip() for each in globs for glob in each.split(","))
    if not all(runtimes):
        raise SettingError("--runtime: a pattern is empty")
    async with client(given) as bridge:
        click.echo(await bridge.keyring().add(name, can, runtimes or ("*",)))
    where = f"runtimes {', '.join(runtimes)}" if runtimes else "all runtimes"
    complain(f"{name} can {can}, on {where} of {', '.join(given.stream)}. It is not shown again.")


@tokens.command("list")
@with_settings(RedisSettings)
@json_option
async def list_tokens(given: RedisSettings, as_json: bool) -> None:
    """List the tokens of the streams given."""
    async with client(given) as bridge:
        listed = sorted(await bridge.keyring().listed(), key=lambda each: each[1].name or "")
    rows = [
        {"name": token.name, "can": token.can, "runtimes": token.runtimes, "stream": stream}
        | {"created": f"{datetime.fromtimestamp(token.created / 1000, UTC):%Y-%m-%dT%H:%M:%SZ}"}
        for stream, token in listed
    ]
    if as_json:
        for row in rows:
            print_json(row)
    elif rows:
        cells = (
            [", ".join(v) if isinstance(v, tuple) else v for v in row.values()] for row in rows
        )
        print_table(map(str.upper, rows[0]), cells)
    else:
        say("There are no tokens.")


@tokens.command()
@with_settings(RedisSettings)
@click.argument("name")
async def revoke(given: RedisSettings, name: str) -> None:
    """End a token on the streams given. Its open streams and sign-ins end within 5 s."""
    async with client(given) as bridge:
        if not await bridge.keyring().revoke(name.strip()):
            raise BridgeError(f"{name!r} has no token on {', '.join(given.stream)}")
    say(f"Revoked {name} on {', '.join(given.stream)}.")
