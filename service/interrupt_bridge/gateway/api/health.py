"""What a screen is told besides the prompts. All screens share each reading of a stream."""

import asyncio
from dataclasses import dataclass
from time import monotonic, time

from interrupt_bridge.client import overview, requests, runtimes
from interrupt_bridge.client.policies import Policy
from interrupt_bridge.client.scope import Scope, Store, pipelined
from interrupt_bridge.gateway.api import cards

HEALTH_SECONDS = 2
FIRST_SECONDS = 0.05
"""Screens that connect within this time, as after a restart, share their first reading."""


@dataclass(frozen=True)
class Health:
    doubts: list[str]
    answers: list[requests.AnswerUnderWay]
    runtimes: dict[tuple[str, str], cards.Json]
    policy_revisions: list[str]

    def since(self, earlier: "Health | None") -> cards.Json:
        news: cards.Json = {"now": round(time() * 1000)}
        if earlier is None or earlier.doubts != self.doubts:
            news["doubts"] = self.doubts
        if earlier is None or earlier.answers != self.answers:
            news["answers"] = self.answers
        known = earlier.runtimes if earlier else {}
        if earlier is None or known != self.runtimes:
            news["runtimes"] = [r for key, r in self.runtimes.items() if known.get(key) != r]
            news["gone"] = [key for key in known if key not in self.runtimes]
        return news


@dataclass(frozen=True)
class _Reading:
    """Of one stream, with all of its runtimes."""

    doubts: list[str]
    answers: list[requests.AnswerUnderWay]
    runtimes: dict[str, tuple[cards.Json, list[str]]]
    """By name: each as a screen gets it, and the doubts about it."""
    policy_revision: str


class HealthChecks:
    def __init__(self) -> None:
        self._coming: dict[tuple[str, bool, float], asyncio.Task[_Reading]] = {}

    async def first(self, scope: Scope) -> Health:
        return await self._health(scope, FIRST_SECONDS)

    async def next(self, scope: Scope) -> Health:
        return await self._health(scope, HEALTH_SECONDS)

    async def _health(self, scope: Scope, period: float) -> Health:
        # All readings of a period begin at one moment, and so share their round trips.
        moment = (monotonic() // period + 1) * period
        tasks = [self._reading(store, scope.only is None, moment) for store in scope]
        await asyncio.wait(tasks)  # Unlike `gather`, it leaves them running for other screens.
        readings = dict(zip(scope.stores, (task.result() for task in tasks), strict=True))
        health = Health([], [], {}, [each.policy_revision for each in readings.values()])
        for reading in readings.values():
            health.doubts.extend(reading.doubts)
            health.answers.extend(a for a in reading.answers if scope.sees(a.stream, a.runtime))
        for stream, reading in readings.items():
            for name, (shown, doubts) in reading.runtimes.items():
                if scope.sees(stream, name):
                    health.runtimes[stream, name] = shown
                    health.doubts.extend(doubts)
        return health

    def _reading(self, store: Store, counts: bool, moment: float) -> asyncio.Task[_Reading]:
        key = store.stream, counts, moment
        if key not in self._coming:
            with pipelined():
                self._coming[key] = asyncio.create_task(_read(store, counts, moment))
            self._coming[key].add_done_callback(lambda _: self._forget(key))
        return self._coming[key]

    def _forget(self, key: tuple[str, bool, float]) -> None:
        task = self._coming.pop(key)
        if not task.cancelled():
            task.exception()  # Its screens may all have left, and asyncio would log it as unseen.


async def _read(store: Store, counts: bool, moment: float) -> _Reading:
    await asyncio.sleep(moment - monotonic())
    return _Reading(
        doubts=await overview.about_stream(store, counts=counts),
        answers=await requests.answers_under_way(store),
        runtimes={
            each.name: (each.to_json(), overview.about_runtime(each))
            for each in await runtimes.of_stream(store)
        },
        policy_revision=(await Policy.for_showing(store)).stored.revision,
    )
