"""Which of the rules' structs goes with which of the contract's models."""

from typing import Any

from interrupt_bridge.lifecycle import properties
from interrupt_contracts import events

STRUCTS: dict[type[events.Properties], type[properties.Properties]] = {
    events.PermissionAsked: properties.PermissionAsked,
    events.QuestionAsked: properties.QuestionAsked,
    events.Question: properties.Question,
    events.FileChange: properties.FileChange,
    events.Option: properties.Option,
    events.PermissionReplied: properties.PermissionReplied,
    events.QuestionReplied: properties.QuestionReplied,
    events.QuestionRejected: properties.QuestionRejected,
    events.RequestExpired: properties.RequestExpired,
    events.SessionStatus: properties.SessionStatus,
    events.Status: properties.Status,
    events.SessionIdle: properties.SessionIdle,
    events.SessionError: properties.SessionError,
    events.Error: properties.Error,
    events.ErrorData: properties.ErrorData,
    events.SessionUpdated: properties.SessionUpdated,
    events.SessionDeleted: properties.SessionDeleted,
    events.SessionInfo: properties.SessionInfo,
    events.SessionMessage: properties.SessionMessage,
    events.TaskStarted: properties.TaskStarted,
    events.TaskEnded: properties.TaskEnded,
    events.MessageUpdated: properties.MessageUpdated,
    events.MessageInfo: properties.MessageInfo,
    events.PartUpdated: properties.PartUpdated,
    events.Part: properties.Part,
    events.ToolState: properties.ToolState,
    events.PartDelta: properties.PartDelta,
}


def to_struct(model: events.Properties) -> properties.Properties:
    """The struct with the values of this validated model."""
    return STRUCTS[type(model)](**{name: _convert(value) for name, value in vars(model).items()})


def _convert(value: Any) -> Any:
    if type(value) is list:
        return list(map(_convert, value))
    return to_struct(value) if type(value) in STRUCTS else value
