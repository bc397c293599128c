"""Typed builders of the events in docs/reference/contract.md, so no connector writes JSON."""

import json
from base64 import b32encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from secrets import token_bytes, token_hex
from typing import Any, Literal

from interrupt_bridge.display.visible_text import ending, shorten
from interrupt_bridge.lifecycle.details import MAX_WORDS
from interrupt_bridge.lifecycle.records import Submission
from interrupt_bridge.lifecycle.sessions import MAX_MESSAGE
from interrupt_bridge.lifecycle.states import Reason, TaskState
from interrupt_bridge.lifecycle.usage import STEP
from interrupt_contracts.commands import Answer
from interrupt_contracts.events import FileChange, Question, Reply, TerminalState

UNDELIVERED = "The prompt never reached the runtime"
LOST = "The agent's process is gone"
OFFLINE = "The agent's connector went offline"
STOPPED = "The agent's connector was stopped"

Fields = dict[str, str]


@dataclass(frozen=True)
class Delta:
    """More of a part's text."""

    part_id: str
    text: str


@dataclass(frozen=True)
class NewEvent:
    """An event on its way to the stream, and what a connector must know about it."""

    json: str
    directory: str | None = None
    task_id: str | None = None
    context_id: str | None = None
    asks: str | None = None
    """The request that it opens."""
    resolves: str | None = None
    """The request that it says was answered."""
    closes: bool = False
    """It may end a turn or expire a prompt, so it must be applied before any approval."""
    recheck: bool = False
    """The runtime's state may have changed in a way that no event will tell."""
    session: str | None = None
    """Its session's held deltas go before it. Without one, all sessions' do."""
    delta: Delta | None = None
    """All that it says, so it can be joined with its neighbours."""
    traceparent: str | None = None

    def fields(self, runtime: str, provider: str | None = None) -> Fields:
        """The stream entry that carries it."""
        ids = {"task_id": self.task_id, "context_id": self.context_id}
        more = {"directory": self.directory, "provider": provider, **ids}
        more["traceparent"] = self.traceparent
        return {"event": self.json, "runtime": runtime} | {k: v for k, v in more.items() if v}


@dataclass(frozen=True)
class Permission:
    """What an agent wants permission to do."""

    name: str
    command: str | None = None
    patterns: Sequence[str] = ()
    always: Sequence[str] = ()
    diff: str | None = None
    input: Mapping[str, Any] | None = None
    files: Sequence[FileChange] = ()
    replies: Sequence[Reply] | None = None
    """The replies that it takes, if not all three."""
    directory: str | None = None
    """The call's own working directory, if it is not the session's."""
    input_unknown: bool = False
    """The call has arguments, and they could not be found."""
    always_means: str | None = None
    """What the reply `always` does, in the agent's words, where `always` patterns cannot say."""
    reject_means: str | None = None
    """What the reply `reject` does, if it does more than refuse this call."""
    answer_in: Literal["terminal"] | None = None
    """Set by `terminal_only`."""
    reason_given: str | None = None
    """What the agent wrote just before. If None, the worker takes the turn's preceding text."""


@dataclass(frozen=True)
class Questions:
    """What an agent wants to know, and whatever a person must see in order to answer."""

    questions: Sequence[Question]
    input: Mapping[str, Any] | None = None
    files: Sequence[FileChange] = ()
    directory: str | None = None
    input_unknown: bool = False
    answer_in: Literal["terminal"] | None = None
    reason_given: str | None = None


Ask = Permission | Questions


def new_id(prefix: str) -> str:
    """Fifty random bits: never the same twice, and short enough to type."""
    return f"{prefix}_{b32encode(token_bytes(7)).decode()[:10].lower()}"


def new_request_id(ask: Ask) -> str:
    return new_id("per" if isinstance(ask, Permission) else "que")


def terminal_only(ask: Ask) -> Ask:
    """The same request, for an agent that takes the answer only in its own screen."""
    if isinstance(ask, Permission):
        ask = replace(ask, always=(), always_means=None, reject_means=None, replies=None)
    return replace(ask, answer_in="terminal")


def event(kind: str, **properties: Any) -> NewEvent:
    """Any event. A property that is None is left out."""
    # With an id, an append whose reply was lost can be repeated.
    whole = {"id": token_hex(12), "type": kind, "properties": _without_none(**properties)}
    return NewEvent(json.dumps(whole), session=properties.get("sessionID"))


def asked(request_id: str, session_id: str, ask: Ask, expires_in: float | None = None) -> NewEvent:
    common = {
        "id": request_id,
        "sessionID": session_id,
        "expiresIn": expires_in,
        "input": None if ask.input is None else dict(ask.input),
        "files": [file.model_dump(exclude_none=True) for file in ask.files] or None,
        "directory": ask.directory,
        "inputUnknown": ask.input_unknown or None,
        "answerIn": ask.answer_in,
        "reasonGiven": ask.reason_given and ending(ask.reason_given, MAX_WORDS),
    }
    if isinstance(ask, Permission):
        built = event(
            "permission.asked",
            **common,
            permission=ask.name,
            patterns=list(ask.patterns),
            always=list(ask.always),
            metadata=_without_none(command=ask.command, diff=ask.diff),
            replies=None if ask.replies is None else list(ask.replies),
            alwaysMeans=ask.always_means,
            rejectMeans=ask.reject_means,
        )
    else:
        questions = [question.model_dump(exclude_none=True) for question in ask.questions]
        built = event("question.asked", **common, questions=questions)
    return replace(built, asks=request_id)


