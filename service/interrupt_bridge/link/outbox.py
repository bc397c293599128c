"""A runtime's events on the machine. They are kept across cuts, until the gateway has them."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from itertools import islice

from interrupt_bridge.agents.kit.json_limits import MAX_VALUES, is_too_large
from interrupt_bridge.agents.runtime import Runtime, RuntimeFailure
from interrupt_bridge.connector.appender import BATCH, MAX_BYTES
from interrupt_bridge.connector.joiner import Joiner
from interrupt_bridge.events.builders import NewEvent
from interrupt_bridge.jobs import stop
from interrupt_bridge.link import wire
from interrupt_contracts import link

log = logging.getLogger(__name__)

FRAME_ROOM_BYTES = 1024
WINDOW_BYTES = MAX_VALUES - FRAME_ROOM_BYTES
"""So many bytes cannot hold more values than a frame may."""


class Outbox:
    """Serves one entry into `Runtime.events()`."""

    def __init__(self, runtime: Runtime, name: str, on_news: Callable[[], None]) -> None:
        self.name = name
        """The runtime name that these events belong to."""
        self.failure: RuntimeFailure | None = None
        """Why no more will come."""
        self._runtime = runtime
        self._on_news = on_news
        # Joined here, so that an event which is sent again has the same id.
        self._joiner = Joiner(self._keep)
        self._kept: deque[tuple[link.Event, int]] = deque()
        self._bytes = 0
        self._sent = self._sent_bytes = 0
        """How much of `_kept` has been sent, and not yet acknowledged."""
        self._stored = 0
        self._entered = asyncio.Future[None]()
        self._reading = asyncio.create_task(self._read())

    @property
    def all_sent(self) -> bool:
        return self._sent == len(self._kept)

    @property
    def all_stored(self) -> bool:
        self._joiner.release()
        return not self._kept

    async def entered(self) -> None:
        await asyncio.wait([self._entered, self._reading], return_when=asyncio.FIRST_COMPLETED)
        if self.failure and not self._entered.done():
            raise self.failure

    async def close(self) -> None:
        await stop(self._reading)

    def rewind(self) -> None:
        self._sent = self._sent_bytes = self._stored = 0

    def take(self) -> list[link.Event]:
        """The next to send. About a megabyte is under way at most, or one larger event."""
        batch = []
        for event, size in list(islice(self._kept, self._sent, self._sent + BATCH)):
            if self._sent and self._sent_bytes + size > WINDOW_BYTES:
                break
            batch.append(event)
            self._sent, self._sent_bytes = self._sent + 1, self._sent_bytes + size
        return batch

    def stored(self, count: int) -> None:
        """`count` is since the last `rewind`."""
        while self._stored < count and self._sent:
            size = self._kept.popleft()[1]
            self._stored, self._sent = self._stored + 1, self._sent - 1
            self._bytes, self._sent_bytes = self._bytes - size, self._sent_bytes - size

    async def _read(self) -> None:
        try:
            async with self._runtime.events() as events:
                self._entered.set_result(None)
                async for event in events:
                    if self._bytes > MAX_BYTES:
                        raise RuntimeFailure("more events arrived than the buffer holds")
                    self._joiner.put(event)
            raise RuntimeFailure("the runtime ended its event stream")
        except Exception as error:
            self._joiner.release()
            self.failure = wire.as_failure(error)
            self._on_news()

    def _keep(self, event: NewEvent) -> None:
        kept = wire.from_event(event)
        encoded = wire.encode(kept)
        if is_too_large(encoded + b"," * FRAME_ROOM_BYTES, link.MAX_FRAME_BYTES):
            log.error("an event is too large for the link", extra={"bytes": len(encoded)})
            return
        self._kept.append((kept, len(encoded)))
        self._bytes += len(encoded)
        self._on_news()
