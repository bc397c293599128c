"""Why a list of pending prompts may be incomplete. An empty list is trusted only with no reason.

All of this works under the subscriber's ACL, and leaves out what that forbids.
"""

from contextlib import suppress
from time import monotonic, time

from interrupt_bridge.client.requests import Sees
from interrupt_bridge.jobs import polls
from interrupt_bridge.store.connection import RedisRefused
from interrupt_bridge.store.mailbox import Mailbox

WORKER_SECONDS = 2.0
"""How long a worker gets to read what has just been appended."""
HEARTBEAT_MS = 10_000
RECENT_MS = 24 * 3600 * 1000
"""A connector that has been offline for longer is taken to be retired."""


async def clock(mailbox: Mailbox) -> int:
    """Redis's clock if this user may read it, else ours."""
    with suppress(RedisRefused):
        return await mailbox.now()
    return int(time() * 1000)


async def takes_answers(mailbox: Mailbox, runtime: str) -> bool:
    declared = await mailbox.connector(runtime)
    return bool(
        declared and "answer" in declared.commands and declared.until > await clock(mailbox)
    )


async def doubts(mailbox: Mailbox, sees: Sees, *, counts: bool) -> list[str]:
    """Call it before reading the list, since it gives the worker a moment to catch up.

    Without `counts`, it gives no figure that includes other runtimes' events.
    """
    found = await about_workers(mailbox, counts=counts)
    with suppress(RedisRefused):
        if dead := (await mailbox.status()).dead_letters:
            found.append(
                f"{dead if counts else 'some'} event(s) of stream {mailbox.stream!r} could not be"
                " used, and a prompt may be among them: see `dead-letters list`"
            )
        now = await mailbox.now()
        for name, declared in sorted((await mailbox.connectors(quietly=True)).items()):
            if not sees(mailbox.stream, name):
                continue
            if declared.until > now:
                found += [f"the connector of {name!r} {problem}" for problem in declared.problems]
            elif declared.until > now - RECENT_MS:
                found.append(f"the connector of {name!r} is offline, so new prompts go unseen")
    return found


async def about_workers(mailbox: Mailbox, *, counts: bool = True) -> list[str]:
    stream, call = f"stream {mailbox.stream!r}", mailbox.connection.call
    with suppress(RedisRefused):
        if not await call("EXISTS", mailbox.keys.input):
            return [f"{stream} does not exist, and no worker reads it: check --stream and the URL"]
        before = await call("HGET", mailbox.keys.meta, "cursor")
        if lag := await _left_unread(mailbox):
            moving = before != await call("HGET", mailbox.keys.meta, "cursor")
            why = "the worker is behind on" if moving else "no worker is reading"
            return [f"{why} {stream}" + f": {lag} event{'s' * (lag > 1)} unread" * counts]
    since = await clock(mailbox) - HEARTBEAT_MS
    alive = await call("ZRANGEBYSCORE", mailbox.keys.workers, since, "+inf", "LIMIT", 0, 1)
    return [] if alive else [f"no worker is reading {stream}"]


async def _left_unread(mailbox: Mailbox) -> int:
    newest = await mailbox.connection.call("XREVRANGE", mailbox.keys.input, "+", "-", "COUNT", 1)
    deadline = monotonic() + WORKER_SECONDS
    async for _ in polls():
        if not newest or await mailbox.has_applied(newest[0][0].decode()):
            break
        status = await mailbox.status()
        if not status.workers or monotonic() > deadline:
            return max(status.lag, 1)
    return 0
