"""Decides when a worker may write to a Redis that is full.

Input is trimmed only once it has been applied, and applying it takes memory first. So a Redis that
producers have filled would stay full for ever, unless the worker goes past `maxmemory` for a while.
"""

import logging

from interrupt_bridge.store.connection import RedisRefused
from interrupt_bridge.store.writer import Writer

log = logging.getLogger(__name__)

SHARE = 4
"""It overdraws by at most this part of `maxmemory`, and the history may keep as much."""
LEAST_BYTES = 64 * 1024 * 1024


class Overdraft:
    def __init__(self, writer: Writer, history_ms: int) -> None:
        self._writer = writer
        self._history_ms = history_ms
        self._warned = False

    async def make_room(self) -> bool:
        """Shorten the history if it is large. Return whether one more batch may be applied."""
        writer = self._writer
        try:
            info, ours = await writer.connection.info(writer.stream), await writer.memory()
        except RedisRefused:
            return False
        most = info.get("maxmemory", 0)
        excess = info.get("used_memory", 0) - info.get("mem_not_counted_for_evict", 0) - most
        if not most or ours < excess:
            return False  # Other data fills it, so nothing that this stream gives up would help.
        if not self._warned:
            self._warned = True
            log.warning(
                "Redis is full: applied input goes at once, and the history is cut to a quarter"
                " of maxmemory",
                extra={"stream": writer.stream},
            )
        while await writer.trim_history(self._history_ms, most // SHARE):
            pass
        return bool(excess < max(most // SHARE, LEAST_BYTES))
