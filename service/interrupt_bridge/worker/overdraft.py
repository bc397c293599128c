"""What a worker does about a Redis that is full: what it gives up, and when it may still write.

Input is trimmed only once it has been applied, and applying it takes memory first. So a Redis that
producers have filled would stay full for ever, unless the worker goes past `maxmemory` for a while.
"""

import logging
from collections.abc import Awaitable, Callable
from time import monotonic

from interrupt_bridge.store.connection import RedisRefused
from interrupt_bridge.store.shedding import Shedding
from interrupt_bridge.store.writer import Writer
from interrupt_bridge.timing import SWEEP_SECONDS

log = logging.getLogger(__name__)

SHARE = 4
"""It overdraws by at most this part of `maxmemory`, and the history keeps as much in any case."""
LEAST_BYTES = 64 * 1024 * 1024
ROOM = 0.1
"""The part of `maxmemory` that it tries to free, so that Redis is not full again at once."""
SPARE_HISTORY_SECONDS = 10 * SWEEP_SECONDS
"""Other streams' workers get this long to give up their own output and logs."""


class Overdraft:
    def __init__(self, writer: Writer, history_ms: int) -> None:
        self._writer = writer
        self._history_ms = history_ms
        self._shedding = Shedding(writer.connection, writer.stream)
        self._full_since: float | None = None
        self._warned: set[str] = set()

    def recovered(self) -> None:
        self._full_since = None

    async def make_room(self, trim_input: Callable[[], Awaitable[bool]], deadline: float) -> bool:
        """Give up what can best be spared. Return whether one more batch may be applied."""
        try:
            (used, most), ours = await self._usage(), await self._writer.memory()
        except RedisRefused:
            return False
        if not most or ours < used - most:
            return False  # Other data fills it, so nothing that this stream gives up would help.
        self._full_since = self._full_since or monotonic()
        self._warn("applied input goes at once")
        self._shedding.look_again()
        while used > most * (1 - ROOM) and monotonic() < deadline:
            if not (await trim_input() or await self._give_up_some(used, most)):
                break
            used, most = await self._usage()
        return used - most < max(most // SHARE, LEAST_BYTES)

    async def _give_up_some(self, used: int, most: int) -> bool:
        """The history goes last, since nothing can rebuild it. False if nothing is left to go."""
        if await self._shedding.drop_output():
            self._warn("the oldest output of agents is dropped")
            return True
        if await self._shedding.shorten_log():
            self._warn("the log is cut")
            return True
        if used < most or monotonic() - (self._full_since or 0) < SPARE_HISTORY_SECONDS:
            return False
        size = await self._writer.history_bytes()
        keep = max(size - int(used - most * (1 - ROOM)), most // SHARE)
        if size <= keep:
            return False
        await self._writer.trim_history(self._history_ms, keep)
        self._warn("the oldest records of the history are cut")
        return True

    async def _usage(self) -> tuple[int, int]:
        """The bytes that count against `maxmemory`, and that limit."""
        info = await self._writer.connection.info(self._writer.stream)
        used = info.get("used_memory", 0) - info.get("mem_not_counted_for_evict", 0)
        return used, info.get("maxmemory", 0)

    def _warn(self, what: str) -> None:
        if what not in self._warned:
            self._warned.add(what)
            log.warning("Redis is full: %s", what, extra={"stream": self._writer.stream})
