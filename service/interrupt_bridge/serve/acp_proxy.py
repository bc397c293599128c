"""`acp-proxy`: an ACP agent, relayed to an editor and mirrored in the bridge."""

import asyncio
import logging
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import uvloop

from interrupt_bridge import machine, settings
from interrupt_bridge.agents.acp.input_pipe import InputPipe
from interrupt_bridge.agents.acp.proxy import Mirror
from interrupt_bridge.agents.acp.relay import Relay, Side
from interrupt_bridge.agents.kit import children
from interrupt_bridge.agents.kit.json_rpc import Message
from interrupt_bridge.errors import BridgeError, RedisUnavailable
from interrupt_bridge.jobs import Backoff, in_thread, run_together, stop, until_signalled
from interrupt_bridge.link.joining import joined
from interrupt_bridge.local import agent_shells
from interrupt_bridge.serve import logs, traces
from interrupt_bridge.settings import StateSettings
from interrupt_bridge.settings.services import ProxySettings

log = logging.getLogger(__name__)

LINGER_SECONDS = 2
"""Gemini stays alive after its input has closed."""


def run(command: Sequence[str], flags: dict[str, Any]) -> int:
    """Returns the agent's exit status. Bad `flags` cost the bridge's side alone."""
    children.check_runnable(command)
    agent_shells.mark_children(settings.load(StateSettings, state_dir=flags["state_dir"]).state_dir)
    # The event loop's work must not keep the relay's threads waiting for their turn.
    sys.setswitchinterval(0.0002)
    with logs.written("warning"), traces.exported():
        return uvloop.run(_proxy(command, flags))


async def _proxy(command: Sequence[str], flags: dict[str, Any]) -> int:
    loop, pipe = asyncio.get_running_loop(), InputPipe()

    def heard(side: Side, message: Message) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(mirror.heard, side, message)

    with children.guarded(command) as (arguments, options, lifeline):
        agent = subprocess.Popen(
            arguments, stdin=pipe.reading_end, stdout=subprocess.PIPE, **options
        )
        assert agent.stdout is not None
        relay = Relay(os.fdopen(1, "wb", closefd=False), pipe.writing_end, heard)
        mirror = Mirror(children.program_name(command), relay.answer, pipe)

        async def until_editor_leaves() -> None:
            await in_thread(partial(relay.from_editor, os.fdopen(0, "rb", closefd=False)))
            await asyncio.sleep(LINGER_SECONDS)

        done = asyncio.Event()
        bridging = asyncio.create_task(_bridge(mirror, flags, done))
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
    name = machine.default_name(mirror.provider)
    await mirror.agreed.wait()
    backoff, warned = Backoff(), False
    while True:
        try:
            return await _connect(mirror, name, settings.load(ProxySettings, **flags), done)
        except BridgeError as error:
            if not warned:
                log.warning("prompts show in the editor alone", extra={"cause": str(error)})
            if not isinstance(error, RedisUnavailable):
                return None
            warned = True
        await backoff.wait()


async def _connect(
    mirror: Mirror, default_name: str, options: ProxySettings, done: asyncio.Event
) -> None:
    async with joined(mirror, options.runtime or default_name, options) as connection:

        async def until_done() -> None:
            await done.wait()
            await connection.connector.flush(1)

        await run_together(connection.run(), until_done())
