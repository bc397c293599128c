"""Tells every device that has Web Push on, from one follower of each stream's log.

The cursor waits only briefly for a push service, so a failing one delays no other device. Such a
device is noted in the place as behind, and is tried again from memory. If this process dies
meanwhile, the next one tells it what still waits.
"""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial
from time import monotonic

from interrupt_bridge.errors import RedisUnavailable
from interrupt_bridge.jobs import Backoff, run_together, stop, until_redis_answers
from interrupt_bridge.notify import follower as following
from interrupt_bridge.notify.failures import TEMPORARY, SendFailure
from interrupt_bridge.notify.follower import Follower, Logged
from interrupt_bridge.notify.metrics import NotifyMetrics
from interrupt_bridge.notify.notice import Notice
from interrupt_bridge.notify.people import Audience, Compose, announced
from interrupt_bridge.notify.web_push import Unsubscribed, WebPush
from interrupt_bridge.notify.wording import Wording
from interrupt_bridge.settings.services import NoticeOptions
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.cursors import Cursors
from interrupt_bridge.timing import SWEEP_SECONDS

log = logging.getLogger(__name__)

NAME = "web-push"
PATIENCE_SECONDS = 1.0
GIVE_UP_SECONDS = 3600
MOST_QUEUED = 20
CLEAN_UP_SECONDS = 60 * SWEEP_SECONDS


class Phones(Audience):
    """The devices of one stream."""

    def __init__(self, web_push: WebPush, options: NoticeOptions) -> None:
        private = options.notify_private
        wording = Wording(".", private=private, details=not private, encrypted=True)
        super().__init__(NAME, wording, options)
        self._web_push = web_push
        self._queues: dict[str, deque[tuple[Compose, Notice | None]]] = {}
        """Unsent notices by device. The first try has a ready notice; a retry composes it anew."""
        self._sending: dict[str, asyncio.Task[None]] = {}

    async def serve(self, follower: Follower, updates: AsyncGenerator[Logged, None]) -> None:
        try:
            if follower.place.behind:
                fields = [field for _, field in await announced(follower)]
                waiting = self.compose_waiting(follower.store, fields)
                for device_id in list(follower.place.behind):
                    self._enqueue(follower, device_id, waiting, None)
            await run_together(
                super().serve(follower, updates), self._remove_expired_subscriptions(follower)
            )
        finally:
            await stop(*self._sending.values())
            self._queues, self._sending = {}, {}

    async def tell(self, follower: Follower, compose: Compose) -> bool:
        listeners = await self._web_push.devices.listeners(follower.store.stream)
        # Tokens with the same runtimes hear the same.
        tokens = {each.token.runtimes: each.token for each in listeners}
        notices = {globs: await compose(token.covers) for globs, token in tokens.items()}
        begun = [
            self._enqueue(follower, each.id, compose, notice)
            for each in listeners
            if (notice := notices[each.token.runtimes])
        ]
        if tasks := list(filter(None, begun)):
            await asyncio.wait(tasks, timeout=PATIENCE_SECONDS)
        return False  # Each device's message is counted as it is taken.

    def _enqueue(
        self, follower: Follower, device_id: str, compose: Compose, notice: Notice | None
    ) -> asyncio.Task[None] | None:
        """The task that sends it, unless the device is behind already."""
        if device_id in self._sending:
            if len(self._queues[device_id]) == MOST_QUEUED:
                follower.note_given_up()
            self._queues[device_id].append((compose, None))
            return None
        follower.place.behind[device_id] = int(follower.now() * 1000)
        self._queues[device_id] = deque([(compose, notice)], MOST_QUEUED)
        self._sending[device_id] = asyncio.create_task(self._catch_up(follower, device_id))
        return self._sending[device_id]

    async def _catch_up(self, follower: Follower, device_id: str) -> None:
        queue = self._queues[device_id]
        while queue:
            try:
                await self._persist(follower, device_id, *queue.popleft())
            except Exception:  # Nobody awaits this task, and the device must not stay behind.
                log.exception("a notification could not be made")
                follower.note_given_up()
        del self._queues[device_id], self._sending[device_id], follower.place.behind[device_id]

    async def _persist(
        self, follower: Follower, device_id: str, compose: Compose, notice: Notice | None
    ) -> None:
        backoff, began = Backoff(following.LONGEST_BACKOFF_SECONDS), monotonic()
        while True:
            pause = 0.0
            try:
                return await self._attempt(follower, device_id, compose, notice)
            except RedisUnavailable:
                pass
            except Unsubscribed:
                return None
            except SendFailure as failure:
                # A status of 0 stands for no reply.
                may_pass = failure.status in (0, *TEMPORARY) or failure.status >= 500
                failure.final |= not may_pass or monotonic() - began > GIVE_UP_SECONDS
                follower.note_failure(failure)
                if failure.final:
                    return follower.note_given_up()
                pause = min(failure.retry_after, following.LONGEST_RETRY_AFTER_SECONDS)
            notice = None
            await asyncio.gather(backoff.wait(), asyncio.sleep(pause))

    async def _attempt(
        self, follower: Follower, device_id: str, compose: Compose, notice: Notice | None
    ) -> None:
        await follower.until_held()
        # It is read for each attempt, so that nothing is sent after a sign-out or a revocation.
        for device in await self._web_push.devices.listeners(follower.store.stream, [device_id]):
            if notice := notice or await compose(device.token.covers):
                await self._web_push.send(device_id, device.subscription, notice)
                follower.note_sent()

    async def _remove_expired_subscriptions(self, follower: Follower) -> None:
        """Nothing reports that a sign-in has expired. `listeners` removes what it has left."""
        while True:
            with suppress(RedisUnavailable):
                await self._web_push.devices.listeners(follower.store.stream)
            await asyncio.sleep(CLEAN_UP_SECONDS)


class PhoneNotifier:
    """Follows a stream only while a device listens to it."""

    def __init__(
        self,
        connection: Connection,
        streams: list[str],
        web_push: WebPush,
        options: NoticeOptions,
        metrics: NotifyMetrics,
    ) -> None:
        self._devices, self._metrics = web_push.devices, metrics
        self._followers = [
            Follower(Cursors(connection, stream), Phones(web_push, options), metrics)
            for stream in streams
        ]
        self._following: set[Follower] = set()

    async def run(self) -> None:
        await run_together(*map(self._follow, self._followers))

    def problems(self) -> list[str]:
        return []

    async def observe(self) -> None:
        with suppress(RedisUnavailable):
            for follower in list(self._following):
                self._metrics.lag.labels(follower.store.stream, NAME).set(await follower.lag())

    async def _follow(self, follower: Follower) -> None:
        store = follower.store
        while True:
            if await until_redis_answers(partial(self._devices.anyone_listens, store.stream)):
                self._following.add(follower)
                try:
                    await run_together(follower.run(), self._until(store.stream, listening=False))
                except Exception:  # People must still be able to answer through this gateway.
                    log.exception("Web Push will be started again")
                    await asyncio.sleep(following.LONGEST_BACKOFF_SECONDS)
                    continue
                finally:
                    self._following.discard(follower)
            # The next device begins with what waits then, and not with all that it has missed.
            await until_redis_answers(partial(store.remove, NAME))
            await self._until(store.stream, listening=True)

    async def _until(self, stream: str, *, listening: bool) -> None:
        anyone_listens = partial(self._devices.anyone_listens, stream)
        while await until_redis_answers(anyone_listens) != listening:
            await asyncio.sleep(2 * SWEEP_SECONDS)
