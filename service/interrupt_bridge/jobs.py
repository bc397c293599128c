"""Running, stopping and retrying asyncio jobs."""

import asyncio
import logging
import random
import signal
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from interrupt_bridge.errors import BridgeError, RedisUnavailable

log = logging.getLogger(__name__)

Result = TypeVar("Result")

FIRST_SECONDS = 0.1
LONGEST_SECONDS = 2.0


class Backoff:
    def __init__(self, longest: float = LONGEST_SECONDS) -> None:
        self._seconds = FIRST_SECONDS
        self._longest = longest

    def reset(self) -> None:
        self._seconds = FIRST_SECONDS

    async def wait(self) -> None:
        await asyncio.sleep(self._seconds * random.uniform(0.5, 1))
        self._seconds = min(2 * self._seconds, self._longest)


async def until_redis_answers(call: Callable[[], Awaitable[Result]]) -> Result:
    """`call` must be safe to repeat: a try whose reply was lost may have taken effect."""
    backoff = Backoff()
    while True:
        with suppress(RedisUnavailable):
            return await call()
        await backoff.wait()


async def until_done(step: Callable[[], Awaitable[Result]]) -> Result:
    """Try a command's step again after each failure of Redis or of the runtime."""
    backoff = Backoff()
    while True:
        try:
            return await step()
        except BridgeError as error:
            log.warning("a command will be retried", extra={"cause": str(error)})
        await backoff.wait()


async def polls(longest: float = 0.25) -> AsyncIterator[None]:
    """Yield at once, and then after ever longer pauses."""
    pause = 0.001
    while True:
        yield
        pause = min(2 * pause, longest)
        await asyncio.sleep(pause)


async def until(condition: Callable[[], object]) -> None:
    async for _ in polls():
        if condition():
            return


async def at_most(seconds: float, job: Awaitable[object], *ignored: type[Exception]) -> bool:
    """Wait for the job, but give it up after so long. False then, or if it raises an `ignored`."""
    with suppress(TimeoutError, *ignored):
        async with asyncio.timeout(seconds):
            await job
            return True
    return False


async def let_requests_leave() -> None:
    """Give a call to Redis that has just been started its turns, before the caller computes."""
    for _ in range(3):
        await asyncio.sleep(0)


async def run_together(*jobs: Coroutine[Any, Any, Any]) -> None:
    """Run until the first job ends or fails, then cancel the others and wait for them."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await stop_surely(*tasks)
    for task in done:
        task.result()


async def stop_surely(*tasks: asyncio.Task[Any]) -> None:
    """Like `stop`, but if the caller is cancelled meanwhile, that takes effect only afterwards."""
    stopping, interruption = asyncio.create_task(stop(*tasks)), None
    while not stopping.done():
        try:
            await asyncio.shield(stopping)
        except asyncio.CancelledError as error:
            # Leaving now would close the connections that the jobs need to clean up.
            interruption = error
    if interruption:
        raise interruption


async def stop(*tasks: asyncio.Task[Any]) -> None:
    """Cancel these, and wait until they have ended."""
    running = set(tasks)
    while running:
        # Again and again, because a library's retry loop can swallow a cancellation.
        for task in running:
            task.cancel()
        _, running = await asyncio.wait(running, timeout=1)


async def in_thread(blocking: Callable[[], Result]) -> Result:
    """Unlike `asyncio.to_thread`, this lets Ctrl-C end a program that waits for input."""
    result: Future[Result] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(blocking())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


async def until_signalled() -> None:
    signalled = asyncio.Event()
    # A closed terminal stops it too, unless `nohup` has said otherwise.
    hangup = () if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else (signal.SIGHUP,)
    for number in (signal.SIGINT, signal.SIGTERM, *hangup):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    await signalled.wait()
