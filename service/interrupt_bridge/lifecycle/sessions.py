"""The rules for what a session or a task does: work, rest, fail, end, or gain a parent."""

from zlib import crc32

from interrupt_bridge.display.visible_text import shorten
from interrupt_bridge.lifecycle import properties, session_trees, tasks
from interrupt_bridge.lifecycle.event import Event, RuleSettings, Unusable, Verdict
from interrupt_bridge.lifecycle.loaded_state import State
from interrupt_bridge.lifecycle.records import NEVER_LISTED, Mark, Task
from interrupt_bridge.lifecycle.states import Reason, SessionPhase, Suppressed, TaskStage, TaskState

ABORT = "MessageAbortedError"
MAX_ERROR = 2000
MAX_TITLE = 200
MAX_MESSAGE = 16_384
MAX_RETRY_REASONS = 16


def session_status(
    state: State, event: Event, body: properties.SessionStatus, settings: RuleSettings
) -> Verdict:
    status = body.status
    if status.type == "idle":
        return session_idle(state, event, body, settings)
    if status.type not in ("busy", "retry"):
        return Suppressed.UNKNOWN_STATUS
    lineage = session_trees.enter(state, event)
    if len(lineage) == 1:
        session_trees.start(state, event, lineage[0], settings)
    reason = None
    if status.type == "retry":
        reason = shorten(status.message or "The provider failed", MAX_ERROR)
    if lineage[0].task:
        task = state.tasks[lineage[0].task]
        task.mark_running()
        task.error = reason
    if reason and (task_id := lineage[0].task or lineage[-1].task):
        _tell_of_retry(state, state.tasks[task_id], event.at, reason)
    session_trees.set_phase(state, lineage, SessionPhase.BUSY, event.at)
    return None


def _tell_of_retry(state: State, task: Task, at: int, reason: str) -> None:
    """Once for each reason, since an agent may retry for hours."""
    if (checksum := crc32(reason.encode())) not in task.retry_reasons:
        task.retry_reasons = (*task.retry_reasons, checksum)[-MAX_RETRY_REASONS:]
        tasks.publish(state, task, at, task.state, message=f"Retrying: {reason}")


def task_started(state: State, event: Event, _: object, settings: RuleSettings) -> Verdict:
    lineage = session_trees.enter(state, event)
    if len(lineage) > 1:
        return Suppressed.NOT_A_ROOT
    before = lineage[0].task
    task = session_trees.start(state, event, lineage[0], settings)
    if task.id != before:
        task.mark_starting()
        session_trees.set_phase(state, lineage, SessionPhase.UNKNOWN, event.at)
    return None


def session_idle(state: State, event: Event, _: object, settings: RuleSettings) -> Verdict:
    lineage = session_trees.enter(state, event)
    session, root = lineage[0], lineage[-1]
    if session.task and state.tasks[session.task].stage == TaskStage.STARTING:
        return Suppressed.EARLIER_TURN
    for task in state.open_tasks(root):
        tasks.expire(state, task, event.at, Reason.TURN_ENDED, of={session.id})
    session_trees.set_phase(state, lineage, SessionPhase.IDLE, event.at)
    session_trees.settle(state, root, event.at)
    return None


def session_error(
    state: State, event: Event, body: properties.SessionError, settings: RuleSettings
) -> Verdict:
    error = body.error
    if isinstance(error, properties.Error):
        if error.name == ABORT:
            return _cancel(state, event, deleted=False)
        error = (error.data and error.data.message) or error.message or error.name
    session = session_trees.enter(state, event)[0]
    if not session.task:
        return Suppressed.NO_OPEN_TASK
    task = state.tasks[session.task]
    task.error = shorten(error or "The runtime reported an error", MAX_ERROR)
    task.mark_heard_from()
    return None


def session_deleted(state: State, event: Event, _: object, settings: RuleSettings) -> Verdict:
    verdict = _cancel(state, event, deleted=True)
    state.relist(state.lineage(event.origin.runtime, event.session_id)[0], NEVER_LISTED, event.at)
    return verdict


