"""Which rule takes which event, and which records it needs. `states.py` explains the whole.

Every rule keeps to these:
- Every asked update is followed by exactly one resolved update, in the same task and before
  that task ends.
- After each event, a task's last published state is its true state.
- If it raises `Unusable`, it has changed nothing.
- What it changes before it expires requests is safe to do twice. A long run of expiries is cut
  short by `tasks.Unfinished`, and the event is then applied again.
"""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from interrupt_bridge.lifecycle import artifacts, interrupts, properties, sessions
from interrupt_bridge.lifecycle.event import Event, RuleSettings, Unusable, Verdict
from interrupt_bridge.lifecycle.loaded_state import State
from interrupt_bridge.lifecycle.loads import (
    NoSession,
    described_session,
    extended_part,
    new_parent,
    request,
    session,
    updated_part,
    wanted_task,
)
from interrupt_bridge.lifecycle.states import Suppressed


class Rule(Struct, frozen=True):
    apply: Callable[[State, Event, Any, RuleSettings], Verdict]
    loads: list[Callable[[Event, Any], None]]
    """The records that it reads, as functions of `loads.py`."""
    skippable: bool = False
    """No prompt depends on the event, so without a session it is skipped, not a dead letter."""


RULES: dict[type[properties.Properties], Rule] = {
    properties.PermissionAsked: Rule(interrupts.asked, [session, request, wanted_task]),
    properties.QuestionAsked: Rule(interrupts.asked, [session, request, wanted_task]),
    properties.PermissionReplied: Rule(interrupts.permission_replied, [request]),
    properties.QuestionReplied: Rule(interrupts.question_replied, [request]),
    properties.QuestionRejected: Rule(interrupts.question_rejected, [request]),
    properties.RequestExpired: Rule(interrupts.request_expired, [request]),
    properties.SessionStatus: Rule(sessions.session_status, [session, wanted_task]),
    properties.SessionIdle: Rule(sessions.session_idle, [session]),
    properties.SessionError: Rule(sessions.session_error, [session], skippable=True),
    properties.SessionUpdated: Rule(sessions.session_updated, [described_session, new_parent]),
    properties.SessionDeleted: Rule(sessions.session_deleted, [described_session]),
    properties.SessionMessage: Rule(
        sessions.session_message, [session, wanted_task], skippable=True
    ),
    properties.TaskStarted: Rule(sessions.task_started, [session, wanted_task]),
    properties.TaskEnded: Rule(sessions.task_ended, [session]),
    properties.MessageUpdated: Rule(artifacts.message_updated, [session], skippable=True),
    properties.PartUpdated: Rule(artifacts.part_updated, [session, updated_part], skippable=True),
    properties.PartDelta: Rule(artifacts.part_delta, [session, extended_part], skippable=True),
}


def name_records(event: Event) -> bool:
    """Put on the event the keys of what its rule loads. Return False if it is to be skipped."""
    body = event.properties
    rule = RULES[type(body)]
    try:
        for name_record in rule.loads:
            name_record(event, body)
    except NoSession:
        if rule.skippable:
            return False
        raise
    return True


def apply(state: State, event: Event, settings: RuleSettings) -> Verdict:
    """Apply one event. `state` must hold its records, and know if it was seen."""
    seen, body = event.seen_key, event.properties
    if seen in state.seen:
        return Suppressed.DUPLICATE_EVENT
    earlier = len(state.updates) if event.traceparent else 0
    try:
        verdict = RULES[type(body)].apply(state, event, body, settings)
    except Unusable:
        if event.origin.linked:
            return Suppressed.CONFLICT
        raise
    if event.traceparent:
        for update in state.updates[earlier:]:
            # A resolved update stays in the trace of its ask.
            update.traceparent = update.traceparent or event.traceparent
    if event.origin.linked:
        for key in (event.session_key, event.parent_key):
            if key and (known := state.records[key]) and not known.linked:
                known.linked = True
                state.save_session(known, event.at)
    if seen:
        state.seen.add(seen)
        state.newly_seen.append(seen)
    return verdict
