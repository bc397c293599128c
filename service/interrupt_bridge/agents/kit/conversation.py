"""A session's open task. It ends once the agent is done and nothing in it waits.

A subagent's prompt can outlast its parent's turn, and must not expire with it. One that comes
after the task's end gets a task of its own.
"""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

from interrupt_bridge.agents.kit.held import HeldPrompt, HeldPrompts, HeldTurn, Subagent
from interrupt_bridge.agents.kit.turn_output import TurnOutput
from interrupt_bridge.events import builders as build
from interrupt_bridge.events.builders import Ask, NewEvent, new_id
from interrupt_contracts.commands import Prompt, Steer
from interrupt_contracts.events import TerminalState


class Conversation:
    def __init__(
        self, held: HeldPrompts, session_id: str, on_end: Callable[[], None] = lambda: None
    ) -> None:
        self.held = held
        self.id = session_id
        self.title: str | None = None
        self.directory: str | None = None
        self.working = False
        """The agent itself is in a turn."""
        self.output = TurnOutput(session_id, self._emit)
        self._on_end = on_end
        self._turn: HeldTurn | None = None
        self._ending: tuple[TerminalState, str | None] = "completed", None
        self._awaited: set[asyncio.Future[Any]] = set()

    @property
    def turn(self) -> HeldTurn | None:
        """The open task."""
        return self._turn if self._turn and self._turn.task_id in self.held.turns else None

    def begin(self, task_id: str | None = None) -> None:
        """A task that is still open for a prompt becomes this turn's."""
        self._end_if_free()
        self.working = True
        self._open(task_id)

    def finish(self, state: TerminalState = "completed", message: str | None = None) -> None:
        """The agent's turn is over. The task ends so, as soon as nothing keeps it open."""
        self.output.finish_text()
        self.working, self._ending = False, (state, message)
        self._end_if_free()

    def end(
        self, state: TerminalState, message: str | None = None, reason: str | None = None
    ) -> None:
        """End the task now. Its prompts expire with it."""
        self.output.finish_text()
        self.working, self._ending, self._awaited = False, ("completed", None), set()
        if turn := self.turn:
            self.output = TurnOutput(self.id, self._emit)
            self._on_end()
            self.held.end_turn(turn, state, message, reason)

    def ask(
        self, ask: Ask, expires_in: float | None = None, subagent: Subagent | None = None
    ) -> HeldPrompt:
        """Raises `SettingError` for an ask that the worker could not use."""
        turn = self._open()
        turn.directory = self.directory  # It can change within a turn.
        try:
            prompt = self.held.ask(turn, ask, expires_in, subagent)
            self.keep_open_until(prompt.decision)
            return prompt
        finally:
            self._end_if_free()

    def say(self, text: str) -> None:
        """The agent wrote this, and it is complete."""
        self.output.text("text", text)
        self.output.finish_text()

    def typed(self, text: str) -> None:
        """A person wrote this in the agent's own screen. Call it after `begin`."""
        self.output.finish_text()
        self._emit(build.message_typed(self.id, text))

    def delivered(self, message_id: str) -> None:
        """The agent has shown that it has this message of the bridge's."""
        self.output.finish_text()
        self._emit(build.message_delivery(self.id, message_id))

    def report(
        self,
        message: Prompt | Steer,
        delivery: Literal["sent", "delivered", "failed"],
        problem: str | None = None,
    ) -> None:
        """It works after the task's end too. After `sent`, output no longer counts as a receipt."""
        event = build.message_delivery(self.id, message.message_id, delivery, problem)
        self.held.emit(replace(event, task_id=message.task_id))

    def keep_open_until(self, future: asyncio.Future[Any]) -> None:
        self._awaited.add(future)
        # A callback runs later, so a prompt's resolution is published before its task's end.
        future.add_done_callback(lambda _: self._end_if_free())

    def rename(self, title: str | None) -> None:
        self.title = title
        if self.turn and self.turn.title != title:
            self.turn.title = title
            self.held.emit(build.session_updated(self.id, title=title))

    def _open(self, task_id: str | None = None) -> HeldTurn:
        if not (turn := self.turn):
            turn = HeldTurn(self.id, task_id or new_id("task"), self.title, self.directory)
            self.held.open_turn(turn)
            self._turn = turn
        return turn

    def _end_if_free(self) -> None:
        self._awaited = {future for future in self._awaited if not future.done()}
        if not (self.working or self._awaited):
            self.end(*self._ending)

    def _emit(self, event: NewEvent) -> None:
        if self.turn:
            self.held.emit(self.turn.own(event))
