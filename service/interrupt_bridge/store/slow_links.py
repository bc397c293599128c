"""Makes redis-py's timeout measure silence, not the length of a transfer.

As it comes, one timeout covers a whole request or reply, so a large entry could never cross a slow
link. redis-py has no setting for this. So this module, and no other, relies on its private parts:
`_connect`, `_reader` and `_active_read_timeout`. tests/faults/test_links.py fails if they change.
"""

import asyncio
from functools import cache
from typing import Any

from redis.asyncio import RedisCluster
from redis.asyncio.connection import AbstractConnection

SILENCE_SECONDS = 5
SLOWEST_BYTES_A_SECOND = 125_000
"""A request's progress cannot be seen behind the kernel's buffers, so its size buys it time."""


class _Patient(AbstractConnection):
    async def _connect(self) -> None:
        await super()._connect()  # type: ignore[safe-super, no-untyped-call]
        reader: Any = self._reader
        feed, clock = reader.feed_data, asyncio.get_running_loop().time

        def arrived(data: bytes) -> None:
            timer = getattr(self, "_active_read_timeout", None)
            # Moving a timer is not free, and most replies come at once.
            if timer and not timer.expired() and timer.when() < clock() + SILENCE_SECONDS - 0.5:
                timer.reschedule(clock() + SILENCE_SECONDS)
            feed(data)

        reader.feed_data = arrived

    async def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        if not self.is_connected:
            # First, since the handshake's own requests would set the timeout back.
            await self.connect()  # type: ignore[no-untyped-call]
        size = len(command) if isinstance(command, bytes | str) else sum(map(len, command))
        self.socket_timeout = SILENCE_SECONDS + size / SLOWEST_BYTES_A_SECOND
        task = asyncio.current_task()
        assert task is not None
        cancellations = task.cancelling()
        await super().send_packed_command(command, check_health)
        if task.cancelling() > cancellations:
            # Python 3.11's `wait_for`, which redis-py uses, drops one that comes as the send ends.
            await self.disconnect(nowait=True)  # Or the next call would read this one's reply.
            raise asyncio.CancelledError


@cache
def _patient(kind: type) -> type:
    return type(kind.__name__, (_Patient, kind), {})


def tolerate(client: Any) -> Any:
    """Change a client that has not connected yet, and return it."""
    if isinstance(client, RedisCluster):
        options = client.connection_kwargs
        options["connection_class"] = kind = _patient(options["connection_class"])
        for node in client.nodes_manager.startup_nodes.values():
            node.connection_class = kind
    else:
        pool = client.connection_pool
        pool.connection_class = _patient(pool.connection_class)
    return client
