"""flood.py SERVER TOKEN: a machine that sends events as fast as its link takes them."""

import asyncio
import sys
from itertools import count

from interrupt_bridge.agents.kit.held import HeldPrompts
from interrupt_bridge.events import builders as build
from tests.link.support import linked


async def flood(server: str, token: str) -> None:
    async with linked(server, token, agent := HeldPrompts("test"), "flood") as end:
        print("flooding", flush=True)
        for number in count():
            agent.emit(build.session_updated(f"ses{number}", title="x" * 200))
            if number % 1000 == 0:
                await end.flush(60)


asyncio.run(flood(*sys.argv[1:]))
