"""The rules for what a session or a task does: work, rest, fail, end, or gain a parent."""

from interrupt_bridge.lifecycle import details, tasks, trees
from interrupt_bridge.lifecycle.event import Event, Policy, Suppressed, Unusable
from interrupt_bridge.lifecycle.state import State
from interrupt_contracts import events

ABORT = "MessageAbortedError"
ABANDONED = "abandoned"
MAX_ERROR = 2000
MAX_TITLE = 200


def session_status(
    state: State, event: Event, body: events.SessionStatus, policy: Policy
) -> Suppressed:
    status = body.status
    if status.type == "idle":
        return session_idle(state, event, body, policy)
    if status.type not in ("busy", "retry"):
        return "unknown_status"
    line = trees.enter(state, event)
    if len(line) == 1:
        trees.start(state, event, line[0], policy)
    if line[0].task:
        task = state.tasks[line[0].task]
        task.saw_busy, task.starting = True, False
        task.error = None
        if status.type == "retry":
            task.error = details.shorten(status.message or "The provider failed", MAX_ERROR)
    trees.set_phase(state, line, "busy", event.at)
    return None


def task_started(state: State, event: Event, _: object, policy: Policy) -> Suppressed:
    line = trees.enter(state, event)
    if len(line) > 1:
        return "not_a_root"
    before = line[0].task
    task = trees.start(state, event, line[0], policy)
    if task.id != before:
        task.starting = True
        trees.set_phase(state, line, "", event.at)
    return None


def session_idle(state: State, event: Event, _: object, policy: Policy) -> Suppressed:
    line = trees.enter(state, event)
    session, root = line[0], line[-1]
    if session.task and state.tasks[session.task].starting:
        return "earlier_turn"
    for task in state.open_tasks(root):
        tasks.expire(state, task, event.at, "turn_ended", of=session.id.__eq__)
    trees.set_phase(state, line, "idle", event.at)
    trees.settle(state, root, event.at)
    return None


def session_error(
    state: State, event: Event, body: events.SessionError, policy: Policy
) -> Suppressed:
    error = body.error
    if isinstance(error, events.Error):
        if error.name == ABORT:
            return _cancel(state, event, deleted=False)
        error = (error.data and error.data.message) or error.message or error.name
    session = trees.enter(state, event)[0]
    if not session.task:
        return "no_open_task"
    task = state.tasks[session.task]
    task.error = details.shorten(error or "The runtime reported an error", MAX_ERROR)
    task.starting = False
    return None


def session_deleted(state: State, event: Event, _: object, policy: Policy) -> Suppressed:
    return _cancel(state, event, deleted=True)


def _cancel(state: State, event: Event, *, deleted: bool) -> Suppressed:
    line = trees.enter(state, event)
    session, root = line[0], line[-1]

    def below(session_id: str) -> bool:
        return state.descends(root.runtime, session_id, session.id)

    if session is root and (deleted or (root.task and state.tasks[root.task].saw_busy)):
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
    trees.settle(state, root, event.at)
    return None


def task_ended(state: State, event: Event, body: events.TaskEnded, policy: Policy) -> Suppressed:
    root = state.lineage(event.origin.runtime, event.session_id)[-1]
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
    trees.settle(state, root, event.at)
    return None


def session_updated(
    state: State, event: Event, body: events.SessionUpdated, _: Policy
) -> Suppressed:
    runtime, info = event.origin.runtime, body.info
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
    root = trees.enter(state, event)[-1]
    if above:
        trees.settle(state, root, event.at)
    return None
