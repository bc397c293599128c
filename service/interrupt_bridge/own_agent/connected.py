"""The connector behind `Agent`. All of it runs on one event loop, which is not its user's."""

import asyncio
from contextlib import suppress

from interrupt_bridge.errors import BridgeError, RedisUnavailable
from interrupt_bridge.event_builders import Ask
from interrupt_bridge.jobs import polls, stop
from interrupt_bridge.runtimes.connector import RuntimeConnector, State, WhenTaken
from interrupt_bridge.runtimes.held import Decision, HeldPrompts, HeldTurn
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.mailbox import Mailbox
from interrupt_contracts.events import TerminalState

FLUSH_SECONDS = 2.0


class OwnAgent:
    def __init__(self, name: str, redis_url: str, stream: str) -> None:
        self._connection = Connection(redis_url)
        self._held = HeldPrompts("agent")
        mailbox = Mailbox(self._connection, stream)
        self.connector = RuntimeConnector(self._held, name, mailbox, None, WhenTaken.NEXT_NAME)

    async def start(self) -> None:
        await self._connection.open()
        self._running = asyncio.create_task(self.connector.run())
        self._running.add_done_callback(lambda _: self._end_turns("failed"))
        try:
            async for _ in polls():
                self._check_running()
                if self.connector.state is State.DISCONNECTED:
                    raise RedisUnavailable(self.connector.problem)
                if self.connector.state is State.CONNECTED:
                    return
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        self._end_turns("canceled")
        await self.connector.flush(FLUSH_SECONDS)
        await stop(self._running)
        with suppress(TimeoutError):
            async with asyncio.timeout(FLUSH_SECONDS):
                await self._connection.close()

    async def open_turn(self, turn: HeldTurn) -> None:
        self._check_running()
        self._held.open_turn(turn)

    async def end_turn(self, turn: HeldTurn, state: TerminalState, message: str | None) -> None:
        self._held.end_turn(turn, state, message)

    async def ask(self, turn: HeldTurn, ask: Ask, expires_in: float | None) -> Decision:
        self._check_running()
        prompt = self._held.ask(turn, ask, expires_in)
        try:
            decision = await asyncio.shield(prompt.decision)
        finally:
            self._held.withdraw(prompt)
        self._check_running()
        if not decision.expired:
            # What the caller does next may end this process, and the answer must be on record.
            await self.connector.flush(FLUSH_SECONDS)
        return decision

    def _end_turns(self, state: TerminalState) -> None:
        for turn in list(self._held.turns.values()):
            self._held.end_turn(turn, state)

    def _check_running(self) -> None:
        if self._running.done() and not self._running.cancelled():
            raise self._running.exception() or BridgeError("the agent's connector has stopped")
