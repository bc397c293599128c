"""Connections to the private Redis of `up`. Each finds the address anew, to follow a restart."""

from pathlib import Path
from typing import Any

from redis.asyncio import ConnectionPool, Redis
from redis.asyncio.connection import Connection
from redis.exceptions import ConnectionError

from interrupt_bridge.local import up_address

NOT_RUNNING = "`up` is not running: start it, or give --redis-url"


class _UpConnection(Connection):
    def __init__(self, *, state_dir: Path, **options: Any) -> None:
        super().__init__(host="127.0.0.1", **options)
        self._state_dir = state_dir

    async def _connect(self) -> None:
        address = up_address.current(self._state_dir)
        if address is None:
            raise ConnectionError(NOT_RUNNING)
        self.port, self.password = address.port, address.password
        await super()._connect()  # type: ignore[no-untyped-call]
        # The password is sent next. If the server has gone meanwhile, the port may be another's.
        if up_address.current(self._state_dir) != address:
            await self.disconnect()
            raise ConnectionError(NOT_RUNNING)


def client(state_dir: Path, **options: Any) -> Redis:
    pool = ConnectionPool(connection_class=_UpConnection, state_dir=state_dir, **options)
    return Redis.from_pool(pool)
