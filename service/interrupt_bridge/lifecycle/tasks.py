"""The only steps that publish a status update: a task or an interrupt begins or ends.

The rules decide when to take them. The steps see to it that each ask is resolved exactly once:
`close` is the only way out of PENDING, and `end_task` closes every request before the task ends.
"""

from hashlib import blake2b
from typing import Any, cast

from interrupt_bridge.lifecycle.event import Event
from interrupt_bridge.lifecycle.loaded_state import Interrupt, State, StatusChange
from interrupt_bridge.lifecycle.records import (
    NEVER_LISTED,
    Mark,
    Page,
    Request,
    Session,
    Task,
    page_key,
    request_key,
    session_key,
    task_key,
)
from interrupt_bridge.lifecycle.states import (
    InterruptPhase,
    Reason,
    RequestPhase,
    Resolution,
    TaskState,
)
from interrupt_contracts.events import InterruptType

PAGE_SIZE = 64
"""Pending requests in a task's own record, and in each `Page`."""
MAX_UPDATES = 1000
"""A commit that has this many updates takes no more expiries."""


class Unfinished(Exception):
    """Enough updates for one commit. Commit them, then apply the same event again."""


def publish(
    state: State,
    task: Task,
    at: int,
    task_state: str,
    key: str | None = None,
    interrupt: Interrupt | None = None,
    message: str | None = None,
) -> None:
    # A burst of prompts moves its session in the list only once a second.
    if task.ended or at // 1000 != task.state_at // 1000 or not task.sequence:
        root: Session = state.records[session_key(task.runtime, task.root)]
        if root.listed_at != NEVER_LISTED:
            root.last_task = task.id  # An earlier release may have opened it.
            state.relist(root, max(at, 1), at)
    task.sequence += 1
    task.state = task_state
    task.state_at = at
    task.note = message
    state.save_task(task, at)
    state.updates.append(StatusChange(task, task_state, task.sequence, at, key, interrupt, message))


def open_task(state: State, event: Event, root: Session, stream: str) -> Task:
    # Derived from the entry, so that every worker and every retry picks the same id.
    token = blake2b(f"{stream} {event.entry}".encode(), digest_size=12).hexdigest()
    wanted = event.origin.task_id
    holder: Task | None = state.records[task_key(wanted)] if wanted else None
    free = None if holder else wanted
    if event.origin.linked:
        root.linked = True
        # Only the gateway gives a context, and then the task's id is its choice too.
        free = free if event.origin.context_id else None
    task = Task(
        event.at,
        id=free or f"task_{token}",
        token=token,
        runtime=root.runtime,
        provider=event.origin.provider,
        root=root.id,
        context=root.context or root.own_context,
        waiting={},
        producer_id=None if free else wanted,
        previous=root.last_task,
        continues=holder is not None and holder.runtime == root.runtime,
    )
    state.add_task(task)
    root.task = root.last_task = task.id
    state.save_session(root, event.at)
    return task


def end_task(state: State, task: Task, at: int, outcome: str | None, reason: str) -> None:
    """End a task. With no `outcome` it is forgotten without an update."""
    expire(state, task, at, reason)
    task.mark_ended()
    task.error = task.error if outcome == TaskState.FAILED else None
    if outcome:
        publish(state, task, at, outcome, message=_closing_message(task))
    state.save_task(task, at)
    lineage = state.lineage(task.runtime, task.root)
    lineage[0].task = None
    lineage[-1].adopted = tuple(other for other in lineage[-1].adopted if other != task.id)
    state.save_session(lineage[0], at)
    state.save_session(lineage[-1], at)


def _closing_message(task: Task) -> str | None:
    if not (count := task.unanswered):
        return task.error
    note = "A prompt went unanswered until its deadline."
    if count > 1:
        note = f"{count} prompts went unanswered until their deadlines."
    return f"{task.error}\n{note}" if task.error else note


