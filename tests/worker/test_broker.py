"""worker/broker.py relies on private parts of FastStream. These tests fail if those change."""

import asyncio
from unittest.mock import patch

from faststream.redis import RedisBroker, StreamSub
from faststream.redis.configs.state import ConnectionState

from interrupt_bridge.store.connection import Connection
from interrupt_bridge.worker.broker import Broker

CHANGED = "FastStream has changed: adapt worker/broker.py"


def test_faststream_still_has_the_hook_and_the_attributes_that_we_set():
    assert callable(getattr(RedisBroker, "_make_connection_state", None)), CHANGED
    assert {"_client", "_connected"} <= set(ConnectionState.__slots__), CHANGED


async def test_the_broker_reads_through_our_client_and_leaves_it_open(rig):
    connection = Connection(rig.url)
    broker, received = Broker(connection), asyncio.Queue()
    # Checked before it connects, since a client of FastStream's own would go to another Redis.
    assert getattr(broker.config.broker_config.connection, "_client", None) is connection.redis, (
        CHANGED
    )

    @broker.subscriber(stream=StreamSub(rig.stream, last_id="0"))
    async def handle(body):
        received.put_nowait(body)

    try:
        rig.add([{"greeting": "hello"}])
        assert await broker.connect() is connection.redis, CHANGED
        await broker.start()
        assert await asyncio.wait_for(received.get(), 10) == {"greeting": "hello"}

        with patch.object(connection.redis, "aclose") as close:
            await broker.stop()
        assert not close.called, CHANGED
    finally:
        await broker.stop()
        await connection.close()
