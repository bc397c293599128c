import asyncio
from contextlib import suppress

import pytest

from interrupt_bridge.jobs import run_together


async def stubborn(swallowed):
    with suppress(asyncio.CancelledError):
        await asyncio.Event().wait()
    swallowed.set()
    await asyncio.Event().wait()


async def test_a_nested_job_cleans_up_though_a_cancellation_was_swallowed():
    started, released = asyncio.Event(), asyncio.Event()

    async def holder():
        try:
            await run_together(stubborn(asyncio.Event()), announce())
        finally:
            await asyncio.to_thread(lambda: None)
            released.set()

    async def announce():
        started.set()
        await asyncio.Event().wait()

    await run_together(started.wait(), run_together(holder()))
    assert released.is_set()


async def test_a_cancellation_during_clean_up_is_not_lost():
    swallowed = asyncio.Event()
    together = asyncio.create_task(run_together(stubborn(swallowed), asyncio.sleep(0)))
    await swallowed.wait()
    together.cancel()
    with pytest.raises(asyncio.CancelledError):
        await together
    assert asyncio.all_tasks() == {asyncio.current_task()}
