"""A2A push configurations. They hold secrets, so each is a string key: no subscriber reads one."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from hashlib import sha256
from secrets import token_hex

from pydantic import BaseModel

from interrupt_bridge.errors import RedisUnavailable, SettingError
from interrupt_bridge.store.reader import Reader
from interrupt_bridge.store.scripts import Script
from interrupt_bridge.store.tokens import Token, Tokens

KEPT_SECONDS = 30 * 86400
KEPT_AFTER_END_SECONDS = 86400
MOST_FOR_A_TASK = 10
MOST_AT_ONCE = 500
RESERVED_MS = 60_000

_RESERVE, _PUT, _FINISH = Script("reserve_push"), Script("put_push"), Script("finish_push")


class Push(BaseModel):
    task_id: str
    id: str
    url: str
    token: str = ""
    scheme: str = ""
    credentials: str = ""
    creator: Token | None = None
    after: str | None = None
    """The offset from which to send. With None, it begins with what waits."""
    announces: bool = False
    """Whether the prompts that waited at `after` are sent first."""
    run: str = ""
    """Tells it from an earlier configuration with the same id, whose sender may still be ending."""

    @property
    def name(self) -> str:
        return name_of(self.task_id, self.id)


def name_of(task_id: str, push_id: str) -> str:
    return f"push-{sha256(ascii([task_id, push_id]).encode()).hexdigest()[:20]}"


class Pushes(Reader):
    @asynccontextmanager
    async def reserved(self, task_id: str, push_id: str) -> AsyncIterator[None]:
        """Keeps room for one configuration, or raises `SettingError`. `put` checks no limit."""
        await self._forget_ended(task_id)
        key, name = self.keys.push("reserved"), name_of(task_id, push_id)
        reservation = json.dumps({"name": name, "task": task_id, "attempt": token_hex(8)})
        result = await self.run(
            _RESERVE,
            of_task=self.keys.pushes_of(task_id),
            reservations=key,
            reservation=reservation,
            life_ms=RESERVED_MS,
            task_limit=MOST_FOR_A_TASK,
            stream_limit=MOST_AT_ONCE,
        )
        if result == b"task full":
            raise SettingError(f"a task has at most {MOST_FOR_A_TASK} push configurations")
        if result == b"stream full":
            raise SettingError(f"a stream has at most {MOST_AT_ONCE} push configurations in use")
        try:
            yield
        finally:
            with suppress(RedisUnavailable):  # It expires by itself.
                await self.connection.call("ZREM", key, reservation)

    async def put(self, push: Push) -> None:
        keys = {"key": self.keys.push(push.name), "of_task": self.keys.pushes_of(push.task_id)}
        text = push.model_copy(update={"run": token_hex(8)}).model_dump_json(
            exclude={"creator": {"streams"}}  # Lua would turn an empty list into an object.
        )
        await self.run(_PUT, **keys, name=push.name, text=text, seconds=KEPT_SECONDS)

    async def get(self, name: str) -> Push | None:
        """None also if the token that made it has been revoked."""
        push = await self._stored(name)
        if push and push.creator and push.creator.name:
            tokens = await Tokens(self.connection, self.stream).all()
            valid = (token for token in tokens.values() if not token.has_expired)
            return push if any(map(push.creator.is_same, valid)) else None
        return push

    async def of_task(self, task_id: str) -> list[Push]:
        names = await self.connection.call("SMEMBERS", self.keys.pushes_of(task_id))
        pushes = [await self.get(name.decode()) for name in names]
        return sorted(filter(None, pushes), key=lambda push: push.id)

    async def active(self) -> set[str]:
        return {name.decode() for name in await self.connection.call("SMEMBERS", self.keys.pushes)}

    async def delete(self, task_id: str, push_id: str) -> None:
        name = name_of(task_id, push_id)
        await self.connection.call("DEL", self.keys.push(name))
        await self.connection.call("SREM", self.keys.pushes_of(task_id), name)

    async def delete_active(self) -> None:
        for name in await self.active():
            if push := await self._stored(name):
                await self.delete(push.task_id, push.id)
            await self.finish(name, "")

    async def finish(self, name: str, run: str) -> None:
        """Nothing more is to be sent. It can still be read for a while."""
        key = self.keys.push(name)
        await self.run(_FINISH, key=key, name=name, run=run, seconds=KEPT_AFTER_END_SECONDS)

    async def finish_if_gone(self, name: str) -> None:
        """For one that has been deleted, has expired, or has lost its token."""
        stored = await self._stored(name)
        if await self.get(name) is None:
            await self.finish(name, stored.run if stored else "")

    async def _stored(self, name: str) -> Push | None:
        stored = await self.connection.call("GET", self.keys.push(name))
        return Push.model_validate_json(stored) if stored else None

    async def _forget_ended(self, task_id: str) -> None:
        """Those that have expired or lost their token take up no room."""
        key = self.keys.pushes_of(task_id)
        for name in map(bytes.decode, await self.connection.call("SMEMBERS", key)):
            if await self.get(name) is None:
                await self.connection.call("SREM", key, name)
                await self.finish_if_gone(name)
