"""Whether a worker reads each stream, and whether events go to a stream that nobody reads."""

import asyncio
from contextlib import suppress
from difflib import SequenceMatcher
from shlex import quote

from interrupt_bridge.client import overview
from interrupt_bridge.client.policies import Policy
from interrupt_bridge.client.scope import Scope
from interrupt_bridge.findings import Finding
from interrupt_bridge.machine import host_name
from interrupt_bridge.store import stream_names
from interrupt_bridge.store.connection import Connection, RedisRefused
from interrupt_bridge.store.keys import position
from interrupt_bridge.store.stream import Store
from interrupt_contracts import api
from interrupt_contracts.commands import Connector

SEARCH_SECONDS = 2
"""A Redis with millions of keys is not searched to the end."""
ALIKE = 0.85
RECENT_MS = 24 * 3600 * 1000


async def workers(scope: Scope) -> list[Finding]:
    async def check(store: Store) -> Finding:
        if doubts := await overview.about_workers(store):
            return Finding("worker", False, doubts[0], await _worker_remedy(store))
        return Finding("worker", True, f"a worker reads stream {store.stream!r}")

    return await scope.each(check)


async def policy(scope: Scope) -> list[Finding]:
    """Nothing for a stream that has none."""
    findings = []
    for store, current in zip(scope, await scope.each(Policy.for_showing), strict=True):
        name = f"the policy of stream {store.stream!r}"
        if current.stored.entries is None:
            text = f"{name} cannot be read, so nothing can be approved"
            findings.append(Finding("policy", False, text, "Run `policy set` again."))
        elif current.is_empty:
            continue
        elif await current.store.is_applied(await store.now()):
            findings.append(Finding("policy", True, f"a process applies {name}"))
        else:
            text = f"no process applies {name}, so what it would allow or reject is left waiting"
            remedy = f"Start `up`, `gateway` or `notify` with --stream {quote(store.stream)}."
            findings.append(Finding("policy", False, text, remedy))
    return findings


async def dead_letters(scope: Scope) -> list[Finding]:
    return [
        Finding(
            "dead letters",
            False,
            f"{count} event(s) of stream {store.stream!r} could not be used",
            "See why with `dead-letters list`, and then `retry` or `drop` them.",
        )
        for store, status in zip(scope, await scope.each(Store.status), strict=True)
        if (count := status.dead_letters)
    ]


async def unread_elsewhere(scope: Scope, *, only_alike: bool = False) -> list[Finding]:
    """Other streams with no worker, whose name is like ours or which this machine connects to."""
    ours, findings = list(scope.stores), []
    connection = scope.stores[ours[0]].connection
    with suppress(RedisRefused, TimeoutError):
        async with asyncio.timeout(SEARCH_SECONDS):
            known = await stream_names.streams_in(connection)
            for name in sorted((known | await stream_names.possible_inputs(connection)) - {*ours}):
                meant = max(ours, key=lambda each: _likeness(each, name))
                alike = _likeness(meant, name) >= ALIKE
                if not alike and (only_alike or name not in known):
                    continue
                if evidence := await _evidence_of_use(Store(connection, name), alike):
                    text = f"stream {name!r} has {evidence}, and no worker reads it"
                    remedy = (
                        f"If {name!r} and {meant!r} are meant to be one stream, give every part the"
                        f" same --stream. Otherwise start a worker with --stream {quote(name)}."
                    )
                    findings.append(Finding("stream", False, text, remedy))
    return findings


def is_local(declared: Connector | api.Runtime) -> bool:
    return declared.owner.rsplit("-", 2)[0] == host_name()


async def _evidence_of_use(store: Store, alike: bool) -> str | None:
    if await overview.has_worker(store):
        return None
    now = await store.now()
    for name, declared in (await store.leases.all(quietly=True)).items():
        if declared.until > now and (alike or is_local(declared)):
            return f"the runtime {name!r}"
    newest = await store.connection.call("XREVRANGE", store.keys.input, "+", "-", "COUNT", 1)
    if alike and newest and position(entry := newest[0][0].decode())[0] > now - RECENT_MS:
        return None if await store.has_applied(entry) else "unread events from the last day"
    return None


async def _worker_remedy(store: Store) -> str:
    if await overview.has_worker(store):
        return "Wait, and run this again. If the lag does not shrink, see the worker's log."
    start = f"tart `up` or `worker` with --stream {quote(store.stream)}."
    if served := await _served(store.connection, like=store.stream):
        names = ", ".join(map(repr, served[:5]))
        return f"Is --stream misspelt? Workers read {names}. Otherwise s{start}"
    return f"S{start}"


async def _served(connection: Connection, like: str) -> list[str]:
    """The streams that have a worker, the most similar name first."""
    served = []
    with suppress(RedisRefused, TimeoutError):
        async with asyncio.timeout(SEARCH_SECONDS):
            names = await stream_names.streams_in(connection)
            for name in sorted(names, key=lambda name: -_likeness(like, name)):
                if await overview.has_worker(Store(connection, name)):
                    served.append(name)
    return served


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one.casefold(), other.casefold()).ratio()
