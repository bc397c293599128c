"""A task's push configurations, for a caller who can see that task."""

from interrupt_bridge.client.grants import Forbidden
from interrupt_bridge.errors import SettingError
from interrupt_bridge.store.pushes import Push, Pushes, name_of
from interrupt_bridge.store.tokens import Token

__all__ = ["Push", "TaskPushes"]

MOST_FOR_A_TASK = 10
MOST_AT_ONCE = 500


class TaskPushes:
    def __init__(self, store: Pushes, task_id: str, caller: Token | None) -> None:
        self._store, self._task_id, self._caller = store, task_id, caller

    async def put(self, push: Push) -> None:
        if await self._changeable(push.id) is None:
            if len(await self._store.of_task(self._task_id)) >= MOST_FOR_A_TASK:
                raise SettingError(f"a task has at most {MOST_FOR_A_TASK} push configurations")
            if len(await self._store.active()) >= MOST_AT_ONCE:
                raise SettingError(
                    f"a stream has at most {MOST_AT_ONCE} push configurations in use"
                )
        await self._store.put(push.model_copy(update={"creator": self._caller}))

    async def all(self) -> list[Push]:
        """Another caller's come without their secrets."""
        hidden = {"token": "", "credentials": ""}
        found = await self._store.of_task(self._task_id)
        return [p if p.creator == self._caller else p.model_copy(update=hidden) for p in found]

    async def delete(self, push_id: str) -> None:
        await self._changeable(push_id)
        await self._store.delete(self._task_id, push_id)

    async def _changeable(self, push_id: str) -> Push | None:
        push, caller = await self._store.get(name_of(self._task_id, push_id)), self._caller
        if push and caller and push.creator != caller and not caller.allows("send"):
            raise Forbidden("send")
        return push
