"""One runtime's way into the bridge: a connector of its own on Redis, or a link to a gateway."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from interrupt_bridge.agents.runtime import Runtime
from interrupt_bridge.connector.presence import WhenTaken
from interrupt_bridge.connector.runtime_connector import RuntimeConnector
from interrupt_bridge.link.local_end import LocalEnd
from interrupt_bridge.link.machine import Link
from interrupt_bridge.settings import JoiningSettings
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.stream import Store


@dataclass(frozen=True)
class Joined:
    connector: RuntimeConnector | LocalEnd
    run: Callable[[], Coroutine[Any, Any, None]]


@asynccontextmanager
async def joined(runtime: Runtime, name: str, settings: JoiningSettings) -> AsyncIterator[Joined]:
    """If the name is taken, it goes by the first free one of NAME~2, NAME~3 and so on."""
    if gateway := settings.gateway():
        link = Link(*gateway)
        yield Joined(link.add(runtime, name, WhenTaken.NEXT_NAME), link.run)
        return
    stream = settings.only_stream("an agent")
    async with Connection(settings.redis()) as connection:
        store = Store(connection, stream)
        connector = RuntimeConnector(runtime, name, store, when_taken=WhenTaken.NEXT_NAME)
        yield Joined(connector, connector.run)
