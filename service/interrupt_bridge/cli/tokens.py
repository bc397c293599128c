"""`tokens`: each person's own way into the gateway."""

import glob
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import click

from interrupt_bridge.cli.connecting import client
from interrupt_bridge.cli.options import Command, json_option, with_settings
from interrupt_bridge.cli.output import complain, print_json, print_table, say
from interrupt_bridge.client.grants import RIGHTS, Right
from interrupt_bridge.client.policies import SIGNER
from interrupt_bridge.display.times import from_milliseconds
from interrupt_bridge.display.visible_text import is_plain
from interrupt_bridge.errors import BridgeError, SettingError
from interrupt_bridge.settings import RedisSettings
from interrupt_bridge.settings.durations import parse_duration
from interrupt_contracts.events import MAX_ID_LENGTH

MAX_NAME = 100
MAX_GLOBS = 100
MAX_GLOB = MAX_ID_LENGTH
CAN_HELP = (
    "`answer` includes `read`, and `send` both; it also cancels. `connect` is for a machine and"
    " `ask` for a script, and they include none of these. `ask` is for the runtime NAME, unless"
    " --runtime is given."
)


@click.group()
def tokens() -> None:
    """Add, list and revoke named tokens for the gateway."""


def token_options(command: Command) -> Command:
    """The flags of a new token, for `NewToken.checked`."""
    can = click.option(
        "--can",
        type=click.Choice(RIGHTS, case_sensitive=False),
        default="answer",
        show_default=True,
        help=CAN_HELP,
    )
    runtime = click.option(
        "--runtime",
        "globs",
        metavar="GLOB",
        multiple=True,
        help="The runtimes that it sees, such as 'ada-*'.  [repeatable; default: all]",
    )
    expires = click.option(
        "--expires", metavar="DURATION", help="How long it lasts, such as 90d.  [default: for ever]"
    )
    return can(runtime(expires(command)))


@dataclass(frozen=True)
class NewToken:
    name: str
    can: Right
    runtimes: tuple[str, ...]
    seconds: float | None

    @classmethod
    def checked(
        cls, where: RedisSettings, name: str, can: Right, globs: Sequence[str], expires: str | None
    ) -> Self:
        if len(name := name.strip()) > MAX_NAME or not is_plain(name):
            raise SettingError(f"a token's name is 1 to {MAX_NAME} visible characters")
        if name.casefold().startswith(SIGNER):
            raise SettingError(f"only the policy's own answers bear a name that begins {SIGNER!r}")
        globs = [part.strip() for each in globs for part in each.split(",")]
        if not all(globs):
            raise SettingError("--runtime: a pattern is empty")
        if len(globs) > MAX_GLOBS or not all(len(g) <= MAX_GLOB and is_plain(g) for g in globs):
            raise SettingError(
                f"--runtime: give at most {MAX_GLOBS} patterns, of 1 to {MAX_GLOB} visible"
                " characters"
            )
        if can == "ask" and not globs:
            globs = [glob.escape(name)]
        if can == "connect" and (not globs or where.stream[1:]):
            raise SettingError(
                "a machine's token needs one --stream, and the names that it may take, as in"
                " --runtime 'ada-laptop-*'"
            )
        try:
            seconds = None if expires is None else parse_duration(expires)
        except ValueError as error:
            raise SettingError(f"--expires: {error}") from None
        return cls(name, can, tuple(globs) or ("*",), seconds)


def in_words(runtimes: tuple[str, ...]) -> str:
    return "all runtimes" if "*" in runtimes else f"runtimes {', '.join(runtimes)}"


@tokens.command()
@with_settings(RedisSettings)
@click.argument("name")
@token_options
async def add(
    settings: RedisSettings, name: str, can: Right, globs: tuple[str, ...], expires: str | None
) -> None:
    """Print a new token for the streams given. It is shown this once.

    Answers that are given with it bear NAME, and count as verified.
    """
    new = NewToken.checked(settings, name, can, globs, expires)
    async with client(settings) as bridge:
        click.echo(await bridge.scope.keyring().add(new.name, can, new.runtimes, new.seconds))
    where = f"{in_words(new.runtimes)} of {', '.join(settings.stream)}"
    complain(f"{new.name} can {can}, on {where}. It is not shown again.")


@tokens.command("list")
@with_settings(RedisSettings)
@json_option
async def list_tokens(settings: RedisSettings, as_json: bool) -> None:
    """List the tokens of the streams given."""
    async with client(settings) as bridge:
        listed = sorted(await bridge.scope.keyring().listed(), key=lambda each: each[1].name or "")
        uses = await bridge.scope.keyring().last_uses()
    rows: list[dict[str, Any]] = [
        {"name": token.name, "can": token.can, "runtimes": token.runtimes, "stream": stream}
        | {"created": _as_text(token.created), "expires": _as_text(token.expires)}
        | {"last_used": _as_text(uses[stream].get(token.name or "")), "expired": token.has_expired}
        for stream, token in listed
    ]
    if as_json:
        for row in rows:
            print_json(row)
    elif rows:
        print_table([_for_people(row) for row in rows])
    else:
        say("There are no tokens.")


def _for_people(row: dict[str, Any]) -> dict[str, Any]:
    expires = "expired" if row.pop("expired") else row["expires"] or "never"
    return row | {"expires": expires, "last_used": row["last_used"] or "never"}


def _as_text(milliseconds: int | None) -> str | None:
    if milliseconds is None:
        return None
    return f"{from_milliseconds(milliseconds):%Y-%m-%dT%H:%M:%SZ}"


@tokens.command()
@with_settings(RedisSettings)
@click.argument("name")
async def revoke(settings: RedisSettings, name: str) -> None:
    """End a token on the streams given, and say what NAME still holds on others.

    Its open streams, sign-ins and push configurations end within 5 s.
    """
    name = name.strip()
    async with client(settings) as bridge:
        done = await bridge.scope.keyring().revoke(name)
    if done.streams:
        say(f"Revoked {name} on {', '.join(done.streams)}.")
    for stream, token in done.still_held.items():
        say(f"{name} can still {token.can} on {stream}, for runtimes {', '.join(token.runtimes)}.")
    if done.still_held:
        flags = " ".join(f"--stream {shlex.quote(stream)}" for stream in done.still_held)
        say(f"To end that too: interrupt-bridge tokens revoke {shlex.quote(name)} {flags}")
    if not done.looked_everywhere:
        say(f"This Redis user cannot search every stream, so {name} may hold a token on another.")
    if not done.streams:
        raise BridgeError(f"{name!r} has no token on {', '.join(settings.stream)}")


@tokens.command()
@with_settings(RedisSettings)
async def reset(settings: RedisSettings) -> None:
    """End every named token, sign-in and push configuration, on all streams of this Redis.

    Run it after restoring a backup, before any gateway starts: the backup holds the tokens that
    have been revoked since.
    """
    async with client(settings) as bridge:
        streams, looked_everywhere = await bridge.scope.keyring().reset()
    say(f"Ended every named token, sign-in and push configuration on {', '.join(streams)}.")
    if not looked_everywhere:
        say("This Redis user cannot search every stream. Give any other with --stream.")
