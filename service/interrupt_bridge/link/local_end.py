"""The machine's end of a channel: it carries out the gateway's calls on the real runtime."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic, time
from typing import Any

from pydantic import BaseModel

from interrupt_bridge.agents.kit.json_limits import is_too_large
from interrupt_bridge.agents.runtime import (
    HoldsPrompts,
    NotSent,
    Receipt,
    Rereadable,
    Runtime,
    RuntimeFailure,
)
from interrupt_bridge.connector.presence import Presence, State, WhenTaken
from interrupt_bridge.jobs import at_most, polls, run_together, stop
from interrupt_bridge.link import wire
from interrupt_bridge.link.outbox import Outbox
from interrupt_contracts import link
from interrupt_contracts.commands import Answer

LOOK_SECONDS = 1.0
"""How often the runtime's state is looked at when no event comes."""
MOST_RECEIPTS = 1000

Send = Callable[[bytes], Awaitable[None]]


class LocalEnd(Presence, wire.LinkMethods):
    """It outlives each link, as the runtime does."""

    def __init__(self, runtime: Runtime, name: str, when_taken: WhenTaken, channel: int) -> None:
        super().__init__(name)
        self._runtime = runtime
        self._when_taken = when_taken
        self._channel = channel
        self._abilities = [n for n, kind in wire.ABILITIES.items() if isinstance(runtime, kind)]
        self._outbox: Outbox | None = None
        self._listen: int | None = None
        """The id of the call that events are being sent for."""
        self._declarations = 0
        self._told: link.State | None = None
        self._calls: set[asyncio.Task[None]] = set()
        self._answers: dict[str, asyncio.Task[Receipt]] = {}
        self._news = asyncio.Event()

    def opening(self, process: str, number: int) -> link.Open:
        self._listen = self._told = None
        for call in self._calls:
            call.cancel()  # It came by an earlier link.
        return link.Open(
            channel=self._channel,
            name=self._wanted,
            last_name=self.name,
            when_taken=self._when_taken.value,
            abilities=self._abilities,
            process=process,
            number=number,
        )

    def heard(self, frame: link.Call | link.Stored, send: Send) -> None:
        if isinstance(frame, link.Call):
            task = asyncio.create_task(self._reply(frame, send))
            self._calls.add(task)
            task.add_done_callback(self._calls.discard)
        elif self._outbox and frame.listen == self._listen:
            self._outbox.stored(frame.count)
            self._news.set()

    async def run(self, send: Send) -> None:
        """For as long as one link lasts."""
        await run_together(self._tell(send), self._watch_declaration())

    async def flush(self, seconds: float) -> None:
        """Wait, for so long at most, until the gateway has all that has happened."""
        await at_most(seconds, self._until_all_told())

    async def close(self) -> None:
        await stop(*self._calls, *self._answers.values())
        if self._outbox:
            await self._outbox.close()

    async def listen(self, name: str, continues: bool) -> None:
        self._listen, outbox = None, self._outbox
        is_spent = outbox and outbox.failure and outbox.all_stored
        if outbox is None or is_spent or not (continues and outbox.name == name):
            if outbox:
                await outbox.close()
            self._outbox = outbox = Outbox(self._runtime, name, self._news.set)
        await outbox.entered()
        outbox.rewind()

    async def stamp(self) -> tuple[float, float]:
        return time(), monotonic()

    async def receipt_of(self, request_id: str) -> Receipt | None:
        try:
            answering = self._answers.get(request_id)
            return await asyncio.shield(answering) if answering else None
        except NotSent:
            return None
        except Exception:  # A bug too, or every later link would fail at this same answer.
            return Receipt.UNCONFIRMED

    async def answer(self, answer: Answer) -> Receipt:
        self._answers.pop(answer.request_id, None)
        self._answers[answer.request_id] = task = asyncio.create_task(self._hand_over(answer))
        if len(self._answers) > MOST_RECEIPTS:
            del self._answers[next(iter(self._answers))]
        # A cut does not cancel it: the next link asks what became of it.
        return await asyncio.shield(task)

    async def _hand_over(self, answer: Answer) -> Receipt:
        # The gateway's check is a round trip old, and the turn may have been aborted since.
        if isinstance(self._runtime, Rereadable) and answer.reply != "reject":
            try:
                standing = await self._runtime.standing(answer)
            except RuntimeFailure as error:
                raise NotSent(str(error)) from None
            if not standing.waits:
                return Receipt.REFUSED
            if answer.reply == "always" and standing.leftovers:
                raise NotSent("another of the session's requests has just ended")
        return await self._runtime.answer(answer)

    async def _reply(self, call: link.Call, send: Send) -> None:
        reply = link.Reply(channel=self._channel, id=call.id)
        try:
            reply.value = await self._carry_out(call)
            if is_too_large(encoded := wire.encode(reply), link.MAX_FRAME_BYTES):
                raise RuntimeFailure(f"the result of {call.method} is too large for the link")
        except Exception as error:
            reply.value, reply.failure = None, wire.from_error(wire.as_failure(error))
            encoded = wire.encode(reply)
        await send(encoded)
        if call.method == "listen" and not reply.failure:
            self._listen, self._told = call.id, None
        self._news.set()

    async def _carry_out(self, call: link.Call) -> Any:
        if not (method := wire.methods_with(self._abilities).get(call.method)):
            raise NotSent(f"this runtime has no method {call.method!r}")
        if call.method in wire.STAMPED:
            # Only the wall clock counts a sleep, and only the other is never set back.
            wall, steady = call.stamp or (0, 0)
            if max(time() - wall, monotonic() - steady) > wire.STAMP_SECONDS:
                raise NotSent("the call took too long to reach the agent's machine")
        params = dict(method.params.model_validate(call.params))
        owner = self if call.method == "answer" or hasattr(wire.LinkMethods, call.method) else None
        result = await getattr(owner or self._runtime, call.method)(**params)
        return method.result.dump_python(result)

    async def _tell(self, send: Send) -> None:
        while True:
            self._news.clear()
            while frame := await self._next_frame():
                await send(wire.encode(frame))
            await at_most(LOOK_SECONDS, self._news.wait())

    async def _next_frame(self) -> BaseModel | None:
        outbox, listen = self._outbox, self._listen
        if outbox is None or listen is None:
            return None
        if events := outbox.take():
            return link.Events(channel=self._channel, listen=listen, events=events)
        if outbox.failure and outbox.all_stored:
            self._listen, end = None, wire.from_error(outbox.failure)
            return link.Events(channel=self._channel, listen=listen, events=[], end=end)
        state = await self._state()
        if state and outbox.all_sent and state != self._told:
            self._told = state
            return state
        return None

    async def _state(self) -> link.State | None:
        """None while it would be ahead of the events."""
        state = link.State(channel=self._channel, declarations=self._declarations)
        state.problems = self._runtime.problems()
        if isinstance(self._runtime, HoldsPrompts):
            held = await self._runtime.held()
            if held.unread_events:
                return None
            state.tasks, state.prompts, state.not_shown = held.tasks, held.prompts, held.not_shown
        return state

    async def _until_all_told(self) -> None:
        async for _ in polls():
            self._news.set()
            state = await self._state()
            is_stored = self._outbox is None or self._outbox.all_stored
            is_told = is_stored and not self._calls and state is not None and state == self._told
            if is_told or self.state is not State.CONNECTED:
                return

    async def _watch_declaration(self) -> None:
        while True:
            await self._runtime.until_declaration_changes()
            self._declarations += 1
            self._news.set()
