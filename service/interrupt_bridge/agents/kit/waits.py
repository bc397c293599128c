"""A wait in the agent's own screen that comes with no request, and shows only in its state."""

import asyncio

from interrupt_bridge.agents.kit.conversation import Conversation
from interrupt_bridge.agents.kit.held import UNKNOWN, HeldPrompt, Subagent
from interrupt_bridge.events.builders import Ask, terminal_only

GRACE_SECONDS = 2.5
"""A shorter wait is not published: its request is on its way, or the person is right there."""


class TerminalWait:
    def __init__(self, conversation: Conversation, subagent: Subagent | None = None) -> None:
        self.ask: Ask | None = None
        self._conversation = conversation
        self._subagent = subagent
        self._grace: asyncio.Future[None] | None = None
        self._prompt: HeldPrompt | None = None

    def update(self, ask: Ask | None) -> None:
        """Say what the agent waits for now, if anything. An open task stays open meanwhile."""
        if ask == self.ask:
            return
        if self._grace:
            self._grace.cancel()
        if self._prompt:
            self._conversation.held.decided_elsewhere(self._prompt, UNKNOWN)
        self.ask, self._prompt = ask, None
        if ask:
            self._grace = grace = asyncio.Future[None]()
            self._conversation.keep_open_until(grace)
            asyncio.get_running_loop().call_later(GRACE_SECONDS, self._show, ask, grace)

    def _show(self, ask: Ask, grace: asyncio.Future[None]) -> None:
        if not grace.done():
            self._prompt = self._conversation.ask(terminal_only(ask), subagent=self._subagent)
            grace.set_result(None)
