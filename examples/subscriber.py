"""A plain FastStream subscriber to the channel. It needs the contracts, and not the service.

The channel is best effort: what is published while this is down is missed.
follow.py reads the log instead, and misses nothing.

Set BRIDGE_REDIS_URL to the Redis of the worker.
"""

import asyncio
import os

from faststream import FastStream
from faststream.redis import RedisBroker

from interrupt_contracts.updates import LogEntry

broker = RedisBroker(os.environ.get("BRIDGE_REDIS_URL", "redis://localhost:6379"), logger=None)


@broker.subscriber(os.environ.get("BRIDGE_CHANNEL", "a2a-status-updates"))
async def on_update(entry: LogEntry) -> None:
    if entry.status_update and (prompt := entry.status_update.interrupt):
        action = "show" if prompt.phase == "asked" else "remove"
        print(action, ascii(prompt.request_id), flush=True)


asyncio.run(FastStream(broker, logger=None).run())
