"""A task's push configurations, for a caller who can see that task."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from interrupt_bridge.client.grants import Forbidden
from interrupt_bridge.store.pushes import Push, Pushes, name_of
from interrupt_bridge.store.tokens import Token

__all__ = ["Push", "TaskPushes"]


class TaskPushes:
    def __init__(self, store: Pushes, task_id: str, caller: Token | None) -> None:
        self._store, self._task_id, self._caller = store, task_id, caller

    @asynccontextmanager
    async def room_for(self, push_id: str) -> AsyncIterator[None]:
        """Makes every check on entry, so that a `put` within it is not refused."""
        await self._check_may_change(push_id)
        async with self._store.reserved(self._task_id, push_id):
            yield

    async def put(self, push: Push) -> None:
        """Call it within `room_for`."""
        await self._store.put(push.model_copy(update={"creator": self._caller}))

    async def all(self) -> list[Push]:
        """Another caller's come without their secrets."""
        hidden = {"token": "", "credentials": ""}
        pushes = await self._store.of_task(self._task_id)
        return [p if self._is_callers(p) else p.model_copy(update=hidden) for p in pushes]

    async def delete(self, push_id: str) -> None:
        await self._check_may_change(push_id)
        await self._store.delete(self._task_id, push_id)

    def _is_callers(self, push: Push) -> bool:
        return self._caller.is_same(push.creator) if self._caller else push.creator is None

    async def _check_may_change(self, push_id: str) -> None:
        push, caller = await self._store.get(name_of(self._task_id, push_id)), self._caller
        if push and caller and not self._is_callers(push) and not caller.allows("send"):
            raise Forbidden("send")
