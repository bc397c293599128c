"""What a worker reads and writes for a stream on which nothing happens."""

from typing import Any, NamedTuple

from interrupt_bridge.store.scripts import Script, StreamKeys

_GLANCE, _NEXT_DUE, _FORGET = Script("glance"), Script("next_due"), Script("forget_runtime")


class Glance(NamedTuple):
    now: int
    """Redis's clock, in Unix milliseconds."""
    input_mark: Any
    """It stays equal for as long as nothing is appended, delivered or acknowledged."""


class Upkeep(StreamKeys):
    async def glance(self, worker: str) -> Glance:
        """It also records the worker's heartbeat."""
        return Glance(*await self.run(_GLANCE, worker=worker))

    async def next_due(self) -> float:
        """The earliest deadline of a prompt or a message. 0 if an entry is unread."""
        due = await self.run(_NEXT_DUE)
        return float("inf") if due is None else int(due)

    async def runtimes_silent_since(self, horizon: int) -> list[str]:
        """Those whose last prompt's deadline is no later than this."""
        names = await self.connection.call("ZRANGEBYSCORE", self.keys.runtimes, 0, horizon)
        return [name.decode() for name in names]

    async def forget_runtime(self, runtime: str, horizon: int, *, is_gone: bool) -> None:
        commands = self.keys.commands(runtime)
        await self.run(
            _FORGET, commands=commands, runtime=runtime, horizon=horizon, is_gone=int(is_gone)
        )
