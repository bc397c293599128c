"""Sends A2A push notifications. Every gateway has a follower for each configuration."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial
from time import monotonic

import httpx
import msgspec

from interrupt_bridge.client import protobuf_fit, snapshots
from interrupt_bridge.errors import RedisUnavailable
from interrupt_bridge.jobs import run_together, stop
from interrupt_bridge.lifecycle import usage, wire
from interrupt_bridge.lifecycle.records import Task
from interrupt_bridge.notify import posting
from interrupt_bridge.notify.allowed_urls import AllowedUrls
from interrupt_bridge.notify.failures import GONE, SendFailure
from interrupt_bridge.notify.follower import Follower, Logged, Target
from interrupt_bridge.notify.metrics import NotifyMetrics
from interrupt_bridge.notify.thinning import WholeOrThin
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.cursors import Cursors
from interrupt_bridge.store.keys import position
from interrupt_bridge.store.pushes import Push, Pushes
from interrupt_bridge.timing import SWEEP_SECONDS
from interrupt_contracts.updates import TERMINAL_STATES

log = logging.getLogger(__name__)

GIVE_UP_SECONDS = 3600
CHECK_SECONDS = 2


class _Over(Exception):
    """Nothing more is to be sent."""


class _PushTarget(Target):
    def __init__(
        self, push: Push, store: Pushes, allowed: AllowedUrls, http: httpx.AsyncClient
    ) -> None:
        self.name, self.start, self._task_id = push.name, push.after, push.task_id
        self.announces, self._run = push.announces, push.run
        self._store, self._allowed, self._http = store, allowed, http

    @property
    def label(self) -> str:
        return "push"

    def wants(self, logged: Logged) -> bool:
        return bool(logged.update["taskId"] == self._task_id)

    async def serve(self, follower: Follower, updates: AsyncGenerator[Logged, None]) -> None:
        with suppress(_Over):
            if follower.place.gaps:
                snapshot = await snapshots.read(self._store, self._task_id, output=False)
                if snapshot and not snapshot.task.ended:  # `_watch` tells of one that has.
                    await self._post_task(follower, snapshot.task)
            await run_together(self._relay(follower, updates), self._watch(follower))

    async def _relay(self, follower: Follower, updates: AsyncGenerator[Logged, None]) -> None:
        async for logged in updates:
            send = WholeOrThin(partial(self._post, monotonic()), _body(logged), logged)
            if logged.update.get("status", {}).get("state") in TERMINAL_STATES:
                # The cursor stays, or `_watch` would take the end for one that went untold.
                return await follower.persist(send)
            await follower.relay(logged, send)
        return None

    async def _watch(self, follower: Follower) -> None:
        """For the ends that no update tells of."""
        while await self._current():
            snapshot = await snapshots.read(self._store, self._task_id, output=False)
            if snapshot is None:
                return
            if snapshot.task.ended and position(snapshot.offset) <= position(
                follower.place.cursor or "0"
            ):
                # It ended before the configuration was made, or in a gap of the log.
                await self._post_task(follower, snapshot.task)
                return
            await asyncio.sleep(CHECK_SECONDS)

    async def _post_task(self, follower: Follower, task: Task) -> None:
        metadata: dict[str, object] = {}
        if task.ended and task.usage:
            metadata["shared"] = {"usage": usage.published(task.usage)}
        if follower.place.gaps:
            metadata["bridge"] = {"updates_missed": True}
        body = {"id": task.id, "contextId": task.context, "status": wire.current_status(task)}
        encoded = json.dumps({"task": body | ({"metadata": metadata} if metadata else {})})
        await follower.persist(partial(self._post, monotonic(), encoded.encode()))

    async def _current(self) -> Push | None:
        push = await self._store.get(self.name)
        return push if push and push.run == self._run else None

    async def _post(self, since: float, body: bytes) -> bool:
        # It is read for each attempt, so that nothing is sent after a delete or a revocation.
        push = await self._current()
        if push is None or push.url not in self._allowed:
            raise _Over
        if monotonic() - since > GIVE_UP_SECONDS:
            log.warning(
                "a push target has failed for an hour, and is given up", extra={"target": self.name}
            )
            # Its owner can then see that it is gone.
            await self._store.delete(push.task_id, push.id)
            raise _Over
        headers = {"content-type": "application/a2a+json"}
        if push.token:
            headers["x-a2a-notification-token"] = push.token
        if push.scheme:
            headers["authorization"] = f"{push.scheme} {push.credentials}".strip()
        try:
            return await posting.post(self._http, push.url, body, headers)
        except SendFailure as failure:
            if failure.status != GONE:
                raise
        await self._store.delete(push.task_id, push.id)
        raise _Over


def _body(logged: Logged) -> bytes:
    """The receiver parses it with protobuf."""
    kind = "statusUpdate" if logged.is_status else "artifactUpdate"
    return msgspec.json.encode({kind: protobuf_fit.update(logged.update)})


class PushSender:
    def __init__(
        self,
        connection: Connection,
        streams: list[str],
        allowed: AllowedUrls,
        http: httpx.AsyncClient,
        metrics: NotifyMetrics,
    ) -> None:
        self._stores = [Pushes(connection, stream) for stream in streams]
        self._allowed, self._http, self._metrics = allowed, http, metrics
        self._running: dict[tuple[str, str], tuple[Follower, asyncio.Task[None]]] = {}

    async def run(self) -> None:
        try:
            while True:
                for store in self._stores:
                    with suppress(RedisUnavailable):
                        await self._keep_up(store)
                await asyncio.sleep(SWEEP_SECONDS / 2)
        finally:
            await stop(*(task for _, task in self._running.values()))

    def problems(self) -> list[str]:
        return []

    async def observe(self) -> None:
        with suppress(RedisUnavailable):
            for store in self._stores:
                ours = [
                    f for (stream, _), (f, _) in self._running.items() if stream == store.stream
                ]
                lags = await asyncio.gather(*(follower.lag() for follower in ours))
                self._metrics.lag.labels(store.stream, "push").set(max(lags, default=0))

    async def _keep_up(self, store: Pushes) -> None:
        active = await store.active()
        for key, (_, task) in list(self._running.items()):
            if key[0] == store.stream and (task.done() or key[1] not in active):
                await stop(self._running.pop(key)[1])
                if not task.cancelled() and (error := task.exception()):
                    log.error("a push target will be started again", exc_info=error)
                active.discard(key[1])
        cursors = Cursors(store.connection, store.stream)
        for name in active:
            if (store.stream, name) in self._running:
                continue
            if (push := await store.get(name)) is None:
                await cursors.remove(name)
                await store.finish_if_gone(name)
            elif push.url in self._allowed:
                follower = Follower(
                    cursors, _PushTarget(push, store, self._allowed, self._http), self._metrics
                )
                task = asyncio.create_task(_follow(follower, store, push))
                self._running[store.stream, name] = follower, task


async def _follow(follower: Follower, store: Pushes, push: Push) -> None:
    await follower.run()
    await asyncio.shield(_finish(store, follower.store, push))


async def _finish(store: Pushes, cursors: Cursors, push: Push) -> None:
    await store.finish(push.name, push.run)
    await cursors.remove(push.name)