def permission_replied(request_id: str, reply: Reply | None, by: str | None = None) -> NewEvent:
    built = event("permission.replied", requestID=request_id, reply=reply, answeredBy=by)
    return replace(built, resolves=request_id)


def question_replied(
    request_id: str, answers: list[list[str]] | None, by: str | None = None
) -> NewEvent:
    """With no answers, the question was rejected."""
    kind = "question.rejected" if answers is None else "question.replied"
    built = event(kind, requestID=request_id, answers=answers, answeredBy=by)
    return replace(built, resolves=request_id)


def question_replied_unseen(request_id: str) -> NewEvent:
    """The agent got answers somewhere else, and does not say which."""
    return replace(event("question.replied", requestID=request_id), resolves=request_id)


def answered(answer: Answer) -> NewEvent:
    if answer.type == "permission":
        return permission_replied(answer.request_id, answer.reply, answer.answered_by)
    return question_replied(answer.request_id, answer.answers, answer.answered_by)


def request_expired(request_id: str, reason: str) -> NewEvent:
    return replace(event("request.expired", requestID=request_id, reason=reason), closes=True)


def session_updated(
    session_id: str,
    *,
    title: str | None = None,
    directory: str | None = None,
    parent_id: str | None = None,
) -> NewEvent:
    info = _without_none(id=session_id, title=title, directory=directory, parentID=parent_id)
    return event("session.updated", sessionID=session_id, info=info)


def session_busy(session_id: str) -> NewEvent:
    return event("session.status", sessionID=session_id, status={"type": "busy"})


def message_typed(session_id: str, text: str, message_id: str | None = None) -> NewEvent:
    """A person wrote this in the agent's own screen. It must come within the turn's task."""
    about = {"id": message_id or token_hex(12), "text": shorten(text, MAX_MESSAGE)}
    return event("session.message", sessionID=session_id, **about)


def message_delivery(
    session_id: str,
    message_id: str,
    delivery: Literal["delivered", "sent", "failed"] = "delivered",
    problem: str | None = None,
) -> NewEvent:
    """What became of a message of the bridge's. `delivered` needs the agent's evidence."""
    about = {"id": message_id, "delivery": delivery, "problem": problem}
    return event("session.message", sessionID=session_id, **about)


def text_part(session_id: str, part_id: str, kind: str, text: str, *, done: bool) -> NewEvent:
    part = {"id": part_id, "type": kind, "text": text, "time": {"end": 1} if done else {}}
    return event("message.part.updated", sessionID=session_id, part=part)


def text_delta(session_id: str, part_id: str, text: str) -> NewEvent:
    built = event("message.part.delta", sessionID=session_id, partID=part_id, delta=text)
    return replace(built, delta=Delta(part_id, text))


def tool_part(
    session_id: str, part_id: str, call_id: str, tool: str, state: Mapping[str, Any]
) -> NewEvent:
    part = {"id": part_id, "type": "tool", "callID": call_id, "tool": tool, "state": state}
    return event("message.part.updated", sessionID=session_id, part=part)


def step_part(
    session_id: str, part_id: str, tokens: Mapping[str, Any], cost: float | None
) -> NewEvent:
    part = _without_none(id=part_id, type=STEP, tokens=tokens, cost=cost)
    return event("message.part.updated", sessionID=session_id, part=part)


def task_started(session_id: str, task_id: str, context_id: str) -> NewEvent:
    built = event("task.started", sessionID=session_id)
    return replace(built, task_id=task_id, context_id=context_id)


def task_ended(
    session_id: str, task_id: str, state: TerminalState, reason: str, message: str | None = None
) -> NewEvent:
    ended = {"taskID": task_id, "state": state, "reason": reason, "message": message}
    return replace(event("task.ended", sessionID=session_id, **ended), closes=True)


def task_lost(session_id: str, task_id: str, message: str = LOST) -> NewEvent:
    """The process that held this task's prompts has died."""
    return task_ended(session_id, task_id, TaskState.FAILED, Reason.RUNTIME_LOST, message)


def never_started(
    task: Submission, state: TerminalState, reason: str, message: str | None = None
) -> list[Fields]:
    """The entries of a task that reached no runtime. It has no session, so its id stands in."""
    started = task_started(task.id, task.id, task.context)
    ended = task_ended(task.id, task.id, state, reason, message)
    return [started.fields(task.runtime), ended.fields(task.runtime)]


def _without_none(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
