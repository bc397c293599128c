"""`pair`: signs a phone in to the inbox with one scan."""

import shlex
import sys
from urllib.parse import urlsplit

import click

from interrupt_bridge.cli.connecting import client
from interrupt_bridge.cli.options import json_option, with_settings
from interrupt_bridge.cli.output import complain, print_json, say
from interrupt_bridge.cli.tokens import NewToken, in_words, token_options
from interrupt_bridge.client import pairing_codes
from interrupt_bridge.client.devices import Devices
from interrupt_bridge.client.grants import LEVELS, Right
from interrupt_bridge.client.keyring import Holding, Keyring
from interrupt_bridge.errors import SettingError
from interrupt_bridge.local import up_address
from interrupt_bridge.settings.services import PairSettings

NEEDS_ADDRESS = (
    "Put TLS in front of the gateway, as with `tailscale serve --bg {port}`, and give that"
    " address to `setup`, `up` or `gateway` as --public-url."
)
# By the upper and the lower square.
_BLOCKS = {"00": " ", "10": "\u2580", "01": "\u2584", "11": "\u2588"}


@click.command()
@with_settings(PairSettings)
@click.argument("name")
@token_options
@json_option
async def pair(
    settings: PairSettings,
    name: str,
    can: Right,
    globs: tuple[str, ...],
    expires: str | None,
    as_json: bool,
) -> None:
    """Print a QR code that signs a phone in to the inbox as NAME.

    It works once, for ten minutes. If NAME has no token, this makes one, as `tokens add` would.
    """
    await print_code(settings, NewToken.checked(settings, name, can, globs, expires), as_json)


async def print_code(settings: PairSettings, wanted: NewToken, as_json: bool = False) -> None:
    address = _address(settings)
    async with client(settings) as bridge:
        keyring = bridge.scope.keyring()
        holdings = await _holdings(keyring, wanted)
        code = await Devices(keyring).new_code(holdings, bridge.scope.actor())
    link = pairing_codes.link(address, code)
    if as_json:
        print_json({"name": wanted.name, "link": link, "code": code, "streams": list(holdings)})
    else:
        print_qr(link)
        say(f"Scan this to sign in as {wanted.name}. It works once, for ten minutes.")
        say(link)
    for stream, (_, token) in holdings.items():
        complain(f"{token.name} can {token.can} on {stream}, for {in_words(token.runtimes)}.")
    if missing := [stream for stream in settings.stream if stream not in holdings]:
        complain(f"{wanted.name} has no token on {', '.join(missing)}.")
    if pairing_codes.is_local(link):
        advice = NEEDS_ADDRESS.format(port=urlsplit(link).port or 80)
        complain(f"A phone cannot open this link: it works on this machine alone. {advice}")
    elif link.startswith("http:"):
        complain("Without https, the network can read the sign-in, and a phone cannot be notified.")


def _address(settings: PairSettings) -> str:
    up = {} if settings.redis_url else up_address.notes(settings.state_dir)
    if address := settings.public_url or up.get("public_url") or up.get("gateway_url"):
        return address
    raise SettingError(
        "the link needs the gateway's address: give --public-url (BRIDGE_PUBLIC_URL), or start `up`"
    )


async def _holdings(keyring: Keyring, wanted: NewToken) -> dict[str, Holding]:
    held = await keyring.holdings_of_name(wanted.name)
    if not {wanted.can, *(each.token.can for each in held.values())} <= set(LEVELS):
        raise SettingError("only a token that can read, answer or send signs in to the inbox")
    if not held:
        await keyring.add(wanted.name, wanted.can, wanted.runtimes, wanted.seconds)
        return await keyring.holdings_of_name(wanted.name)
    # A flag that is passed over would give the phone other rights than were asked for.
    for _, token in held.values():
        differs = {
            "can": token.can != wanted.can,
            "globs": set(token.runtimes) != set(wanted.runtimes),
            "expires": True,
        }
        if any(_was_given(flag) for flag, different in differs.items() if different):
            raise SettingError(
                f"{token.name} has a token already, which can {token.can} for"
                f" {in_words(token.runtimes)}. Leave the flags out to pair with that, choose"
                f" another name, or run `tokens revoke {shlex.quote(wanted.name)}` first."
            )
    return held


def _was_given(parameter: str) -> bool:
    source = click.get_current_context().get_parameter_source(parameter)
    return source is click.core.ParameterSource.COMMANDLINE


def print_qr(link: str) -> None:
    """Black on white whatever the terminal's colours are, since scanners expect that."""
    rows = pairing_codes.qr_rows(link)
    try:
        "".join(_BLOCKS.values()).encode(sys.stdout.encoding)
    except UnicodeEncodeError:
        shades = {"0": click.style("  ", bg=231), "1": click.style("##", fg=16, bg=16)}
        click.echo("\n".join("".join(map(shades.__getitem__, row)) for row in rows))
        return
    pairs = zip(rows[::2], [*rows[1::2], "0" * len(rows)], strict=False)
    lines = ("".join(_BLOCKS[a + b] for a, b in zip(*pair, strict=True)) for pair in pairs)
    click.echo("\n".join(click.style(line, fg=16, bg=231) for line in lines))
