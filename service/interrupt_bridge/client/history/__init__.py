"""The records of several streams, filtered, in one order of time."""

import heapq
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from interrupt_bridge.client.scope import Scope, Sees
from interrupt_bridge.store import history
from interrupt_bridge.store.history import Resolved
from interrupt_bridge.store.keys import position
from interrupt_bridge.store.pipelining import together
from interrupt_bridge.store.reader import Reader

__all__ = ["Page", "Query", "Resolved", "pages"]

log = logging.getLogger(__name__)

Page = list[tuple[str, Resolved]]
"""Records, each with its id in its stream's history."""


def _warn(stream: str, record_id: str) -> None:
    log.warning("record %s in the history of %a cannot be read, and is left out", record_id, stream)


@dataclass(frozen=True)
class Query:
    since: datetime | None = None
    by: str | None = None
    runtime: str | None = None
    newest_first: bool = False
    on_unreadable: Callable[[str, str], None] = _warn
    """Gets the stream and the id of each record that is left out because it is damaged."""


async def pages(
    scope: Scope, query: Query, before: dict[str, str] | None = None
) -> AsyncGenerator[Page, None]:
    """`before` gives the id, for each stream, at which an earlier reading stopped."""
    sources = [_of_stream(r, scope.sees, query, (before or {}).get(r.stream)) for r in scope]
    firsts = await together(anext(source, Page()) for source in sources)
    held = {source: first for source, first in zip(sources, firsts, strict=True) if first}

    def order(record: tuple[str, Resolved]) -> tuple[int, int]:
        at, number = position(record[0])
        return (-at, -number) if query.newest_first else (at, number)

    while len(held) > 1:
        # Nothing that is still unread can come before the page that ends first.
        edge = min(order(page[-1]) for page in held.values())
        ready = [[r for r in page if order(r) <= edge] for page in held.values()]
        yield list(heapq.merge(*ready, key=order))
        rest = {s: page[len(done) :] for (s, page), done in zip(held.items(), ready, strict=True)}
        held = {s: page for s, left in rest.items() if (page := left or await anext(s, Page()))}
    for source, page in held.items():
        yield page
        async for page in source:
            yield page


async def _of_stream(
    reader: Reader, sees: Sees, query: Query, before: str | None
) -> AsyncIterator[Page]:
    since = query.since.astimezone(UTC) if query.since else datetime.fromtimestamp(0, UTC)
    # A record is written after its event, by as long as the worker was behind.
    earliest, since_ms = f"{since:%Y-%m-%dT%H:%M:%S.%f}"[:-3], int(since.timestamp() * 1000)
    async for page in history.pages(
        reader,
        since_ms=since_ms,
        by=query.by,
        before=before,
        newest_first=query.newest_first,
        on_unreadable=partial(query.on_unreadable, reader.stream),
    ):
        if wanted := [
            (name, entry)
            for name, entry in page
            if query.by in (None, entry.answered_by)
            and query.runtime in (None, entry.runtime)
            and entry.resolved_at >= earliest
            and sees(reader.stream, entry.runtime)
        ]:
            yield wanted
