"""`acp-proxy`. Standard output carries the protocol alone."""

import asyncio
import logging
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import click
import uvloop

from interrupt_bridge import logs, settings
from interrupt_bridge.cli.options import AGENT_COMMAND, add_flags, connected
from interrupt_bridge.errors import BridgeError, RedisUnavailable
from interrupt_bridge.jobs import Backoff, in_thread, run_together, stop, until_signalled
from interrupt_bridge.runtimes import children
from interrupt_bridge.runtimes.acp.proxy import Mirror
from interrupt_bridge.runtimes.acp.relay import Relay, Side
from interrupt_bridge.runtimes.connector import RuntimeConnector, WhenTaken
from interrupt_bridge.runtimes.json_rpc import Message
from interrupt_bridge.settings import NamedRuntimeSettings
from interrupt_bridge.store.mailbox import Mailbox

log = logging.getLogger(__name__)

LINGER_SECONDS = 2
"""Gemini stays alive after its input has closed."""


@click.command("acp-proxy", context_settings=AGENT_COMMAND)
@add_flags(NamedRuntimeSettings)
@click.argument("command", metavar="-- COMMAND...", nargs=-1)
def acp_proxy(command: tuple[str, ...], **given: Any) -> None:
    """Run an ACP agent for an editor, and show its prompts in the bridge too.

    Give this to the editor in place of the agent's command. The first answer wins, from either
    side. If the bridge cannot be reached, the editor works as usual.
    """
    children.check_runnable(command)
    logs.configure("warning")
    # The event loop's work must not keep the relay's threads waiting for their turn.
    sys.setswitchinterval(0.0002)
    code = uvloop.run(_proxy(command, given))
    os._exit(code)  # A thread is still reading standard input.


async def _proxy(command: Sequence[str], given: dict[str, Any]) -> int:
    loop, pipe = asyncio.get_running_loop(), subprocess.PIPE

    def heard(side: Side, message: Message) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(mirror.heard, side, message)

    with children.guarded(command) as (arguments, options, lifeline):
        agent = subprocess.Popen(arguments, stdin=pipe, stdout=pipe, **options)
        assert agent.stdin is not None
        assert agent.stdout is not None
        relay = Relay(os.fdopen(1, "wb", closefd=False), agent.stdin, heard)
        mirror = Mirror(children.program_name(command), relay.answer)

        async def until_editor_leaves() -> None:
            await in_thread(partial(relay.from_editor, os.fdopen(0, "rb", closefd=False)))
            await asyncio.sleep(LINGER_SECONDS)

        done = asyncio.Event()
        bridging = asyncio.create_task(_bridge(mirror, given, done))
        relaying = in_thread(partial(relay.from_agent, agent.stdout))
        await run_together(relaying, until_editor_leaves(), until_signalled())
        lifeline.close()
        code = await in_thread(agent.wait)
    mirror.agent_ended()
    done.set()
    await asyncio.wait([bridging], timeout=LINGER_SECONDS if mirror.name else 0)
    await asyncio.wait([asyncio.create_task(stop(bridging))], timeout=1)
    return code


async def _bridge(mirror: Mirror, flags: dict[str, Any], done: asyncio.Event) -> None:
    """Nothing that goes wrong here reaches the editor."""
    name = children.default_name(mirror.provider)
    await mirror.agreed.wait()
    backoff, warned = Backoff(), False
    while True:
        try:
            return await _connect(mirror, name, settings.load(NamedRuntimeSettings, **flags), done)
        except BridgeError as error:
            if not warned:
                log.warning("prompts show in the editor alone", extra={"cause": str(error)})
            if not isinstance(error, RedisUnavailable):
                return None
            warned = True
        await backoff.wait()


async def _connect(
    mirror: Mirror, default_name: str, given: NamedRuntimeSettings, done: asyncio.Event
) -> None:
    stream, name = given.only_stream("a connector"), given.runtime or default_name
    async with connected(given.redis()) as connection:
        mailbox = Mailbox(connection, stream)
        connector = RuntimeConnector(mirror, name, mailbox, None, WhenTaken.NEXT_NAME)

        async def until_done() -> None:
            await done.wait()
            await connector.flush(1)

        await run_together(connector.run(), until_done())
