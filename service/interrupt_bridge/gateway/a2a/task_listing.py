"""The filter and the page token of ListTasks."""

from collections.abc import Callable

from a2a import types
from a2a.utils import errors as a2a
from a2a.utils import task as paging

from interrupt_bridge.client.tasks import ListPosition
from interrupt_bridge.lifecycle import wire
from interrupt_bridge.lifecycle.records import Task


def filter_of(params: types.ListTasksRequest) -> Callable[[Task], bool] | None:
    state = types.TaskState.Name(params.status) if params.status else None
    since = params.status_timestamp_after.ToMilliseconds()
    if not (params.context_id or state or since):
        return None
    return lambda task: (
        params.context_id in ("", task.context)
        and state in (None, wire.STATES[task.state])
        and task.state_at >= since
    )


def place_in(token: str) -> ListPosition:
    at, _, task_id = paging.decode_page_token(token).partition(" ")
    if not (at.isascii() and at.isdigit() and len(at) < 20 and task_id):
        raise a2a.InvalidParamsError("pageToken is not one of this agent's")
    return int(at), task_id
