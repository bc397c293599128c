"""What a row of `rules.RULES` can ask to have loaded.

The rules do no I/O, so a worker loads a whole batch's records before it runs any rule. Each
function here puts one record's key on the event. What that record refers to is loaded with it:
a session brings its parents and their open tasks, and a pending request brings its task.
"""

from interrupt_bridge.lifecycle import properties, records
from interrupt_bridge.lifecycle.event import Event, Unusable


class NoSession(Unusable):
    """The event is about a session, and does not say which."""


def session(event: Event, body: properties.SessionEvent) -> None:
    origin = event.origin
    session_id = body.session_id or event.session_id or origin.context_id or origin.task_id
    if not session_id:
        raise NoSession("properties.sessionID: missing, and the entry has no context_id or task_id")
    event.session_id = session_id
    event.session_key = records.session_key(origin.runtime, session_id)


def described_session(
    event: Event, body: properties.SessionUpdated | properties.SessionDeleted
) -> None:
    """As `session`, for an event whose `info` may give the session's id and directory."""
    if info := body.info:
        event.session_id = info.id or ""
        event.directory = event.origin.directory or info.directory or event.directory
    session(event, body)


def new_parent(event: Event, body: properties.SessionUpdated) -> None:
    if body.info and body.info.parent_id:
        event.parent_key = records.session_key(event.origin.runtime, body.info.parent_id)


def request(event: Event, body: properties.Asked | properties.Resolution) -> None:
    event.request_key = records.request_key(event.origin.runtime, body.request_id)


def wanted_task(event: Event, _: object) -> None:
    """The task with the entry's `task_id`. A rule that opens a task must know if that is taken."""
    if event.origin.task_id:
        event.task_key = records.task_key(event.origin.task_id)


def updated_part(event: Event, body: properties.PartUpdated) -> None:
    event.part_key = records.part_key(event.origin.runtime, body.part.id)


def extended_part(event: Event, body: properties.PartDelta) -> None:
    event.part_key = records.part_key(event.origin.runtime, body.part_id)
