"""An event loop on a thread of its own, which runs on while its caller's loop is blocked."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

Result = TypeVar("Result")


class LoopThread:
    def __init__(self, name: str) -> None:
        started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()

        async def until_stopped() -> None:
            stop = asyncio.Event()
            started.set_result((asyncio.get_running_loop(), stop))
            await stop.wait()

        threading.Thread(target=asyncio.run, args=[until_stopped()], name=name, daemon=True).start()
        self._loop, self._stop = started.result()

    async def run(self, job: Coroutine[Any, Any, Result]) -> Result:
        """Run a job there. Cancelling this call cancels the job."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(job, self._loop))

    def stop(self) -> None:
        """Cancel what still runs there, and end the thread."""
        self._loop.call_soon_threadsafe(self._stop.set)
