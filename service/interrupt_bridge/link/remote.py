"""A machine's runtime as its connector in the gateway sees it. Nothing that it says is trusted."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache
from itertools import count
from typing import Any, Protocol

from pydantic import BaseModel, ValidationError

from interrupt_bridge.agents.runtime import (
    Declaration,
    Held,
    LatestTurn,
    Listed,
    NotSent,
    RemembersAnswers,
    RuntimeFailure,
)
from interrupt_bridge.events.builders import NewEvent
from interrupt_bridge.jobs import stop
from interrupt_bridge.link import wire
from interrupt_bridge.link.allowance import MOST_OPEN, Allowance
from interrupt_bridge.link.screening import Screening
from interrupt_contracts import link
from interrupt_contracts.commands import Prompt
from interrupt_contracts.events import DURABLE_ASK, MAX_ID_LENGTH

MAX_DECLARATION = 16 * 1024
MOST_PROBLEMS = 10

Send = Callable[[BaseModel], Awaitable[None]]


class Tenure(Protocol):
    """What a remote runtime needs to know of its connector."""

    name: str
    continues: bool
    """No other process has held the lease since this machine's last did."""

    async def until_stored(self) -> None: ...

    async def count_open(self) -> int: ...


class Remote(RemembersAnswers):
    """`with_abilities` adds the methods that need no check."""

    tenure: Tenure

    def __init__(self, opened: link.Open, send: Send, allowance: Allowance) -> None:
        self._channel = opened.channel
        self._methods = wire.methods_with(opened.abilities)
        self._send = send
        self._allowance = allowance
        self._screening = Screening(allowance, lambda: self.tenure.count_open())
        self._ids = count()
        self._replies: dict[int, asyncio.Future[link.Reply]] = {}
        self._listen: int | None = None
        self._queue: asyncio.Queue[link.Event | link.Failure] = asyncio.Queue()
        self._unread = 0
        self._state = link.State(channel=opened.channel)
        self._declaration_changed = asyncio.Event()

    def heard(self, frame: link.Reply | link.Events | link.State) -> None:
        if isinstance(frame, link.Reply):
            if (waiting := self._replies.get(frame.id)) and not waiting.done():
                waiting.set_result(frame)
        elif isinstance(frame, link.State):
            if frame.declarations != self._state.declarations:
                self._declaration_changed.set()
            self._state = _within_limits(frame)
        elif frame.listen == self._listen:
            self._unread += len(frame.events)
            self._allowance.queued_bytes += sum(map(_size, frame.events))
            for event in frame.events:
                self._queue.put_nowait(event)
            if frame.end:
                self._listen = None
                self._queue.put_nowait(frame.end)

    async def call(self, name: str, call_id: int | None = None, /, **params: Any) -> Any:
        method = self._methods[name]
        call = link.Call(
            channel=self._channel,
            id=next(self._ids) if call_id is None else call_id,
            method=name,
            params=method.params.model_construct(**params).model_dump(),
            stamp=await self._stamp() if name in wire.STAMPED else None,
        )
        self._replies[call.id] = waiting = asyncio.Future[link.Reply]()
        try:
            await self._send(call)
            reply = await waiting
        finally:
            del self._replies[call.id]
        if reply.failure:
            raise wire.to_error(reply.failure)
        try:
            return method.result.validate_python(reply.value)
        except ValidationError:
            raise RuntimeFailure(f"the machine's reply to {name} cannot be read") from None

    async def _stamp(self) -> Any:
        try:
            return await asyncio.wait_for(self.call("stamp"), wire.STAMP_SECONDS)
        except (TimeoutError, RuntimeFailure):
            raise NotSent("the agent's machine does not answer") from None

    # What the machine tells unasked.

    @asynccontextmanager
    async def events(self) -> AsyncIterator[AsyncIterator[NewEvent]]:
        listen, taken = next(self._ids), asyncio.Queue[int]()
        self._listen, self._state = listen, link.State(channel=self._channel)
        acknowledging = asyncio.create_task(self._acknowledge(listen, taken))
        try:
            await self._screening.recount()
            await self.call(
                "listen", listen, name=self.tenure.name, continues=self.tenure.continues
            )
            yield self._each_event(taken)
        finally:
            self._listen, self._unread = None, 0
            while not self._queue.empty():
                self._allowance.queued_bytes -= _size(self._queue.get_nowait())
            await stop(acknowledging)

    async def _each_event(self, taken: asyncio.Queue[int]) -> AsyncIterator[NewEvent]:
        for number in count(1):
            item = await self._queue.get()
            self._allowance.queued_bytes -= _size(item)
            if isinstance(item, link.Failure):
                raise wire.to_error(item)
            if event := await self._screening.admit(item):
                yield event
            self._unread -= 1
            taken.put_nowait(number)

    async def _acknowledge(self, listen: int, taken: asyncio.Queue[int]) -> None:
        while True:
            number = await taken.get()
            await self._allowance.until_half_free()
            while not taken.empty():
                number = taken.get_nowait()
            await self.tenure.until_stored()
            await self._send(link.Stored(channel=self._channel, listen=listen, count=number))

    def problems(self) -> list[str]:
        return [*self._screening.problems(), *self._state.problems]

    async def held(self) -> Held:
        return Held(self._state.tasks, self._state.prompts, self._unread, self._state.not_shown)

    async def until_declaration_changes(self) -> None:
        await self._declaration_changed.wait()
        self._declaration_changed.clear()

    # The calls whose results reach Redis.

    async def declare(self) -> Declaration:
        declared: Declaration = await self.call("declare")
        size = len(self._methods["declare"].result.dump_json(declared))
        if size > MAX_DECLARATION or not _is_id(declared.provider):
            raise RuntimeFailure(
                f"a declaration needs a provider, and {MAX_DECLARATION:,} bytes at most"
            )
        if declared.provider == DURABLE_ASK:
            raise RuntimeFailure(f"the provider {DURABLE_ASK!r} is kept for durable asks")
        return declared

    async def session_for(self, message: Prompt, session_id: str | None) -> str:
        session = str(await self.call("session_for", message=message, session_id=session_id))
        if not _is_id(session):
            raise RuntimeFailure(f"a session's id has 1 to {MAX_ID_LENGTH} characters")
        return session

    async def missed_ask(self, request: Listed) -> list[NewEvent]:
        return await self._admitted(await self.call("missed_ask", request=request))

    async def latest_turn(self, session_id: str) -> LatestTurn:
        turn: LatestTurn = await self.call("latest_turn", session_id=session_id)
        message = turn.message and turn.message[: wire.MAX_TEXT]
        output = await self._admitted(turn.output)
        return replace(turn, output=output, reason=turn.reason[:100] or "unknown", message=message)

    async def resolution(
        self, request_id: str, session_id: str, details: dict[str, Any], *, busy: bool
    ) -> NewEvent | None:
        about = {"request_id": request_id, "session_id": session_id, "details": details}
        event = await self.call("resolution", **about, busy=busy)
        return next(iter(await self._admitted([event] if event else [])), None)

    async def _admitted(self, events: list[NewEvent]) -> list[NewEvent]:
        screened = [await self._screening.admit(wire.from_event(event)) for event in events]
        return [event for event in screened if event]


