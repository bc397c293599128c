"""`audit`: who changed tokens and policy, signed in, and sent or canceled work."""

import click
import msgspec

from interrupt_bridge.cli.connecting import client
from interrupt_bridge.cli.history import parse_since, since_option
from interrupt_bridge.cli.options import json_option, with_settings
from interrupt_bridge.cli.output import complain, print_json, say
from interrupt_bridge.lifecycle.wire import timestamp
from interrupt_bridge.settings import RedisSettings
from interrupt_bridge.store.audit import Audit, Entry
from interrupt_bridge.store.keys import position
from interrupt_bridge.store.stream import Store


@click.command()
@with_settings(RedisSettings)
@since_option
@json_option
async def audit(settings: RedisSettings, since: str | None, as_json: bool) -> None:
    """List tokens added and revoked, pairings, sign-ins, policy changes, messages and cancels.

    Each stream's entries come oldest first. Standard error says if earlier ones are gone.
    """
    since_ms, any_listed = int(parse_since(since).timestamp() * 1000) if since else 0, False
    async with client(settings) as bridge:
        for store in bridge.scope:
            await _say_what_is_gone(store)
            async for entry_id, entry in Audit(store.connection, store.stream).entries(since_ms):
                at, any_listed = timestamp(position(entry_id)[0]), True
                if entry is None:
                    complain(f"warning: entry {entry_id} of {store.stream!r} cannot be read")
                elif as_json:
                    print_json({"at": at, "stream": store.stream} | msgspec.to_builtins(entry))
                else:
                    say(f"{at}  {store.stream}  {_text(entry)}")
    if not (any_listed or as_json):
        say("There are no such entries.")


async def _say_what_is_gone(store: Store) -> None:
    if since := await store.meta_number("audit_since"):
        complain(f"The audit of {store.stream} is complete since {timestamp(since)}.")
    if cut := await store.meta_number("audit_cut"):
        complain(f"warning: {cut:,} earlier entries went for lack of room: raise --history-bytes")


def _text(entry: Entry) -> str:
    # The mark goes first, where no name can imitate it.
    who = f"({'verified' if entry.verified else 'unverified'}) {entry.by}"
    about = "".join(f"  {name}={value}" for name, value in entry.about.items())
    by = who if entry.by else "the gateway's own token"
    return f"{entry.action}  via {entry.via}  by {by}{about}"