def ask(
    state: State,
    task: Task,
    event: Event,
    request_id: str,
    kind: InterruptType,
    details: dict[str, Any],
    ttl_ms: int,
    own_ms: int | None,
) -> None:
    """Make a request PENDING, and publish its asked update. `own_ms` is shorter than `ttl_ms`."""
    at, session_id = event.at, event.session_id
    if len(task.waiting) >= PAGE_SIZE:
        number = task.pages[-1] + 1 if task.pages else 0
        state.put(page_key(task.id, number), Page(at, task.waiting))
        task.pages += (number,)
        task.waiting = {}
    task.waiting[request_id] = (
        (kind, session_id, event.traceparent, at) if event.traceparent else (kind, session_id)
    )
    task.pending += 1
    if session_id != task.root:
        task.askers.add(session_id)
    if task.id in state.asks:
        state.asks[task.id][session_id][request_id] = task.sequence
    key = event.request_key
    state.put(key, Request(at, RequestPhase.PENDING, kind, session_id, task.id))

    # A task of prompts alone has no transcript to place them in, and is spared the record.
    if task.artifact_updates or task.marks:
        summary = details["display_message"].partition("\n")[0]
        state.add_mark(task, Mark(at, (task.chunks, len(task.output)), kind, request_id, summary))

    subagent = None if session_id == task.root else _subagent(state, task, session_id)
    expires_at = (at + (ttl_ms if own_ms is None else own_ms) + 999) // 1000
    interrupt = Interrupt(
        request_id, request_id, kind, InterruptPhase.ASKED, subagent, expires_at, details
    )
    publish(state, task, at, TaskState.INPUT_REQUIRED, key, interrupt)
    if own_ms is not None:
        cast(StatusChange, state.updates[-1]).deadline = at + own_ms


def close(
    state: State,
    task: Task,
    at: int,
    request_id: str,
    resolution: str | None,
    detail: str | None,
    answered_by: str | None = None,
    answers_digest: str | None = None,
) -> None:
    """Make a pending request CLOSED, and publish its resolved update."""
    entry = task.waiting.pop(request_id, None) or _take_from_page(state, task, at, request_id)
    kind, session_id = entry[0], entry[1]
    task.pending -= 1
    if task.id in state.asks:
        del state.asks[task.id][session_id][request_id]
    request = Request(at, RequestPhase.CLOSED, kind, session_id, task.id, resolution, detail)
    request.answered_by, request.answers_digest = answered_by, answers_digest
    key = request_key(task.runtime, request_id)
    state.put(key, request)

    subagent = None if session_id == task.root else _subagent(state, task, session_id)
    interrupt = Interrupt(request_id, request_id, kind, InterruptPhase.RESOLVED, subagent)
    interrupt.resolution, interrupt.answered_by = resolution, answered_by
    if resolution == Resolution.EXPIRED:
        interrupt.reason = detail
        task.unanswered += detail == Reason.DEADLINE
    else:
        interrupt.reply = detail
    if not task.pending:
        task.askers.clear()
        state.asks.pop(task.id, None)
    publish(state, task, at, TaskState.WORKING, key, interrupt)
    if len(entry) > 2:
        resolved = cast(StatusChange, state.updates[-1])
        resolved.traceparent, resolved.asked_at = entry[2:]
        state.traced_waits.append(resolved)


def expire(state: State, task: Task, at: int, reason: str, of: set[str] | None = None) -> None:
    """Expire a task's interrupts: all of them, or those of the sessions in `of`."""
    if not task.pending:
        return
    for request_id in state.waiting(task) if of is None else state.asked_by(task, of):
        # Redis serves nobody else during a commit, so a long run of expiries is split.
        if state.taken + len(state.updates) >= MAX_UPDATES:
            raise Unfinished
        close(state, task, at, request_id, Resolution.EXPIRED, reason)


def _take_from_page(state: State, task: Task, at: int, request_id: str) -> tuple[Any, ...]:
    for number in task.pages:
        page = state.page(task, number)
        if entry := page.waiting.pop(request_id, None):
            page.at = at
            if page.waiting:
                state.put(page_key(task.id, number), page)
            else:
                state.delete(page_key(task.id, number))
                task.pages = tuple(other for other in task.pages if other != number)
            return entry
    raise LookupError("a pending request is missing from its task")


def _subagent(state: State, task: Task, session_id: str) -> dict[str, str]:
    session: Session | None = state.records[session_key(task.runtime, session_id)]
    title = {"title": session.title} if session and session.title else {}
    return {"session_id": session_id} | title
