"""A command's way to the bridge: through Redis, or through a gateway."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.client.operations import Operations
from interrupt_bridge.client.operations.on_redis import OnRedis
from interrupt_bridge.local import agent_shells
from interrupt_bridge.settings import PersonSettings, RedisSettings


def client(where: RedisSettings) -> Client:
    return Client(where.redis(), streams=where.stream)


@asynccontextmanager
async def operations(where: PersonSettings) -> AsyncIterator[Operations]:
    if gateway := where.gateway():
        from interrupt_bridge.client.operations.over_http import OverHttp  # It loads slowly.

        agent_shells.refuse_if_served(where.state_dir)
        async with OverHttp(*gateway, where.stream_at_gateway()) as remote:
            yield remote
    else:
        async with client(where) as local:
            yield OnRedis(local)
