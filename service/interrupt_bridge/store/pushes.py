"""A2A push configurations. They hold secrets, so each is a string key: no subscriber reads one."""

from hashlib import sha256

from pydantic import BaseModel

from interrupt_bridge.store.reader import Reader
from interrupt_bridge.store.tokens import Token, Tokens

KEPT_SECONDS = 30 * 86400
KEPT_AFTER_END_SECONDS = 86400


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

    @property
    def name(self) -> str:
        return name_of(self.task_id, self.id)


def name_of(task_id: str, push_id: str) -> str:
    return f"push-{sha256(ascii([task_id, push_id]).encode()).hexdigest()[:20]}"


class Pushes(Reader):
    async def put(self, push: Push) -> None:
        call, k = self.connection.call, self.keys
        await call("SET", k.push(push.name), push.model_dump_json(), "EX", KEPT_SECONDS)
        await call("SADD", k.pushes_of(push.task_id), push.name)
        await call("EXPIRE", k.pushes_of(push.task_id), KEPT_SECONDS)
        await call("SADD", k.pushes, push.name)

    async def get(self, name: str) -> Push | None:
        """None also if the token that made it has been revoked."""
        stored = await self.connection.call("GET", self.keys.push(name))
        push = Push.model_validate_json(stored) if stored else None
        if push and push.creator and push.creator.name:
            tokens = await Tokens(self.connection, self.stream).all()
            return push if push.creator in tokens.values() else None
        return push

    async def of_task(self, task_id: str) -> list[Push]:
        names = await self.connection.call("SMEMBERS", self.keys.pushes_of(task_id))
        found = [await self.get(name.decode()) for name in names]
        return sorted(filter(None, found), key=lambda push: push.id)

    async def active(self) -> set[str]:
        return {name.decode() for name in await self.connection.call("SMEMBERS", self.keys.pushes)}

    async def delete(self, task_id: str, push_id: str) -> None:
        await self.connection.call("DEL", self.keys.push(name := name_of(task_id, push_id)))
        await self.connection.call("SREM", self.keys.pushes_of(task_id), name)

    async def finish(self, name: str) -> None:
        """Nothing more is to be sent. It can still be read for a while."""
        await self.connection.call("EXPIRE", self.keys.push(name), KEPT_AFTER_END_SECONDS, "LT")
        await self.connection.call("SREM", self.keys.pushes, name)
