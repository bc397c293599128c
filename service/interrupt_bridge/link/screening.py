"""Which of a machine's events may enter the stream. The worker's rules do the rest."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from time import monotonic

from interrupt_bridge.events import entries
from interrupt_bridge.events.builders import NewEvent
from interrupt_bridge.lifecycle import properties
from interrupt_bridge.lifecycle.event import Unusable
from interrupt_bridge.link.allowance import BYTES_A_PROMPT, MOST_OPEN, Allowance
from interrupt_contracts import link

log = logging.getLogger(__name__)

RECOUNT_SECONDS = 1.0
SHOWN_SECONDS = 300.0


class Screening:
    def __init__(self, allowance: Allowance, count_open: Callable[[], Awaitable[int]]) -> None:
        self._allowance = allowance
        self._count_open = count_open
        self._room = 0
        """How many more prompts and tasks can surely be opened."""
        self._was_full = False
        self._counted = -RECOUNT_SECONDS
        self._refusals: dict[str, float] = {}

    def problems(self) -> list[str]:
        return [why for why, at in self._refusals.items() if monotonic() - at < SHOWN_SECONDS]

    async def recount(self) -> None:
        self._room = MOST_OPEN - await self._count_open()
        self._was_full, self._counted = self._room <= 0, monotonic()

    async def admit(self, sent: link.Event) -> NewEvent | None:
        await self._allowance.pay_for_event()
        event = NewEvent(sent.text, sent.directory, sent.task_id)
        fields = {name.encode(): value.encode() for name, value in event.fields("any").items()}
        try:
            # As the worker will read it. A dead letter would raise a warning for everyone.
            decoded = entries.decode("0-0", fields)
        except Unusable:
            return self._refuse("has sent an event that cannot be used")
        body, session = (decoded.properties, decoded.session_id) if decoded else (None, None)
        asks = body.request_id if isinstance(body, properties.Asked) else None
        if (asks or _may_open_a_task(body)) and not await self._has_room():
            return self._refuse(f"has its limit of {MOST_OPEN:,} open prompts and tasks")
        if asks:
            if self._allowance.prompts.lacks(cost := len(fields[b"event"]) + BYTES_A_PROMPT):
                return self._refuse("has sent more prompts today than its token may")
            self._allowance.prompts.take(cost)
        return replace(
            event,
            asks=asks,
            session=session or None,
            resolves="a request" if sent.resolves else None,
            closes=sent.closes,
            recheck=sent.recheck,
            traceparent=sent.traceparent,
        )

    async def _has_room(self) -> bool:
        """Only a count refuses, since most events that could open a task do not."""
        too_soon_by = max(self._counted + RECOUNT_SECONDS - monotonic(), 0)
        if self._room <= 0 and not (self._was_full and too_soon_by):
            await asyncio.sleep(too_soon_by)
            await self.recount()
        self._room -= 1
        return self._room >= 0

    def _refuse(self, why: str) -> NewEvent | None:
        if why not in self.problems():
            log.warning(f"a machine {why}")
        self._refusals[why] = monotonic()
        return None


def _may_open_a_task(body: properties.Properties | None) -> bool:
    if isinstance(body, properties.SessionStatus):
        return body.status.type != "idle"
    return isinstance(body, properties.TaskStarted)
