"""Reads the index of sessions. A page costs a look for each runtime, whatever each has stored."""

from collections.abc import Callable
from heapq import nlargest
from typing import NamedTuple

from interrupt_bridge.lifecycle.records import SEPARATOR, listing
from interrupt_bridge.store.scripts import Script, StreamKeys

_RUNTIMES, _LISTINGS = Script("listed_runtimes"), Script("listings")


class Place(NamedTuple):
    """A session's place in the list, which begins with the greatest."""

    at: int
    stream: str
    runtime: str
    session_id: str


async def runtimes_of(store: StreamKeys) -> list[str]:
    return list(map(bytes.decode, await store.run(_RUNTIMES)))


async def newest(
    store: StreamKeys, wanted: Callable[[str], bool], after: Place | None, count: int
) -> list[Place]:
    """The first places after `after`, of the runtimes that are wanted."""
    runtimes = list(filter(wanted, await runtimes_of(store)))
    if len(runtimes) > count:
        # A runtime whose first session misses the page has none on it.
        runtimes = [
            each.runtime for each in nlargest(count, await _read(store, runtimes, after, 1))
        ]
    return nlargest(count, await _read(store, runtimes, after, count))


async def _read(
    store: StreamKeys, runtimes: list[str], after: Place | None, count: int
) -> list[Place]:
    bounds: list[str] = []
    for runtime in runtimes:
        bounds += "(" + _upper_bound(store.stream, runtime, after), f"[{runtime}{SEPARATOR}"
    places = []
    for member in await store.run(_LISTINGS, *bounds, count=count):
        runtime, _, rest = member.decode().partition(SEPARATOR)
        places.append(Place(int(rest[:15]), store.stream, runtime, rest[15:]))
    return places


def _upper_bound(stream: str, runtime: str, after: Place | None) -> str:
    if after is None:
        return f"{runtime}{SEPARATOR}:"  # A colon sorts after every digit.
    if (stream, runtime) == (after.stream, after.runtime):
        return listing(runtime, after.at, after.session_id)
    same_time_follows = (stream, runtime) < (after.stream, after.runtime)
    return listing(runtime, after.at + same_time_follows, "")
