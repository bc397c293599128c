"""A program that uses `Agent`: DIRECTORY [MARKER...]. SIGUSR1 cancels its turn."""

import asyncio
import signal
import sys
from pathlib import Path

from interrupt_bridge import Agent


async def touch(turn, marker):
    if await turn.permission("shell", command=f"touch {marker.name}"):
        marker.touch()


async def work(agent, directory, markers):
    async with agent.turn(title="Conformance", directory=directory) as turn:
        if markers:
            await asyncio.gather(*(touch(turn, directory / name) for name in markers))
        else:
            print(await turn.question("Database?", ["Postgres", "SQLite"]), flush=True)


async def main(directory, *markers):
    async with Agent("own") as agent:
        turn = asyncio.create_task(work(agent, Path(directory), markers))
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, turn.cancel)
        await asyncio.wait([turn])
        print("over", flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
