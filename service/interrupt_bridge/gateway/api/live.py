"""A screen's stream of server-sent events: what waits now, then each change.

| Event | Data |
|---|---|
| `waiting` | Some of the prompts that wait, oldest first |
| `ready` | Nothing. All of them have been given. |
| `change` | A prompt that has been asked or resolved |
| `health` | The time, as a heartbeat, and whatever has changed of the parts below |

`health` has `doubts` (why the list may be incomplete), `answers` (those given to prompts that are
not resolved yet), `runtimes` (new or changed) and `gone` (the stream and name of each that left).

The stream ends if it has missed an update, or the policy has changed. The screen then connects
again, and begins anew. A prompt that the policy answers is no `change` until it is resolved,
or that answer is overdue.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import msgspec

from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.client.policies import Notes
from interrupt_bridge.errors import BridgeError
from interrupt_bridge.gateway.api import cards
from interrupt_bridge.gateway.api.health import HealthChecks
from interrupt_bridge.gateway.fanout import PROMPTS, Fanout
from interrupt_bridge.gateway.listener import Listener

PAGE_BYTES = 128 * 1024


async def events(
    fanout: Fanout, checks: HealthChecks, client: Client
) -> AsyncGenerator[bytes, None]:
    with suppress(BridgeError):
        async with fanout.listen(PROMPTS) as listener:
            page, size = list[msgspec.Raw](), 0
            notes = Notes(client.scope)
            revisions = await notes.revisions()
            async for update in client.pending():
                card = msgspec.json.encode(await cards.of_asked(update.to_wire(), notes))
                page.append(msgspec.Raw(card))
                size += len(card)
                if size > PAGE_BYTES:
                    yield _event("waiting", page)
                    page, size = [], 0
                    await asyncio.sleep(0)  # Writing seldom suspends, and other callers wait.
            yield _event("waiting", page)
            yield _event("ready", {})
            async with aclosing(_changes(listener, checks, client, revisions)) as changes:
                async for event in changes:
                    yield event


async def _changes(
    listener: Listener, checks: HealthChecks, client: Client, revisions: list[str]
) -> AsyncGenerator[bytes, None]:
    change, health = (
        asyncio.create_task(listener.next()),
        asyncio.create_task(checks.first(client.scope)),
    )
    told, left_to_policy = None, dict[tuple[str, ...], cards.Json]()
    try:
        while True:
            await asyncio.wait([change, health], return_when=asyncio.FIRST_COMPLETED)
            if change.done():
                if card := await _card(change.result()["statusUpdate"], client, left_to_policy):
                    yield _event("change", card)
                change = asyncio.create_task(listener.next())
            if health.done():
                if health.result().policy_revisions != revisions:
                    return
                for update in list(left_to_policy.values()):
                    if card := await _card(update, client, left_to_policy):
                        yield _event("change", card)
                yield _event("health", health.result().since(told))
                told, health = health.result(), asyncio.create_task(checks.next(client.scope))
    finally:
        change.cancel()
        health.cancel()


async def _card(
    update: cards.Json, client: Client, left_to_policy: dict[tuple[str, ...], cards.Json]
) -> cards.Json | None:
    route, notes = update["metadata"]["bridge"], Notes(client.scope)
    if not client.scope.sees(route["stream"], route["runtime"]):
        return None
    interrupt = update["metadata"]["shared"]["interrupt"]
    key = route["stream"], route["runtime"], interrupt["request_id"]
    left_to_policy.pop(key, None)
    if interrupt["phase"] != "asked":
        return cards.of_update(update)
    if await (await notes.policy(route["stream"])).settles(update):
        left_to_policy[key] = update
        return None
    return await cards.of_asked(update, notes)


def _event(name: str, data: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), msgspec.json.encode(data))
