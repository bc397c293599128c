"""The turns and prompts of an agent that live only in this process.

An agent's connector opens a turn, asks in it, and awaits the decision. None of that needs Redis
or a lease: while there is none, events are dropped, and `resume` shows again what is open.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

from interrupt_bridge import tracing
from interrupt_bridge.agents.kit import unshown
from interrupt_bridge.agents.kit.json_fields import Json
from interrupt_bridge.agents.runtime import (
    Declaration,
    Fate,
    Held,
    HoldsPrompts,
    PromptInBridge,
    Receipt,
    TaskInBridge,
)
from interrupt_bridge.errors import SettingError
from interrupt_bridge.events import builders as build
from interrupt_bridge.events.builders import Ask, NewEvent, Permission
from interrupt_bridge.lifecycle.event import MAX_ENTRY_BYTES
from interrupt_bridge.lifecycle.states import Reason, TaskState
from interrupt_contracts.commands import Answer
from interrupt_contracts.events import Reply, TerminalState

log = logging.getLogger(__name__)

ROOM_BYTES = 8192
"""For an entry's ids and directory."""
UNSEEN_SECONDS = 86400.0
"""The deadline of a prompt that has none of its own, until the worker gives it one."""
MOST_ASKS = 3
"""An ask that never shows is a dead letter, and its agent must not wait for it."""
SLACK_SECONDS = 2.0
"""The worker's deadline goes first, since it lets an answer that is on its way win."""


@dataclass(frozen=True)
class Decision:
    """How a prompt ended. It is true only if a person approved it, or answered its question."""

    reply: Reply | None = None
    answers: list[list[str]] | None = None
    """For each question, the labels chosen or the person's own words."""
    message: str | None = None
    answered_by: str | None = None
    expired: bool = False
    """Nobody decided: the deadline passed, or the turn ended first."""
    verified: bool = False
    """A gateway authenticated `answered_by`, as the history then says."""

    @classmethod
    def of(cls, answer: Answer) -> "Decision":
        return cls(
            reply=answer.reply,
            answers=answer.answers,
            message=answer.message,
            answered_by=answer.answered_by,
            verified=bool(answer.verified),
        )

    @property
    def approved(self) -> bool:
        return self.reply in ("once", "always") or self.answers is not None

    def __bool__(self) -> bool:
        return self.approved


EXPIRED = Decision(expired=True)
UNKNOWN = Decision()
"""The prompt was answered, and nothing tells how."""


def title_of(message: str) -> str | None:
    return message.strip().partition("\n")[0][:200] or None


@dataclass(eq=False)
class HeldTurn:
    session_id: str
    task_id: str
    title: str | None = None
    directory: str | None = None

    def own(self, event: NewEvent) -> NewEvent:
        """The event as part of this task. If that was given up for lost, it opens another."""
        return replace(event, task_id=self.task_id, directory=self.directory)


@dataclass(frozen=True)
class Subagent:
    session_id: str
    title: str | None


@dataclass(eq=False)
class HeldPrompt:
    id: str
    turn: HeldTurn
    ask: Ask
    deadline: float | None
    """Its own, by the event loop's clock."""
    subagent: Subagent | None = None
    on_decided: Callable[[Decision], None] | None = None
    """Called at once, so that nothing can come between a decision and telling the agent of it."""
    decision: asyncio.Future[Decision] = field(default_factory=asyncio.Future)
    timer: asyncio.TimerHandle | None = None
    shown_as: str | None = None
    """The runtime name under which it was last asked."""
    misses: int = 0
    """How many reviews in a row have found that the bridge does not know it."""
    traceparent: str | None = field(default_factory=tracing.current)
    """That of the span in which a program has asked."""


