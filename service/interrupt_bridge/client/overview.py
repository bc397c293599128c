"""Why a list of pending prompts may be incomplete. An empty list is trusted only with no reason.

All of this works under the subscriber's ACL, and leaves out what that forbids.
"""

from contextlib import suppress
from functools import partial
from itertools import chain
from time import monotonic

from interrupt_bridge.client import runtimes
from interrupt_bridge.client.scope import Scope
from interrupt_bridge.jobs import polls
from interrupt_bridge.store.connection import RedisRefused
from interrupt_bridge.store.stream import Store

WORKER_SECONDS = 2.0
"""How long a worker gets to read what has just been appended."""
HEARTBEAT_MS = 10_000


async def about_streams(scope: Scope) -> list[str]:
    """Call it before reading the list, since it gives the worker a moment to catch up."""
    of_streams = await scope.each(partial(about_stream, counts=scope.only is None))
    return list(chain.from_iterable(of_streams))


async def about_stream(store: Store, *, counts: bool) -> list[str]:
    """A caller who sees only some runtimes gets no `counts`, which include the others' events."""
    reasons = await about_workers(store, counts=counts)
    with suppress(RedisRefused):
        if dead := (await store.status()).dead_letters:
            reasons.append(
                f"{dead if counts else 'some'} event(s) of stream {store.stream!r} could not"
                " be used, and a prompt may be among them: see `dead-letters list`"
            )
    return reasons


async def about_runtimes(scope: Scope) -> list[str]:
    with suppress(RedisRefused):
        return [reason for each in await runtimes.listed(scope) for reason in about_runtime(each)]
    return []


def about_runtime(runtime: runtimes.RuntimeInfo) -> list[str]:
    if runtime.connected:
        return [f"the connector of {runtime.name!r} {text}" for text in runtime.declared.problems]
    return [runtime.warning] if runtime.warning else []


async def about_workers(store: Store, *, counts: bool = True) -> list[str]:
    stream, call = f"stream {store.stream!r}", store.connection.call
    with suppress(RedisRefused):
        if not await call("EXISTS", store.keys.input):
            return [f"{stream} does not exist, and no worker reads it: check --stream and the URL"]
        before = await call("HGET", store.keys.meta, "cursor")
        if lag := await _left_unread(store):
            moving = before != await call("HGET", store.keys.meta, "cursor")
            why = "the worker is behind on" if moving else "no worker is reading"
            return [f"{why} {stream}" + f": {lag} event{'s' * (lag > 1)} unread" * counts]
    return [] if await has_worker(store) else [f"no worker is reading {stream}"]


async def has_worker(store: Store) -> bool:
    since, call = await store.now_or_ours() - HEARTBEAT_MS, store.connection.call
    return bool(await call("ZRANGEBYSCORE", store.keys.workers, since, "+inf", "LIMIT", 0, 1))


async def _left_unread(store: Store) -> int:
    newest = await store.connection.call("XREVRANGE", store.keys.input, "+", "-", "COUNT", 1)
    deadline = monotonic() + WORKER_SECONDS
    async for _ in polls():
        if not newest or await store.has_applied(newest[0][0].decode()):
            break
        status = await store.status()
        if not status.workers or monotonic() > deadline:
            return max(status.lag, 1)
    return 0
