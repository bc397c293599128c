"""Away: the person has left a runtime's machine.

The hash has a field for each runtime that has had a connector, and outlives its declaration.
"""

from collections.abc import Sequence

from interrupt_bridge.store.scripts import Script, StreamKeys
from interrupt_contracts.commands import AwayChanged

_SET = Script("set_away")


class Away(StreamKeys):
    async def register(self, runtime: str) -> None:
        await self.connection.call("HSETNX", self.keys.away, runtime, 0)

    async def since(self, runtimes: Sequence[str]) -> dict[str, int]:
        """For those that have had a connector: when Away was turned on, or 0 if it is off."""
        if not runtimes:
            return {}
        times = await self.connection.call("HMGET", self.keys.away, *runtimes)
        return {name: int(at) for name, at in zip(runtimes, times, strict=True) if at}

    async def runtimes(self) -> list[str]:
        names = await self.connection.call("HKEYS", self.keys.away)
        return [name.decode() for name in names if name]

    async def set(self, runtime: str, *, on: bool) -> None:
        await self.run(
            _SET,
            commands=self.keys.commands(runtime),
            runtime=runtime,
            on=int(on),
            command=AwayChanged().model_dump_json(),
        )