@cache
def with_abilities(abilities: frozenset[link.Ability]) -> type[Remote]:
    """The connector tells a runtime's abilities by its class."""
    bases = [kind for name, kind in wire.ABILITIES.items() if name in abilities]
    methods = {
        name: _forwarding(name, getattr(base, name))
        for base in (RemembersAnswers, *bases)
        for name in wire.methods_of(base)
        if name not in vars(Remote)
    }
    return type("Remote", (Remote, *bases), methods)


def _forwarding(name: str, declared: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(declared)

    async def method(self: Remote, *arguments: Any, **named: Any) -> Any:
        params = signature.bind(self, *arguments, **named).arguments
        del params["self"]
        return await self.call(name, **params)

    return method


def _is_id(text: str) -> bool:
    return 0 < len(text) <= MAX_ID_LENGTH


def _size(item: link.Event | link.Failure) -> int:
    if isinstance(item, link.Failure):
        return 0
    return 500 + sum(len(text or "") for text in (item.text, item.directory, item.task_id))


def _within_limits(state: link.State) -> link.State:
    state.problems = [text[: wire.MAX_TEXT] for text in state.problems[:MOST_PROBLEMS]]
    state.tasks = [ids for ids in state.tasks[: 2 * MOST_OPEN] if all(map(_is_id, ids))]
    state.prompts = list(filter(_is_id, state.prompts[: 2 * MOST_OPEN]))
    return state
