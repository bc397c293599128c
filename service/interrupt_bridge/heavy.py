"""Runs long computations beside the event loop, which the connectors share under `up`."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

# A pool of its own, so that no connector's work waits in it. Each busy thread slows the loop,
# since they take turns at the interpreter's lock.
_POOL = ThreadPoolExecutor(2, "heavy")


async def in_background(work: Callable[[], Result]) -> Result:
    return await asyncio.get_running_loop().run_in_executor(_POOL, work)