class HeldPrompts(HoldsPrompts):
    def __init__(self, provider: str) -> None:
        self.provider = provider
        self.name: str | None = None
        """The runtime name of the lease, while there is one."""
        self.turns: dict[str, HeldTurn] = {}
        """The open ones, by task id."""
        self.waiting: dict[str, HeldPrompt] = {}
        self._not_shown = 0
        self.strays_ended = asyncio.Event()
        """The tasks that an earlier process left open have been failed."""
        self.declaration_changed = asyncio.Event()
        """A subclass sets it when `declare` would give something new."""
        self.in_step_at = 0.0
        """When the bridge was last seen to have all that waits here, by the event loop's clock."""
        self._events: asyncio.Queue[NewEvent] = asyncio.Queue()

    # What the shared connector calls.

    async def declare(self) -> Declaration:
        return Declaration(self.provider)

    async def until_declaration_changes(self) -> None:
        await self.declaration_changed.wait()
        self.declaration_changed.clear()

    @asynccontextmanager
    async def events(self) -> AsyncIterator[AsyncIterator[NewEvent]]:
        self._events = asyncio.Queue()

        async def each() -> AsyncIterator[NewEvent]:
            while True:
                yield await self._events.get()

        try:
            yield each()
        finally:
            self.name = None

    async def answer(self, answer: Answer) -> Receipt:
        prompt = self.waiting.get(answer.request_id)
        if prompt is None or prompt.ask.answer_in:
            return Receipt.REFUSED
        self.decide(prompt, Decision.of(answer))
        return Receipt.CONFIRMED

    async def dismiss(self, rejection: Answer) -> None:
        if prompt := self.waiting.get(rejection.request_id):
            self.decide(prompt, EXPIRED)

    async def resume(self, name: str) -> None:
        self.name = name
        for turn in self.turns.values():
            self.open_turn(turn)  # It may have begun while there was no lease.
        for prompt in list(self.waiting.values()):
            if prompt.shown_as != name:
                self._ask_again(prompt, new_request=True)

    async def held(self) -> Held:
        tasks = [(turn.session_id, turn.task_id) for turn in self.turns.values()]
        return Held(tasks, list(self.waiting), self._events.qsize(), self._not_shown)

    async def review_tasks(self, tasks: list[TaskInBridge]) -> None:
        endings = []
        for task in tasks:
            if task.id in self.turns or task.producer_id in self.turns:
                over = (name for name in task.waiting if name not in self.waiting)
                endings += [build.request_expired(name, Reason.RUNTIME_LOST) for name in over]
            else:
                endings.append(build.task_lost(task.session_id, task.id))
        self.end_strays(endings)

    async def review_prompts(self, prompts: list[PromptInBridge]) -> None:
        for known in prompts:
            if prompt := self.waiting.get(known.id):
                self._review(prompt, known)
        self.in_step_at = asyncio.get_running_loop().time()

    # What an agent's connector calls.

    def emit(self, event: NewEvent) -> None:
        if self.name is not None:
            self._events.put_nowait(event)

    def open_turn(self, turn: HeldTurn) -> None:
        self.turns[turn.task_id] = turn
        self._introduce(turn)
        self.emit(turn.own(build.session_busy(turn.session_id)))

    def end_turn(
        self,
        turn: HeldTurn,
        state: TerminalState,
        message: str | None = None,
        reason: str | None = None,
    ) -> None:
        """End the task. Its prompts expire with it."""
        if self.turns.pop(turn.task_id, None):
            for prompt in [each for each in self.waiting.values() if each.turn is turn]:
                self.decide(prompt, EXPIRED)
            reason = reason or (
                Reason.CANCELED if state == TaskState.CANCELED else Reason.TURN_ENDED
            )
            self.emit(build.task_ended(turn.session_id, turn.task_id, state, reason, message))

    def end_turns(
        self, state: TerminalState, message: str | None = None, reason: str | None = None
    ) -> None:
        for turn in list(self.turns.values()):
            self.end_turn(turn, state, message, reason)

    def ask(
        self,
        turn: HeldTurn,
        ask: Ask,
        expires_in: float | None = None,
        subagent: Subagent | None = None,
    ) -> HeldPrompt:
        """Raises `SettingError` for an ask that the worker could not use."""
        if len(build.asked("", turn.session_id, ask).json) > MAX_ENTRY_BYTES - ROOM_BYTES:
            raise SettingError("a prompt may be 8 MiB at most")
        now = asyncio.get_running_loop().time()
        deadline = None if expires_in is None else now + expires_in
        prompt = HeldPrompt(build.new_request_id(ask), turn, ask, deadline, subagent)
        if turn.task_id not in self.turns:
            prompt.decision.set_result(EXPIRED)
            return prompt
        self.waiting[prompt.id] = prompt
        self.expire_in(prompt, UNSEEN_SECONDS)
        self._show(prompt)
        return prompt

    def withdraw(self, prompt: HeldPrompt, reason: str = Reason.CANCELED) -> None:
        if self.decide(prompt, EXPIRED):
            self.emit(build.request_expired(prompt.id, reason))

    def decided_elsewhere(self, prompt: HeldPrompt, decision: Decision) -> None:
        """In the agent's own dialog."""
        if self.decide(prompt, decision):
            self.publish_resolution(prompt, decision)

    def publish_resolution(self, prompt: HeldPrompt, decision: Decision) -> None:
        if decision.expired:
            self.emit(build.request_expired(prompt.id, Reason.CANCELED))
        elif isinstance(prompt.ask, Permission):
            self.emit(build.permission_replied(prompt.id, decision.reply))
        elif decision.reply == "reject" or decision.answers is not None:
            self.emit(build.question_replied(prompt.id, decision.answers))
        else:
            self.emit(build.question_replied_unseen(prompt.id))

    def not_shown(self, why: str, request: Json | None = None) -> Ask:
        """Count a request that cannot be shown. Returns a terminal-only prompt with what is known.

        Ask that if the agent has a dialog of its own. If it has none, decline the request.
        """
        log.warning("a request of the agent's cannot be shown", extra={"cause": why})
        self._not_shown += 1
        return unshown.outline(why, request or {})

    def decide(self, prompt: HeldPrompt, decision: Decision) -> bool:
        """The one way out of `waiting`. False if the prompt had been decided."""
        if self.waiting.pop(prompt.id, None) is None:
            return False
        if prompt.timer:
            prompt.timer.cancel()
        prompt.decision.set_result(decision)
        if prompt.on_decided:
            prompt.on_decided(decision)
        return True

    def end_strays(self, endings: list[NewEvent]) -> None:
        for event in endings:
            self.emit(event)
        self.strays_ended.set()

    def _review(self, prompt: HeldPrompt, known: PromptInBridge) -> None:
        prompt.misses = prompt.misses + 1 if known.fate is Fate.UNKNOWN else 0
        if prompt.misses >= MOST_ASKS:
            log.error("the worker cannot use the ask %s: see `dead-letters list`", prompt.id)
            self.withdraw(prompt, "unusable")
        elif known.fate is Fate.CLOSED:
            self.decide(prompt, EXPIRED)  # Only an `answer` command can approve.
        elif known.fate is not Fate.PENDING:
            self._ask_again(prompt, new_request=known.fate is Fate.GIVEN_UP)
        elif known.seconds_left is not None:
            self.expire_in(prompt, known.seconds_left + SLACK_SECONDS)

    def expire_in(self, prompt: HeldPrompt, seconds: float) -> None:
        """The deadline is kept here too, so that it holds without a worker or Redis."""
        loop = asyncio.get_running_loop()
        if prompt.timer:
            prompt.timer.cancel()
        when = loop.time() + seconds
        when = when if prompt.deadline is None else min(when, prompt.deadline)
        prompt.timer = loop.call_at(when, self.withdraw, prompt, Reason.DEADLINE)

    def _ask_again(self, prompt: HeldPrompt, *, new_request: bool) -> None:
        if new_request:
            del self.waiting[prompt.id]
            prompt.id = build.new_request_id(prompt.ask)
            self.waiting[prompt.id] = prompt
        self._introduce(prompt.turn)
        self._show(prompt)

    def _introduce(self, turn: HeldTurn) -> None:
        about = {"title": turn.title, "directory": turn.directory}
        self.emit(build.session_updated(turn.session_id, **about))

    def _show(self, prompt: HeldPrompt) -> None:
        turn, left = prompt.turn, None
        if prompt.deadline is not None:
            left = max(round(prompt.deadline - asyncio.get_running_loop().time(), 3), 0.001)
        prompt.shown_as = self.name
        asker = turn.session_id
        if subagent := prompt.subagent:
            asker = subagent.session_id
            self.emit(build.session_updated(asker, title=subagent.title, parent_id=turn.session_id))
        asked = build.asked(prompt.id, asker, prompt.ask, left)
        self.emit(turn.own(replace(asked, traceparent=prompt.traceparent)))
