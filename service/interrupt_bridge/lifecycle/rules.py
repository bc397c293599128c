"""What each event does. docs/contract.md has the same rules as a table.

Invariants:
- Every asked update is followed by exactly one resolved update, in the same task and before
  that task ends.
- After each event, a task's last published state is its true state.
- A rule raises `Unusable` before it changes anything.
- What a rule changes before it expires interrupts may safely happen twice (see `Unfinished`).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from interrupt_bridge.lifecycle import artifacts, details, tasks
from interrupt_bridge.lifecycle.event import Event, Unusable
from interrupt_bridge.lifecycle.records import SEEN, Request, Session, Task
from interrupt_bridge.lifecycle.state import State
from interrupt_bridge.lifecycle.tasks import INPUT_REQUIRED, WORKING
from interrupt_contracts import events
from interrupt_contracts.events import InterruptType

ABORT = "MessageAbortedError"
ABANDONED = "abandoned"
MAX_ERROR = 2000
MAX_TITLE = 200


@dataclass(frozen=True)
class Policy:
    stream: str
    interrupt_ttl_ms: int
    dedup_window_ms: int


def apply(state: State, event: Event, policy: Policy) -> str | None:
    """Apply one event. If it is suppressed, return the reason."""
    seen = event.seen_key
    if seen and state.records[seen]:
        return "duplicate_event"
    suppressed = RULES[type(event.properties)](state, event, event.properties, policy)
    if seen:
        state.records[seen] = state.changed[seen] = SEEN
    return suppressed


def _asked(state: State, event: Event, asked: events.Asked, policy: Policy) -> str | None:
    kind: InterruptType
    if isinstance(asked, events.QuestionAsked):
        kind, shown = "question", details.of_question(asked)
    else:
        assert isinstance(asked, events.PermissionAsked)
        kind, shown = "permission", details.of_permission(asked)
    known: Request | None = state.records[event.request_key or ""]
    if known and known.phase != "early":
        if conflict := _conflict(known, kind, event.session_id):
            raise Unusable(f"properties.id: {conflict}")
        return "already_pending" if known.phase == "pending" else "already_closed"

    line = _enter(state, event)
    root = line[-1]
    task = _task_for(state, event, root, policy)
    task.starting = False
    if line[0].task:
        state.task(line[0].task).starting = False
    if line[0].phase == "idle":
        _set_phase(state, line, "", event.at)
    tasks.ask(state, task, event, asked.request_id, kind, shown, policy.interrupt_ttl_ms)
    if root.fenced:
        # Not through `expire`, which may stop half way: this ask must not be applied twice.
        tasks.close(state, task, event.at, asked.request_id, "expired", "canceled")
        tasks.end_task(state, task, event.at, "canceled", "canceled")
    elif known and not _conflict(known, kind, event.session_id):
        outcome = known.resolution, known.detail, known.answered_by
        tasks.close(state, task, event.at, asked.request_id, *outcome)
        _settle(state, root, event.at)
    return None


def _resolved(state: State, event: Event, body: events.Resolution, _: Policy) -> str | None:
    kind, resolution, detail = _outcome(body)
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
    task = state.task(known.task or "")
    tasks.close(state, task, event.at, body.request_id, resolution, detail, body.answered_by)
    _settle(state, state.lineage(task.runtime, task.root)[-1], event.at)
    return None


def _outcome(body: events.Resolution) -> tuple[InterruptType | None, str, str | None]:
    model = type(body)
    if model is events.QuestionReplied:
        return "question", "replied", None
    if model is events.QuestionRejected:
        return "question", "rejected", None
    if isinstance(body, events.PermissionReplied):
        return "permission", "replied", body.reply
    assert isinstance(body, events.RequestExpired)
    return None, "expired", body.reason or "unspecified"


def _conflict(known: Request, kind: str | None, session_id: str | None) -> str | None:
    if session_id and known.session and known.session != session_id:
        return "this request id belongs to another session"
    if kind and known.type and known.type != kind:
        return f"this request id belongs to a {known.type}, not a {kind}"
    return None


def _status(state: State, event: Event, body: events.SessionStatus, policy: Policy) -> str | None:
    status = body.status
    if status.type == "idle":
        return _idle(state, event, body, policy)
    if status.type not in ("busy", "retry"):
        return "unknown_status"
    line = _enter(state, event)
    if len(line) == 1:
        _start(state, event, line[0], policy)
    if line[0].task:
        task = state.task(line[0].task)
        task.saw_busy, task.starting = True, False
        task.error = None
        if status.type == "retry":
            task.error = details.shorten(status.message or "The provider failed", MAX_ERROR)
    _set_phase(state, line, "busy", event.at)
    return None


def _task_started(state: State, event: Event, _: object, policy: Policy) -> str | None:
    line = _enter(state, event)
    if len(line) > 1:
        return "not_a_root"
    before = line[0].task
    task = _start(state, event, line[0], policy)
    if task.id != before:
        task.starting = True
        _set_phase(state, line, "", event.at)
    return None


def _idle(state: State, event: Event, _: object, policy: Policy) -> str | None:
    line = _enter(state, event)
    session, root = line[0], line[-1]
    if session.task and state.task(session.task).starting:
        return "earlier_turn"
    for task in state.open_tasks(root):
        tasks.expire(state, task, event.at, "turn_ended", of=session.id.__eq__)
    _set_phase(state, line, "idle", event.at)
    _settle(state, root, event.at)
    return None


def _error(state: State, event: Event, body: events.SessionError, policy: Policy) -> str | None:
    error = body.error
    if isinstance(error, events.Error):
        if error.name == ABORT:
            return _cancel(state, event, deleted=False)
        error = (error.data and error.data.message) or error.message or error.name
    session = _enter(state, event)[0]
    if not session.task:
        return "no_open_task"
    task = state.task(session.task)
    task.error = details.shorten(error or "The runtime reported an error", MAX_ERROR)
    task.starting = False
    return None


def _deleted(state: State, event: Event, _: object, policy: Policy) -> str | None:
    return _cancel(state, event, deleted=True)


def _cancel(state: State, event: Event, *, deleted: bool) -> str | None:
    line = _enter(state, event)
    session, root = line[0], line[-1]

    def below(session_id: str) -> bool:
        return state.descends(root.runtime, session_id, session.id)

    if session is root and (deleted or (root.task and state.task(root.task).saw_busy)):
        root.fenced = True
    if session.phase == "busy":
        session.phase = ""
    state.save_session(session, event.at)
    for task in state.open_tasks(root):
        if below(task.root):
            tasks.end_task(state, task, event.at, "canceled", "canceled")
        else:
            tasks.expire(state, task, event.at, "canceled", of=below)
    root.busy = tuple(subagent for subagent in root.busy if not below(subagent))
    state.save_session(root, event.at)
    _settle(state, root, event.at)
    return None


def _task_ended(state: State, event: Event, body: events.TaskEnded, policy: Policy) -> str | None:
    root = state.lineage(event.fields.runtime, event.session_id)[-1]
    task = next((t for t in state.open_tasks(root) if body.task_id in (t.id, t.producer_id)), None)
    if task is None:
        return "no_open_task"
    outcome: str | None = body.state
    if body.reason == ABANDONED:
        # The sweep saw a quiet task, but other events may have been ahead of this one.
        if task.pending or event.at - task.at < policy.dedup_window_ms:
            return "task_active"
        outcome = outcome if task.saw_busy else None
    reason = body.reason or "turn_ended"
    task.error = details.shorten(body.message or task.error or reason, MAX_ERROR)
    state.save_task(task, event.at)
    tasks.end_task(state, task, event.at, outcome, reason)
    if task.root == root.id:
        root.busy = ()
        if root.phase == "busy":
            root.phase = ""
    _settle(state, root, event.at)
    return None


def _updated(state: State, event: Event, body: events.SessionUpdated, _: Policy) -> str | None:
    runtime, info = event.fields.runtime, body.info
    session = state.lineage(runtime, event.session_id)[0]
    above = []
    if info and info.parent_id and not session.parent:
        above = state.lineage(runtime, info.parent_id)
        if any(ancestor.id == session.id for ancestor in above):
            raise Unusable("properties.info.parentID: this link would close a cycle")
    if info and info.title:
        session.title = details.shorten(info.title, MAX_TITLE)
    if above:
        root = above[-1]
        session.parent = above[0].id
        root.adopted += session.adopted + ((session.task,) if session.task else ())
        root.busy += session.busy + ((session.id,) if session.phase == "busy" else ())
        session.adopted = session.busy = ()
        state.save_session(root, event.at)
    state.save_session(session, event.at)
    root = _enter(state, event)[-1]
    if above:
        _settle(state, root, event.at)
    return None


def _enter(state: State, event: Event) -> list[Session]:
    """Return the lineage of the event's session, and note what the event says about it."""
    at = event.at
    line = state.lineage(event.fields.runtime, event.session_id)
    session, root = line[0], line[-1]
    if event.directory and event.directory != session.directory:
        session.directory = event.directory
        state.save_session(session, at)
    context = event.fields.context_id
    if context and context != root.context and (session is root or not root.context):
        root.context = context
        state.save_session(root, at)
    if session is not root:
        # A link must be remembered for as long as anything below it is in use.
        for member in line:
            state.save_session(member, at)
        if session.task:
            state.save_task(state.task(session.task), at)
    if root.task:
        state.save_task(state.task(root.task), at)
    return line


