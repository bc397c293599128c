"""The rules for an ask and for its resolution."""

from contextlib import suppress
from typing import cast

import msgspec

from interrupt_bridge.lifecycle import details, properties, session_trees, tasks
from interrupt_bridge.lifecycle.event import Event, RuleSettings, Unusable, Verdict
from interrupt_bridge.lifecycle.loaded_state import State, StatusChange
from interrupt_bridge.lifecycle.records import NEVER_LISTED, Request, digest_of_answers
from interrupt_bridge.lifecycle.states import (
    Reason,
    RequestPhase,
    Resolution,
    SessionPhase,
    Suppressed,
    TaskState,
    WordsStage,
)
from interrupt_contracts.events import DURABLE_ASK, InterruptType


def asked(
    state: State,
    event: Event,
    body: properties.PermissionAsked | properties.QuestionAsked,
    settings: RuleSettings,
) -> Verdict:
    kind: InterruptType = "permission" if type(body) is properties.PermissionAsked else "question"
    request_id = body.request_id
    known: Request | None = state.records[event.request_key]
    if known and known.phase != RequestPhase.EARLY:
        if conflict := _conflict(known, kind, event.session_id):
            raise Unusable(f"properties.id: {conflict}")
        return (
            Suppressed.ALREADY_PENDING
            if known.phase == RequestPhase.PENDING
            else Suppressed.ALREADY_CLOSED
        )

    lineage = session_trees.enter(state, event)
    root = lineage[-1]
    task = session_trees.task_for(state, event, root, settings)
    task.mark_heard_from()
    if lineage[0] is not root and lineage[0].task:
        # A subagent has a task of its own if it began before its parent was known.
        state.tasks[lineage[0].task].mark_heard_from()
    if lineage[0].phase == SessionPhase.IDLE:
        session_trees.set_phase(state, lineage, SessionPhase.UNKNOWN, event.at)
    ttl_ms, own_ms = settings.interrupt_ttl_ms, None
    if body.expires_in is not None:
        seconds = details.seconds_to_answer(body)
        own_ms = int(seconds * 1000) if seconds is not None and seconds * 1000 < ttl_ms else None
    # A subagent's text is not published, and its parent's says nothing of its call.
    introduced = lineage[0] is root and task.words_stage != WordsStage.STALE
    shown = details.of_ask(body, lineage, task.words if introduced else "")
    if task.provider == DURABLE_ASK:
        # It is no conversation, and no process will report its end: its task ends with its prompt.
        state.relist(root, NEVER_LISTED, event.at)
        session_trees.set_phase(state, lineage, SessionPhase.IDLE, event.at)
    tasks.ask(state, task, event, request_id, kind, shown, ttl_ms, own_ms)
    if root.canceled:
        # `tasks.expire` may raise `Unfinished`, and the ask would then be applied a second time.
        tasks.close(state, task, event.at, request_id, Resolution.EXPIRED, Reason.CANCELED)
        tasks.end_task(state, task, event.at, TaskState.CANCELED, Reason.CANCELED)
    elif known and not _conflict(known, kind, event.session_id):
        # The request was EARLY: its resolution has been waiting for this ask.
        outcome = known.resolution, known.detail, known.answered_by, known.answers_digest
        tasks.close(state, task, event.at, request_id, *outcome)
        session_trees.settle(state, root, event.at)
    return None


def permission_replied(
    state: State, event: Event, body: properties.PermissionReplied, _: RuleSettings
) -> Verdict:
    return _resolve(state, event, body, "permission", Resolution.REPLIED, body.reply)


def question_replied(
    state: State, event: Event, body: properties.QuestionReplied, _: RuleSettings
) -> Verdict:
    digest = None if body.answers is None else digest_of_answers(body.answers)
    before = len(state.updates)
    verdict = _resolve(state, event, body, "question", Resolution.REPLIED, None, digest)
    if verdict is None:
        with suppress(msgspec.ValidationError):
            resolved = cast(StatusChange, state.updates[before])
            resolved.answers = msgspec.convert(body.answers, list[list[str]])
    return verdict


def question_rejected(
    state: State, event: Event, body: properties.QuestionRejected, _: RuleSettings
) -> Verdict:
    return _resolve(state, event, body, "question", Resolution.REJECTED, None)


def request_expired(
    state: State, event: Event, body: properties.RequestExpired, _: RuleSettings
) -> Verdict:
    return _resolve(state, event, body, None, Resolution.EXPIRED, body.reason or Reason.UNSPECIFIED)


def _resolve(
    state: State,
    event: Event,
    body: properties.Resolution,
    kind: InterruptType | None,
    resolution: str,
    detail: str | None,
    digest: str | None = None,
) -> Verdict:
    key = event.request_key
    known: Request | None = state.records[key]
    answered_by = None if event.origin.linked else body.answered_by
    if known is None:
        outcome = resolution, detail, answered_by, digest
        state.put(key, Request(event.at, RequestPhase.EARLY, kind, body.session_id, None, *outcome))
        return Suppressed.NOT_YET_ASKED
    if known.phase != RequestPhase.PENDING:
        return (
            Suppressed.ALREADY_CLOSED
            if known.phase == RequestPhase.CLOSED
            else Suppressed.NOT_YET_ASKED
        )
    if conflict := _conflict(known, kind, body.session_id):
        raise Unusable(f"properties.requestID: {conflict}")
    task = state.tasks[known.task or ""]
    tasks.close(state, task, event.at, body.request_id, resolution, detail, answered_by, digest)
    session_trees.settle(state, state.lineage(task.runtime, task.root)[-1], event.at)
    return None


def _conflict(known: Request, kind: str | None, session_id: str | None) -> str | None:
    """Why an event cannot be about the known request that has its id, if it cannot."""
    if session_id and known.session and known.session != session_id:
        return "this request id belongs to another session"
    if kind and known.type and known.type != kind:
        return f"this request id belongs to a {known.type}, not a {kind}"
    return None
