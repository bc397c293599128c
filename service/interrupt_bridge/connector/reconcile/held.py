"""Tells a runtime that holds its prompts what the bridge has of them. Its memory is the truth."""

import asyncio
import logging
from collections.abc import Callable, Collection
from contextlib import suppress

from interrupt_bridge.agents.runtime import Fate, HoldsPrompts, PromptInBridge, TaskInBridge
from interrupt_bridge.connector.appender import RENEW_SECONDS, Appender
from interrupt_bridge.connector.reconcile import Reconciler
from interrupt_bridge.errors import RedisUnavailable
from interrupt_bridge.jobs import at_most, polls
from interrupt_bridge.lifecycle.records import Request
from interrupt_bridge.lifecycle.states import Reason, RequestPhase

log = logging.getLogger(__name__)

NO_WORKER_SECONDS = 5.0


class HeldReconciler(Reconciler):
    def __init__(
        self,
        runtime: HoldsPrompts,
        appender: Appender,
        starting: Collection[str],
        report_not_shown: Callable[[int], None],
    ) -> None:
        self._runtime = runtime
        self._appender = appender
        self._store = appender.store
        self._name = appender.runtime
        self._starting = starting
        self._report_not_shown = report_not_shown
        self._outages_handled: int | None = None
        """None until the open tasks have been reviewed for the first time."""
        self._timed: set[str] = set()
        """The prompts whose deadline the runtime has been told."""

    async def begin(self) -> None:
        await self._runtime.resume(self._name)

    async def run(self) -> None:
        while True:
            held = await self._runtime.held()
            self._report_not_shown(held.not_shown)
            with suppress(RedisUnavailable):  # The appender reports it.
                if self._outages_handled != (outages := self._appender.outages):
                    await self._review_tasks()
                    self._outages_handled = outages
                if held.prompts:
                    await self._review_prompts(held.prompts)
            await asyncio.sleep(RENEW_SECONDS)

    async def has_unread_events(self) -> bool:
        return (await self._runtime.held()).unread_events > 0

    async def stop(self) -> bool:
        """Without this, its prompts would stay on screen until the worker gave it up for lost."""
        held = await self._runtime.held()
        # An earlier process's last events may still open tasks, which only the worker can end.
        if self._outages_handled is None:
            return False
        if not held.tasks and (held.unread_events or not self._appender.idle):
            return False
        declared = self._appender.lease.holder.model_copy(update={"stopped": True})
        giving_up = self._store.leases.give_up(self._name, declared, held.tasks)
        return await at_most(0.5, giving_up, RedisUnavailable)

    async def _review_tasks(self) -> None:
        await self._appender.applied()
        tasks = [
            TaskInBridge(task.id, task.producer_id, task.root, await self._store.waiting(task))
            for task in await self._store.open_tasks(self._name)
            if task.id not in self._starting and task.producer_id not in self._starting
        ]
        await self._runtime.review_tasks(tasks)

    async def _review_prompts(self, request_ids: list[str]) -> None:
        await self._all_applied()
        self._timed.intersection_update(request_ids)
        prompts = []
        for request_id, request in (await self._store.requests(self._name, request_ids)).items():
            fate, seconds_left = _fate_of(request), None
            if fate is Fate.PENDING and request_id not in self._timed:
                seconds_left = await self._store.seconds_left(self._name, request_id)
            prompts.append(PromptInBridge(request_id, fate, seconds_left))
        await self._runtime.review_prompts(prompts)
        self._timed.update(each.id for each in prompts if each.seconds_left is not None)

    async def _all_applied(self) -> None:
        async for _ in polls():
            if not await self.has_unread_events():
                break
        await self._appender.sent()
        applied = asyncio.create_task(self._appender.applied())
        try:
            if not (await asyncio.wait([applied], timeout=NO_WORKER_SECONDS))[0]:
                stream = self._store.stream
                log.warning("nobody can see this agent's prompts: no worker has read %a", stream)
            await applied
        finally:
            applied.cancel()


def _fate_of(request: Request | None) -> Fate:
    if request is None or request.phase == RequestPhase.EARLY:
        return Fate.UNKNOWN
    if request.phase == RequestPhase.PENDING:
        return Fate.PENDING
    return (
        Fate.GIVEN_UP if request.expired and request.detail == Reason.RUNTIME_LOST else Fate.CLOSED
    )
