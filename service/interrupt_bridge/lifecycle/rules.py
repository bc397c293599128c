"""Which rule takes which event. docs/contract.md has the rules as a table.

Invariants:
- Every asked update is followed by exactly one resolved update, in the same task and before
  that task ends.
- After each event, a task's last published state is its true state.
- A rule raises `Unusable` before it changes anything.
- What a rule changes before it expires interrupts may safely happen twice (see `Unfinished`).
"""

from collections.abc import Callable
from typing import Any

from interrupt_bridge.lifecycle import artifacts, interrupts, sessions
from interrupt_bridge.lifecycle.event import Event, Policy, Verdict
from interrupt_bridge.lifecycle.loaded_state import State
from interrupt_bridge.lifecycle.records import SEEN
from interrupt_bridge.lifecycle.states import Suppressed
from interrupt_contracts import events

RULES: dict[type[events.Properties], Callable[[State, Event, Any, Policy], Verdict]] = {
    events.PermissionAsked: interrupts.permission_asked,
    events.QuestionAsked: interrupts.question_asked,
    events.PermissionReplied: interrupts.permission_replied,
    events.QuestionReplied: interrupts.question_replied,
    events.QuestionRejected: interrupts.question_rejected,
    events.RequestExpired: interrupts.request_expired,
    events.SessionStatus: sessions.session_status,
    events.SessionIdle: sessions.session_idle,
    events.SessionError: sessions.session_error,
    events.SessionUpdated: sessions.session_updated,
    events.SessionDeleted: sessions.session_deleted,
    events.TaskStarted: sessions.task_started,
    events.TaskEnded: sessions.task_ended,
    events.MessageUpdated: artifacts.message_updated,
    events.PartUpdated: artifacts.part_updated,
    events.PartDelta: artifacts.part_delta,
}
_BY_TYPE = {name: RULES[model] for name, model in events.PROPERTIES.items()}


def apply(state: State, event: Event, policy: Policy) -> Verdict:
    """Apply one event."""
    seen = event.seen_key
    if seen and state.records[seen]:
        return Suppressed.DUPLICATE_EVENT
    suppressed = _BY_TYPE[event.type](state, event, event.properties, policy)
    if seen:
        state.records[seen] = state.changed[seen] = SEEN
    return suppressed
