"""Removes output and updates before their time, to free a full Redis. Redis allows it when full."""

from collections.abc import AsyncIterator

from interrupt_bridge.lifecycle import records
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.reader import Reader

AT_ONCE = 1000


class Shedding(Reader):
    def __init__(self, connection: Connection, stream: str) -> None:
        super().__init__(connection, stream)
        self._chunks = self._oldest_chunks()
        self._midway = False

    def look_again(self) -> None:
        """Unless a pass over the tasks is under way, begin another: there may be new output."""
        if not self._midway:
            self._chunks = self._oldest_chunks()

    async def drop_output(self) -> bool:
        """Remove some of the oldest output. False once every task has been gone through."""
        self._midway = False
        async for keys in self._chunks:
            if await self.connection.call("HDEL", self.keys.state, *keys):
                self._midway = True
                return True
        return False

    async def shorten_log(self) -> bool:
        """Remove the oldest eighth of the log, at most. False if it is empty."""
        length = await self.connection.call("XLEN", self.keys.log)
        keep = max(length - min(length // 8 + 1, AT_ONCE), 0)
        return bool(await self.connection.call("XTRIM", self.keys.log, "MAXLEN", keep))

    async def _oldest_chunks(self) -> AsyncIterator[list[bytes]]:
        async for page in self.pages(self.keys.tasks):
            for task in filter(None, await self.records(list(map(records.task_key, page)))):
                for start in range(0, task.chunks, AT_ONCE):
                    numbers = range(start, min(start + AT_ONCE, task.chunks))
                    yield [records.chunk_key(task.id, number).encode() for number in numbers]
