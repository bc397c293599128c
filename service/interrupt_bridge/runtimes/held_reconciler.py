"""Keeps the bridge in step with the prompts that this process holds. Memory is the truth.

| In the bridge, a waiting prompt is | So |
|---|---|
| unknown, since Redis lost it | it is asked again |
| expired as `runtime_lost`, since this process slept | it is asked again under a new id |
| closed in any other way | it has expired: only an `answer` command can approve |
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from interrupt_bridge import event_builders as build
from interrupt_bridge.errors import RedisUnavailable
from interrupt_bridge.jobs import polls
from interrupt_bridge.lifecycle.records import Request
from interrupt_bridge.lifecycle.states import Reason, RequestPhase, Resolution
from interrupt_bridge.runtimes.appender import RENEW_SECONDS, Appender
from interrupt_bridge.runtimes.held import EXPIRED, HeldPrompt, HeldPrompts

log = logging.getLogger(__name__)

MOST_ASKS = 3
"""An ask that never shows is a dead letter, and its agent must not wait for it."""
SLACK_SECONDS = 2.0
"""The worker's deadline goes first, since it lets an answer that is on its way win."""
NO_WORKER_SECONDS = 5.0


class HeldReconciler:
    def __init__(self, held: HeldPrompts, appender: Appender, starting: Collection[str]) -> None:
        self._held = held
        self._appender = appender
        self._mailbox = appender.mailbox
        self._name = appender.runtime
        self._starting = starting
        self.ended = False
        """`end_all` has removed the declaration."""
        self._outages_handled: int | None = None
        """None until the strays have been ended for the first time."""
        self._unseen: Counter[str] = Counter()
        self._timed: set[str] = set()

    @property
    def left_nothing_open(self) -> bool:
        """Every task under this name has been ended, an earlier process's too."""
        handled = self._outages_handled is not None
        return handled and not self._held.turns and not self._held.unsent

    async def run(self) -> None:
        for turn in self._held.turns.values():
            self._held.open_turn(turn)  # It may have begun while there was no lease.
        for prompt in list(self._held.waiting.values()):
            if prompt.shown_as != self._name:
                self._held.ask_again(prompt, new_request=True)
        while True:
            with suppress(RedisUnavailable):  # The appender reports it.
                if self._outages_handled != (outages := self._appender.outages):
                    await self._end_strays()
                    self._outages_handled = outages
                if self._held.waiting:
                    await self._compare()
                    self._held.in_step_at = asyncio.get_running_loop().time()
            await asyncio.sleep(RENEW_SECONDS)

    async def end_all(self) -> None:
        """The process is stopping. Without this, its prompts would stay on screen for a while."""
        if self._held.turns and self._outages_handled is not None:
            with suppress(RedisUnavailable, TimeoutError):
                async with asyncio.timeout(0.5):
                    turns, name = self._held.turns.values(), self._name
                    lost = [build.task_lost(t.session_id, t.task_id).fields(name) for t in turns]
                    await self._mailbox.drop_connector(
                        name, self._appender.lease.holder.owner, None, lost
                    )
                    self.ended = True

    async def _end_strays(self) -> None:
        """End the tasks and prompts that the bridge has open, and this process does not."""
        await self._appender.applied()
        endings = []
        for task in await self._mailbox.open_tasks(self._name):
            ours = (*self._held.turns, *self._starting)
            if task.id not in ours and task.producer_id not in ours:
                endings.append(build.task_lost(task.root, task.id))
            else:
                pending = await self._mailbox.waiting(task)
                over = (name for name in pending if name not in self._held.waiting)
                endings += [build.request_expired(name, Reason.RUNTIME_LOST) for name in over]
        self._held.end_strays(endings)

    async def _compare(self) -> None:
        prompts = dict(self._held.waiting)
        await self._all_applied()
        known = await self._mailbox.requests(self._name, prompts)
        self._timed &= prompts.keys()
        self._unseen = Counter({name: self._unseen[name] for name in prompts if not known[name]})
        for request_id, prompt in prompts.items():
            if request_id in self._held.waiting:
                await self._tend(prompt, known[request_id])

    async def _all_applied(self) -> None:
        async for _ in polls():
            if not self._held.unsent:
                break
        await self._appender.sent()
        applied = asyncio.create_task(self._appender.applied())
        try:
            if not (await asyncio.wait([applied], timeout=NO_WORKER_SECONDS))[0]:
                stream = self._mailbox.stream
                log.warning("nobody can see this agent's prompts: no worker has read %a", stream)
            await applied
        finally:
            applied.cancel()

    async def _tend(self, prompt: HeldPrompt, request: Request | None) -> None:
        held = self._held
        if request is None or request.phase == RequestPhase.EARLY:
            self._unseen[prompt.id] += 1
            if self._unseen[prompt.id] < MOST_ASKS:
                held.ask_again(prompt, new_request=False)
            else:
                log.error("the worker cannot use the ask %s: see `dead-letters list`", prompt.id)
                held.withdraw(prompt, "unusable")
        elif request.phase == RequestPhase.PENDING:
            if prompt.id not in self._timed:
                left = await self._mailbox.seconds_left(self._name, prompt.id)
                if left is not None and prompt.id in held.waiting:
                    held.expire_in(prompt, left + SLACK_SECONDS)
                    self._timed.add(prompt.id)
        elif (request.resolution, request.detail) == (Resolution.EXPIRED, Reason.RUNTIME_LOST):
            held.ask_again(prompt, new_request=True)
        else:
            held.decide(prompt, EXPIRED)
