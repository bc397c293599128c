"""Lets jobs share their round trips to Redis, so that a hundred streams take as few as one."""

import asyncio
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")

is_on = ContextVar("pipelining", default=False)


@contextmanager
def pipelined() -> Iterator[None]:
    """Within this, and in tasks begun within it, a call goes with the others of the same moment."""
    token = is_on.set(True)
    try:
        yield
    finally:
        is_on.reset(token)


async def together(jobs: Iterable[Awaitable[Result]]) -> list[Result]:
    """The jobs' results, in order. The first failure cancels the rest."""
    listed = list(jobs)
    if len(listed) == 1:
        return [await listed[0]]
    with pipelined():
        tasks = list(map(asyncio.ensure_future, listed))
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


class _Call(NamedTuple):
    command: tuple[Any, ...]
    options: dict[str, Any]
    reply: asyncio.Future[Any]


class Pipeliner:
    """Sends the calls of one turn of the event loop as one pipeline."""

    def __init__(self, room: asyncio.Semaphore) -> None:
        self._room = room
        self._waiting: list[_Call] = []
        self._sending: set[asyncio.Task[None]] = set()

    async def call(self, redis: Any, *command: Any, **options: Any) -> Any:
        if not self._waiting:
            task = asyncio.create_task(self._send(redis, self._waiting))
            self._sending.add(task)
            task.add_done_callback(self._sending.discard)
        reply = asyncio.get_running_loop().create_future()
        self._waiting.append(_Call(command, options, reply))
        return await reply

    async def _send(self, redis: Any, calls: list[_Call]) -> None:
        self._waiting = []
        try:
            async with self._room, redis.pipeline(transaction=False) as pipeline:
                calls = [call for call in calls if not call.reply.cancelled()]
                for call in calls:
                    pipeline.execute_command(*call.command, **call.options)
                replies = await pipeline.execute(raise_on_error=False)
        except Exception as error:
            replies = [error] * len(calls)
        for call, reply in zip(calls, replies, strict=True):
            if call.reply.cancelled():
                continue
            if isinstance(reply, Exception):
                call.reply.set_exception(reply)
            else:
                call.reply.set_result(reply)
