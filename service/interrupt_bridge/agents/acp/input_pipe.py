"""An agent's standard input. ACP acknowledges no answer, but the pipe shows what has been read."""

import asyncio
import fcntl
import os
import sys
import termios
from collections.abc import Callable
from contextlib import suppress

from interrupt_bridge.agents.runtime import Receipt
from interrupt_bridge.jobs import polls

READ_SECONDS = 4


class InputPipe:
    def __init__(self) -> None:
        theirs, ours = os.pipe()
        # Only the reading end tells, on every system, how much is unread. So it stays open here.
        self.reading_end = os.fdopen(theirs, "rb", buffering=0)
        self.writing_end = os.fdopen(ours, "wb")
        self._unread_at_close = 0

    def close_reading_end(self) -> None:
        self._unread_at_close = self._unread()
        self.reading_end.close()

    async def receipt(self, buffered: Callable[[], int] = lambda: 0) -> Receipt:
        """Of all that has been written. `buffered` counts bytes that have yet to enter the pipe."""
        with suppress(TimeoutError):
            async with asyncio.timeout(READ_SECONDS):
                async for _ in polls():
                    if not self._unread() and not buffered():
                        return Receipt.CONFIRMED
        return Receipt.UNCONFIRMED

    def _unread(self) -> int:
        if self.reading_end.closed:
            return self._unread_at_close
        count = fcntl.ioctl(self.reading_end, termios.FIONREAD, bytes(4))
        return int.from_bytes(count, sys.byteorder)
