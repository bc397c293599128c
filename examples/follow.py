"""Keeps a screen's prompts in step with the bridge. Run it beside `interrupt-bridge up`."""

import asyncio

from interrupt_bridge import Client


async def main() -> None:
    async with Client() as bridge:
        async for update in bridge.subscribe(after="0"):
            if prompt := update.interrupt:
                action = "show" if prompt.phase == "asked" else "remove"
                print(action, ascii(prompt.request_id), flush=True)


asyncio.run(main())