def session_message(
    state: State, event: Event, body: properties.SessionMessage, _: RuleSettings
) -> Verdict:
    session = state.lineage(event.origin.runtime, event.session_id)[0]
    if session.parent:
        return Suppressed.NOT_A_ROOT
    # What became of a message may be learned after the end of the task that it was sent to.
    task: Task | None = state.records[event.task_key] if event.task_key else None
    if not task or (task.runtime, task.root) != (session.runtime, session.id):
        task = state.tasks[session.task] if session.task else None
    if task is None:
        return Suppressed.NO_OPEN_TASK
    mark = Mark(
        event.at,
        place=(task.chunks, len(task.output)),
        kind="message",
        id=body.id,
        text=body.text and shorten(body.text, MAX_MESSAGE),
        delivery=body.delivery,
        problem=body.problem and shorten(body.problem, MAX_ERROR),
    )
    state.add_mark(task, mark)
    return None


def _cancel(state: State, event: Event, *, deleted: bool) -> Verdict:
    """Stop the session and all below it: end their tasks, and expire their requests."""
    lineage = session_trees.enter(state, event)
    session, root = lineage[0], lineage[-1]
    below = state.subtree(session)
    # An agent that never reports busy could not clear the mark, so its abort does not set it.
    running = root.task and state.tasks[root.task].stage == TaskStage.RUNNING
    if session is root and (deleted or running):
        root.canceled = True
    if session.phase == SessionPhase.BUSY:
        session.phase = SessionPhase.UNKNOWN
    state.save_session(session, event.at)
    for task in state.open_tasks(root):
        if task.root in below:
            tasks.end_task(state, task, event.at, TaskState.CANCELED, Reason.CANCELED)
        else:
            tasks.expire(state, task, event.at, Reason.CANCELED, of=below)
    root.busy -= below
    state.save_session(root, event.at)
    session_trees.settle(state, root, event.at)
    return None


def task_ended(
    state: State, event: Event, body: properties.TaskEnded, settings: RuleSettings
) -> Verdict:
    root = state.lineage(event.origin.runtime, event.session_id)[-1]
    task = next((t for t in state.open_tasks(root) if body.task_id in (t.id, t.producer_id)), None)
    if task is None:
        return Suppressed.NO_OPEN_TASK
    outcome: str | None = body.state
    if body.reason == Reason.ABANDONED:
        # The sweep saw a quiet task, but other events may have been ahead of this one.
        if task.pending or event.at - task.at < settings.dedup_window_ms:
            return Suppressed.TASK_ACTIVE
        # An agent that only asks never ends its tasks. That is no failure, so none is published.
        outcome = outcome if task.stage == TaskStage.RUNNING else None
    reason = body.reason or Reason.TURN_ENDED
    task.error = shorten(body.message or task.error or reason, MAX_ERROR)
    state.save_task(task, event.at)
    if task.stage == TaskStage.STARTING and root.id == body.task_id:
        # Its message reached no runtime, and its id only stands in for a session's.
        state.relist(root, NEVER_LISTED, event.at)
    tasks.end_task(state, task, event.at, outcome, reason)
    if task.root == root.id:
        root.busy.clear()
        if root.phase == SessionPhase.BUSY:
            root.phase = SessionPhase.UNKNOWN
    session_trees.settle(state, root, event.at)
    return None


def session_updated(
    state: State, event: Event, body: properties.SessionUpdated, _: RuleSettings
) -> Verdict:
    runtime, info = event.origin.runtime, body.info
    session = state.lineage(runtime, event.session_id)[0]
    above = []
    if info and info.parent_id and not session.parent:
        above = state.lineage(runtime, info.parent_id)
        if any(ancestor.id == session.id for ancestor in above):
            raise Unusable("properties.info.parentID: this link would close a cycle")
    if info and info.title:
        session.title = shorten(info.title, MAX_TITLE)
    if above:
        # It counted as a root until now, so the real root takes over what it kept track of.
        root = above[-1]
        session.parent = above[0].id
        state.index_child(session)
        state.relist(session, NEVER_LISTED, event.at)
        root.adopted += session.adopted + ((session.task,) if session.task else ())
        root.busy |= session.busy | ({session.id} if session.phase == SessionPhase.BUSY else set())
        session.adopted, session.busy = (), set()
        state.save_session(root, event.at)
    state.save_session(session, event.at)
    root = session_trees.enter(state, event)[-1]
    if above:
        session_trees.settle(state, root, event.at)
    return None
