"""Connectors' declarations, each with the lease on its runtime's name.

Redis checks the lease with each write that needs it.
"""

import logging
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from pydantic import ValidationError

from interrupt_bridge.errors import first_problem
from interrupt_bridge.events.builders import OFFLINE, STOPPED, Fields, NewEvent, task_lost
from interrupt_bridge.store import left_open
from interrupt_bridge.store.flat_lists import as_arguments
from interrupt_bridge.store.reader import Reader
from interrupt_bridge.store.scripts import Script
from interrupt_contracts.commands import Connector

log = logging.getLogger(__name__)

OFFLINE_MS = 24 * 3600 * 1000
"""A connector that has been offline for longer is taken to be retired."""

_APPEND, _REPLACE = Script("append"), Script("replace_declaration")


class LeaseTaken(Exception):
    """Another process holds the runtime's lease."""


def process_of(owner: str) -> str:
    """The same for all of a machine's links, whose owners end in `#` and the link's number."""
    return re.sub(r"#\d+$", "", owner)


class Leases(Reader):
    async def all(self, *, quietly: bool = False) -> dict[str, Connector]:
        """The last declaration for each runtime. It is connected if `until` is after `now()`."""
        stored = await self.connection.call("HGETALL", self.keys.connectors)
        declarations = {}
        for raw_name, text in stored.items():
            name = raw_name.decode(errors="replace")
            try:
                if name:
                    declarations[name] = Connector.model_validate_json(text)
            except ValidationError as error:
                # Other programs write these. One mistake must not hide the other runtimes.
                if not quietly:
                    problem = first_problem(error)
                    log.warning("the declaration of runtime %a is ignored: %a", name, problem)
        return declarations

    async def of(self, runtime: str) -> Connector | None:
        stored = await self.connection.call("HGET", self.keys.connectors, runtime)
        try:
            return Connector.model_validate_json(stored or b"")
        except ValidationError:
            return None

    async def of_each(self, runtimes: Sequence[str]) -> dict[str, Connector]:
        if not runtimes:
            return {}
        stored = await self.connection.call("HMGET", self.keys.connectors, *runtimes)
        declarations = {}
        for runtime, text in zip(runtimes, stored, strict=True):
            with suppress(ValidationError):
                declarations[runtime] = Connector.model_validate_json(text or b"")
        return declarations

    async def give_up(
        self, runtime: str, declared: Connector, held: Sequence[tuple[str, str]] | None = None
    ) -> int:
        """Its connector has left: note what it had open. If it held its prompts, fail its tasks.

        A process that is stopping gives the session and id of each task that it has `held`, since
        the worker may be behind. Returns how many were open, or 0 if the lease has changed.
        """
        tasks = await self.open_tasks(runtime)
        to_end = {(task.root, task.id) for task in tasks}.union(held or ())
        if held is not None:
            ids = {task_id for _, task_id in held}
            tasks = [task for task in tasks if task.id in ids or task.producer_id in ids]
        remains = None
        if tasks or not declared.holds_prompts:
            left = await left_open.of(self, tasks)
            remains = declared.model_copy(update={"left_open": left})
        return len(tasks) if await self._replace(runtime, declared, remains, to_end) else 0

    async def dismiss(self, runtime: str, declared: Connector) -> bool:
        """Like `give_up`, but no declaration stays. False if the lease has changed meanwhile."""
        ids = [(task.root, task.id) for task in await self.open_tasks(runtime)]
        return await self._replace(runtime, declared, None, ids)

    async def note_stopped(self, runtime: str, owner: str, *, stopped: bool) -> None:
        """For the process that held the lease last, to say whether its absence is harmless."""
        last = await self.of(runtime)
        if not last or last.stopped == stopped or process_of(last.owner) != process_of(owner):
            return
        if last.owner == owner or last.until <= await self.now():
            await self._replace(runtime, last, last.model_copy(update={"stopped": stopped}), ())

    async def _replace(
        self,
        runtime: str,
        last: Connector,
        remains: Connector | None,
        tasks: Iterable[tuple[str, str]],
    ) -> bool:
        """A `last.until` of 0 matches any lease of that owner's."""
        why = STOPPED if last.stopped else OFFLINE
        endings = [task_lost(*task, why).fields(runtime) for task in tasks if last.holds_prompts]
        done = await self.run(
            _REPLACE,
            *as_arguments(endings),
            runtime=runtime,
            owner=last.owner,
            lease_end=last.until or "",
            declaration=_without_lease(remains) if remains else "",
        )
        return bool(done)


class Lease:
    def __init__(self, reader: Reader, runtime: str, holder: Connector, seconds: float) -> None:
        self.seconds = seconds
        self._reader = reader
        self.runtime = runtime
        self.holder = holder
        self.last_entry = "0-0"
        """Whatever has been said about this runtime is in the stream up to this id."""

    def fields(self, event: NewEvent) -> Fields:
        """The entry of one of this runtime's events."""
        linked = {"linked": "1"} if self.holder.linked else {}
        return event.fields(self.runtime, self.holder.provider) | linked

    async def acquire(self, replacing: str = "") -> None:
        """Raise `LeaseTaken` if another process holds the lease, unless `replacing` names it."""
        await self._run(self.seconds, [], renewing=False, replacing=replacing)

    async def append(self, events: Sequence[NewEvent]) -> bool:
        """Append and renew, or raise `LeaseTaken`. False if it had been given up meanwhile."""
        return await self._run(self.seconds, events, renewing=True)

    async def release(self) -> None:
        await self._run(0, [], renewing=True)

    async def _run(
        self, seconds: float, events: Sequence[NewEvent], *, renewing: bool, replacing: str = ""
    ) -> bool:
        holder = self.holder
        entries = as_arguments(map(self.fields, events))
        result, *last = await self._reader.run(
            _APPEND,
            *entries,
            runtime=self.runtime,
            owner=holder.owner,
            declaration=_without_lease(holder),
            lease_ms=int(seconds * 1000),
            replacing=replacing,
            renewing=int(renewing),
        )
        if result == b"taken":
            raise LeaseTaken
        if last[0]:
            self.last_entry = last[0].decode()
        return bool(result == b"held")


def _without_lease(declared: Connector) -> str:
    return declared.model_dump_json(exclude={"until"}, exclude_none=True)
