"""Running, stopping and retrying asyncio jobs."""

import asyncio
import random
import signal
from collections.abc import Coroutine
from typing import Any

FIRST_SECONDS = 0.1
LONGEST_SECONDS = 2.0


class Backoff:
    def __init__(self) -> None:
        self._seconds = FIRST_SECONDS

    def reset(self) -> None:
        self._seconds = FIRST_SECONDS

    async def wait(self) -> None:
        await asyncio.sleep(self._seconds * random.uniform(0.5, 1))
        self._seconds = min(2 * self._seconds, LONGEST_SECONDS)


async def run_together(*jobs: Coroutine[Any, Any, Any]) -> None:
    """Run until the first job ends or fails, then cancel the others and wait for them."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        running = set(tasks)
        while running:
            # Again and again, because a library's retry loop can swallow a cancellation.
            for task in running:
                task.cancel()
            _, running = await asyncio.wait(running, timeout=1)
    for task in done:
        task.result()


async def until_signalled() -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await stop.wait()
