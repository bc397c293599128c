"""Clears away the demo agents that an earlier `up` left behind when it was killed."""

import asyncio
from contextlib import suppress

from interrupt_bridge.agents.demo import NAME
from interrupt_bridge.errors import RedisUnavailable
from interrupt_bridge.store.stream import Store
from interrupt_contracts.commands import Connector


async def earlier_runs(store: Store, *, all_gone: bool) -> dict[str, Connector]:
    """The demos that were killed. With `all_gone`, their leases need not have run out."""
    now = await store.now()
    return {
        name: last
        for name, last in (await store.leases.all(quietly=True)).items()
        if last.provider == NAME and last.holds_prompts and (all_gone or last.until <= now)
    }


async def end_tasks_of(store: Store, earlier: dict[str, Connector]) -> None:
    """The worker would do so too, but only after their prompts had been on screen for a while."""
    with suppress(RedisUnavailable):
        for name, last in earlier.items():
            await store.until_applied()
            await store.leases.dismiss(name, last)
    await asyncio.Future()  # A job that returns would end the process.
