"""The rules for an ask and for its resolution."""

from typing import Any

from interrupt_bridge.lifecycle import details, tasks, trees
from interrupt_bridge.lifecycle.event import Event, Policy, Suppressed, Unusable
from interrupt_bridge.lifecycle.records import Request
from interrupt_bridge.lifecycle.state import State
from interrupt_contracts import events
from interrupt_contracts.events import InterruptType


def permission_asked(
    state: State, event: Event, body: events.PermissionAsked, policy: Policy
) -> Suppressed:
    return _ask(state, event, policy, body.request_id, "permission", details.of_permission(body))


def question_asked(
    state: State, event: Event, body: events.QuestionAsked, policy: Policy
) -> Suppressed:
    return _ask(state, event, policy, body.request_id, "question", details.of_question(body))


def _ask(
    state: State,
    event: Event,
    policy: Policy,
    request_id: str,
    kind: InterruptType,
    shown: dict[str, Any],
) -> Suppressed:
    known: Request | None = state.records[event.request_key or ""]
    if known and known.phase != "early":
        if conflict := _conflict(known, kind, event.session_id):
            raise Unusable(f"properties.id: {conflict}")
        return "already_pending" if known.phase == "pending" else "already_closed"

    line = trees.enter(state, event)
    root = line[-1]
    task = trees.task_for(state, event, root, policy)
    task.starting = False
    if line[0].task:
        state.tasks[line[0].task].starting = False
    if line[0].phase == "idle":
        trees.set_phase(state, line, "", event.at)
    tasks.ask(state, task, event, request_id, kind, shown, policy.interrupt_ttl_ms)
    if root.fenced:
        # Not through `expire`, which may stop half way: this ask must not be applied twice.
        tasks.close(state, task, event.at, request_id, "expired", "canceled")
        tasks.end_task(state, task, event.at, "canceled", "canceled")
    elif known and not _conflict(known, kind, event.session_id):
        outcome = known.resolution, known.detail, known.answered_by
        tasks.close(state, task, event.at, request_id, *outcome)
        trees.settle(state, root, event.at)
    return None


def permission_replied(
    state: State, event: Event, body: events.PermissionReplied, _: Policy
) -> Suppressed:
    return _resolve(state, event, body, "permission", "replied", body.reply)


def question_replied(
    state: State, event: Event, body: events.QuestionReplied, _: Policy
) -> Suppressed:
    return _resolve(state, event, body, "question", "replied", None)


def question_rejected(
    state: State, event: Event, body: events.QuestionRejected, _: Policy
) -> Suppressed:
    return _resolve(state, event, body, "question", "rejected", None)


def request_expired(
    state: State, event: Event, body: events.RequestExpired, _: Policy
) -> Suppressed:
    return _resolve(state, event, body, None, "expired", body.reason or "unspecified")


def _resolve(
    state: State,
    event: Event,
    body: events.Resolution,
    kind: InterruptType | None,
    resolution: str,
    detail: str | None,
) -> Suppressed:
    key = event.request_key or ""
    known: Request | None = state.records[key]
    if known is None:
        early = Request(
            event.at, "early", kind, body.session_id, None, resolution, detail, body.answered_by
        )
        state.put(key, early)
        return "not_yet_asked"
    if known.phase != "pending":
        return "already_closed" if known.phase == "closed" else "not_yet_asked"
    if conflict := _conflict(known, kind, body.session_id):
        raise Unusable(f"properties.requestID: {conflict}")
    task = state.tasks[known.task or ""]
    tasks.close(state, task, event.at, body.request_id, resolution, detail, body.answered_by)
    trees.settle(state, state.lineage(task.runtime, task.root)[-1], event.at)
    return None


def _conflict(known: Request, kind: str | None, session_id: str | None) -> str | None:
    if session_id and known.session and known.session != session_id:
        return "this request id belongs to another session"
    if kind and known.type and known.type != kind:
        return f"this request id belongs to a {known.type}, not a {kind}"
    return None
