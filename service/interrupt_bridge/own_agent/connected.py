"""The connector behind `Agent`. All of it runs on one event loop, which is not its user's."""

import asyncio
from contextlib import AsyncExitStack

from interrupt_bridge.agents.kit.held import Decision, HeldPrompts, HeldTurn
from interrupt_bridge.connector.presence import State
from interrupt_bridge.errors import BridgeError, RedisUnavailable, ServerUnavailable
from interrupt_bridge.events.builders import Ask
from interrupt_bridge.jobs import at_most, polls, stop
from interrupt_bridge.link.joining import Joined, joined
from interrupt_bridge.settings import JoiningSettings
from interrupt_contracts.events import OWN_AGENT, TerminalState

FLUSH_SECONDS = 2.0


class OwnAgent:
    def __init__(self, name: str, settings: JoiningSettings) -> None:
        self._name, self._settings = name, settings
        self._held = HeldPrompts(OWN_AGENT)
        self._stack = AsyncExitStack()
        self._joined: Joined | None = None

    @property
    def name(self) -> str:
        return self._joined.connector.name if self._joined else self._name

    async def start(self) -> None:
        joining = joined(self._held, self._name, self._settings)
        self._joined = await self._stack.enter_async_context(joining)
        self.connector = self._joined.connector
        self._running = asyncio.create_task(self._joined.run())
        self._running.add_done_callback(lambda _: self._held.end_turns("failed"))
        try:
            async for _ in polls():
                self._check_running()
                if self.connector.state is State.DISCONNECTED:
                    error = ServerUnavailable if self._settings.server else RedisUnavailable
                    raise error(self.connector.problem)
                if self.connector.state is State.CONNECTED:
                    return
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        self._held.end_turns("canceled")
        await self.connector.flush(FLUSH_SECONDS)
        await stop(self._running)
        await at_most(FLUSH_SECONDS, self._stack.aclose())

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

    def _check_running(self) -> None:
        if self._running.done() and not self._running.cancelled():
            raise self._running.exception() or BridgeError("the agent's connector has stopped")