def _task_for(state: State, event: Event, root: Session, policy: Policy) -> Task:
    """The root's open task. A new one is opened if there is none or the event names another."""
    if root.task:
        task = state.task(root.task)
        if event.fields.task_id in (None, task.id, task.producer_id):
            return task
        tasks.end_task(state, task, event.at, "completed", "turn_ended")
    return tasks.open_task(state, event, root, policy.stream)


def _start(state: State, event: Event, root: Session, policy: Policy) -> Task:
    task = _task_for(state, event, root, policy)
    if root.fenced:
        root.fenced = False
        state.save_session(root, event.at)
    if not task.sequence:
        tasks.publish(state, task, event.at, WORKING)
    return task


def _set_phase(state: State, line: list[Session], phase: str, at: int) -> None:
    session, root = line[0], line[-1]
    if session.phase != phase:
        session.phase = phase
        state.save_session(session, at)
    if session is not root and (session.id in root.busy) != (phase == "busy"):
        others = tuple(subagent for subagent in root.busy if subagent != session.id)
        root.busy = (*others, session.id) if phase == "busy" else others


def _settle(state: State, root: Session, at: int) -> None:
    """End the tree's tasks that are over, and let those that still wait say so."""
    for task in state.open_tasks(root):
        if task.pending:
            if task.state != INPUT_REQUIRED:
                tasks.publish(state, task, at, INPUT_REQUIRED)
        elif _is_over(state, root, task):
            tasks.end_task(state, task, at, "failed" if task.error else "completed", "turn_ended")


def _is_over(state: State, root: Session, task: Task) -> bool:
    if state.lineage(task.runtime, task.root)[0].phase != "idle":
        return False
    active = (*root.busy, *(other.root for other in state.open_tasks(root) if other.pending))
    return not any(state.descends(task.runtime, session, task.root) for session in active)


RULES: dict[type[events.Properties], Callable[[State, Event, Any, Policy], str | None]] = {
    events.PermissionAsked: _asked,
    events.QuestionAsked: _asked,
    events.PermissionReplied: _resolved,
    events.QuestionReplied: _resolved,
    events.QuestionRejected: _resolved,
    events.RequestExpired: _resolved,
    events.SessionStatus: _status,
    events.SessionIdle: _idle,
    events.SessionError: _error,
    events.SessionUpdated: _updated,
    events.SessionDeleted: _deleted,
    events.TaskStarted: _task_started,
    events.TaskEnded: _task_ended,
    events.MessageUpdated: artifacts.message_updated,
    events.PartUpdated: artifacts.part_updated,
    events.PartDelta: artifacts.part_delta,
}
