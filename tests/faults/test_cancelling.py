"""One cancellation ends a job that uses Redis. `asyncio.run` sends no second one as it exits."""

import asyncio

from interrupt_bridge.jobs import stop
from interrupt_bridge.store.connection import Connection


async def test_at_any_step_of_a_call_and_no_later_call_gets_its_reply(rig):
    async def calling():
        while True:
            await connection.call("ECHO", "earlier")

    async with Connection(rig.url) as connection:
        for steps in range(40):
            job = asyncio.create_task(calling())
            for _ in range(steps):
                await asyncio.sleep(0)
            job.cancel()
            ended, _ = await asyncio.wait([job], timeout=10)
            await stop(job)
            assert ended, f"it went on after a cancellation at step {steps}"
            assert await connection.call("ECHO", "later") == b"later"
