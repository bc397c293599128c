"""Steps that the rules share. A tree is a root session and its subagents."""

from itertools import chain

from interrupt_bridge.lifecycle import tasks
from interrupt_bridge.lifecycle.event import Event, RuleSettings
from interrupt_bridge.lifecycle.loaded_state import State
from interrupt_bridge.lifecycle.records import Session, Task
from interrupt_bridge.lifecycle.states import Reason, SessionPhase, TaskState


def enter(state: State, event: Event) -> list[Session]:
    """Return the event's session, its parent and so on up to the root.

    Also store the event's directory and context, and mark the tree and its task as in use.
    """
    at = event.at
    known: Session | None = state.records[event.session_key]
    if known and not known.parent:
        lineage = [known]
    else:
        lineage = state.lineage(event.origin.runtime, event.session_id)
    session, root = lineage[0], lineage[-1]
    if event.directory and event.directory != session.directory:
        session.directory = event.directory
        state.save_session(session, at)
    context = event.origin.context_id
    if context and context != root.context and (session is root or not root.context):
        root.context = context
        state.save_session(root, at)
    if session is not root:
        # Saving keeps a record from being forgotten. A subagent needs each parent to find its root.
        for member in lineage:
            state.save_session(member, at)
        if session.task:
            state.save_task(state.tasks[session.task], at)
    if root.task:
        state.save_task(state.tasks[root.task], at)
    return lineage


def task_for(state: State, event: Event, root: Session, settings: RuleSettings) -> Task:
    """The root's open task. A new one is opened if there is none or the event names another."""
    if root.task:
        task = state.tasks[root.task]
        if event.origin.task_id in (None, task.id, task.producer_id):
            return task
        tasks.end_task(state, task, event.at, TaskState.COMPLETED, Reason.TURN_ENDED)
    return tasks.open_task(state, event, root, settings.stream)


def start(state: State, event: Event, root: Session, settings: RuleSettings) -> Task:
    """Begin the root's turn, or go on with it."""
    task = task_for(state, event, root, settings)
    if root.canceled:
        root.canceled = False
        state.save_session(root, event.at)
    if task.state == TaskState.UNPUBLISHED:
        tasks.publish(state, task, event.at, TaskState.WORKING)
    return task


def set_phase(state: State, lineage: list[Session], phase: str, at: int) -> None:
    """Set the phase of `lineage[0]`, and keep its root's set of busy subagents in step."""
    session, root = lineage[0], lineage[-1]
    if session.phase != phase:
        session.phase = phase
        state.save_session(session, at)
    if phase != SessionPhase.BUSY:
        root.busy.discard(session.id)
    elif session is not root:
        root.busy.add(session.id)


def settle(state: State, root: Session, at: int) -> None:
    """End the tree's tasks that are over, and return those that still wait to INPUT_REQUIRED."""
    for task in state.open_tasks(root):
        if task.pending:
            if task.state != TaskState.INPUT_REQUIRED:
                tasks.publish(state, task, at, TaskState.INPUT_REQUIRED)
        elif _is_over(state, root, task):
            outcome = TaskState.FAILED if task.error else TaskState.COMPLETED
            tasks.end_task(state, task, at, outcome, Reason.TURN_ENDED)


def _is_over(state: State, root: Session, task: Task) -> bool:
    own = root if task.root == root.id else state.lineage(task.runtime, task.root)[0]
    return own.phase == SessionPhase.IDLE and not _has_activity(state, root, task)


def _has_activity(state: State, root: Session, task: Task) -> bool:
    active = chain(root.busy, (other.root for other in state.open_tasks(root) if other.pending))
    return any(state.descends(task.runtime, session, task.root) for session in active)
