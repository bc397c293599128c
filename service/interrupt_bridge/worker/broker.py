"""FastStream's Redis broker, made to use the bridge's own Redis client.

`RedisBroker` has no public way to take a client, and ours also speaks Sentinel and Cluster. So
this module, and no other, relies on FastStream's private parts: the `_make_connection_state` hook
and the attributes of `ConnectionState`. tests/worker/test_broker.py fails if they change.
"""

from typing import Any

from faststream.redis import RedisBroker
from faststream.redis.configs.state import ConnectionState

from interrupt_bridge.store.connection import Connection


class _BorrowedClient(ConnectionState[Any]):
    """Hands FastStream a client that its owner opens and closes."""

    def __init__(self, client: Any) -> None:
        super().__init__()
        self._client = client

    async def connect(self) -> Any:
        self._connected = True
        return self._client

    async def disconnect(self) -> None:
        self._connected = False


class Broker(RedisBroker):
    def __init__(self, connection: Connection) -> None:
        self._borrowed = _BorrowedClient(connection.redis)
        # No graceful timeout: a commit is atomic, so a handler can be cancelled at any point.
        options: dict[str, Any] = {"logger": None, "serializer": None, "graceful_timeout": None}
        super().__init__(apply_types=False, **options)

    def _make_connection_state(self, *_: Any, **__: Any) -> ConnectionState[Any]:
        return self._borrowed
