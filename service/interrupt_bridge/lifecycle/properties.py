"""An event's `properties`, as the rules read them.

Each struct has the name and the fields of a model in `interrupt_contracts.events`, which documents
them. `events` fills a struct straight from JSON where it can, and otherwise from the model.
So a struct may refuse JSON that its model accepts, but must never accept what the model refuses.

To add a field, add it to the model and to the struct, with the same default. If it is optional
and has several spellings, add an `_other_spelling` for all but the first.
tests/events/test_fast_path.py fails until the two agree.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from interrupt_contracts.events import MAX_DIRECTORY, MAX_ID_LENGTH, Reply, TerminalState

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
Directory = Annotated[str, Meta(max_length=MAX_DIRECTORY)]


def _other_spelling(name: str) -> Any:
    """A field that refuses any value, so that JSON with this name is left to the model.

    Without it, msgspec would skip the name as unknown, and its value would be lost.
    """
    return field(default=None, name=name)


class Properties(Struct, gc=False):
    pass


class SessionEvent(Properties, kw_only=True):
    session_id: Id | None = field(default=None, name="sessionID")
    _session_camel: None = _other_spelling("sessionId")
    _session_snake: None = _other_spelling("session_id")


class FileChange(Properties, kw_only=True, forbid_unknown_fields=True):
    path: str
    change: Literal["add", "edit", "delete", "move"]
    to: str | None = None
    note: str | None = None


class Asked(SessionEvent, kw_only=True):
    request_id: Id = field(name="id")
    # Any shape is accepted here, and `details` checks it.
    input: Any = None
    metadata: Any = None
    directory: Any = None
    expires_in: Any = field(default=None, name="expiresIn")
    input_unknown: Any = field(default=None, name="inputUnknown")
    files: Any = None
    replies: Any = None
    answer_in: Any = field(default=None, name="answerIn")
    reason_given: Any = field(default=None, name="reasonGiven")
    _reason_given_snake: None = _other_spelling("reason_given")
    _answer_in_snake: None = _other_spelling("answer_in")
    _expires_in_snake: None = _other_spelling("expires_in")
    _input_unknown_snake: None = _other_spelling("input_unknown")


class PermissionAsked(Asked, kw_only=True):
    permission: str | None = None
    patterns: list[str] | None = None
    always: list[str] | None = None
    metadata: dict[str, Any] | None = None
    always_means: Any = field(default=None, name="alwaysMeans")
    _always_means_snake: None = _other_spelling("always_means")
    reject_means: Any = field(default=None, name="rejectMeans")
    _reject_means_snake: None = _other_spelling("reject_means")
    _action: None = _other_spelling("action")
    _resources: None = _other_spelling("resources")
    _save: None = _other_spelling("save")


class Option(Properties, kw_only=True):
    label: str
    description: str = ""


class Question(Properties, kw_only=True):
    """Published whole, in `details.questions`."""

    question: str
    header: str = ""
    options: list[Option] = []
    multiple: bool = False
    custom: Any = None


class QuestionAsked(Asked, kw_only=True):
    questions: list[Question] | None = None


class Resolution(Properties, kw_only=True):
    request_id: Id = field(name="requestID")
    session_id: Id | None = field(default=None, name="sessionID")
    answered_by: Id | None = field(default=None, name="answeredBy")
    _session_camel: None = _other_spelling("sessionId")
    _session_snake: None = _other_spelling("session_id")
    _answered_by_snake: None = _other_spelling("answered_by")


class PermissionReplied(Resolution, kw_only=True):
    reply: Reply | None = None


class QuestionReplied(Resolution, kw_only=True):
    answers: Any = None


class QuestionRejected(Resolution):
    pass


class RequestExpired(Resolution, kw_only=True):
    reason: Id | None = None


class Status(Properties, kw_only=True):
    type: str
    message: str | None = None


class SessionStatus(SessionEvent, kw_only=True):
    status: Status


class SessionIdle(SessionEvent):
    pass


class ErrorData(Properties, kw_only=True):
    message: str | None = None


class Error(Properties, kw_only=True):
    name: str | None = None
    message: str | None = None
    data: ErrorData | None = None


class SessionError(SessionEvent, kw_only=True):
    error: Error | str | None = None


class SessionInfo(Properties, kw_only=True):
    id: Id | None = None
    parent_id: Id | None = field(default=None, name="parentID")
    title: str | None = None
    directory: Directory | None = None
    _parent_camel: None = _other_spelling("parentId")
    _parent_snake: None = _other_spelling("parent_id")


class SessionUpdated(SessionEvent, kw_only=True):
    info: SessionInfo | None = None


class SessionDeleted(SessionEvent, kw_only=True):
    info: SessionInfo | None = None


class TaskStarted(SessionEvent):
    pass


class TaskEnded(SessionEvent, kw_only=True):
    task_id: Id = field(name="taskID")
    state: TerminalState
    reason: Id | None = None
    message: str | None = None


class SessionMessage(SessionEvent, kw_only=True):
    id: Id
    text: str | None = None
    delivery: Literal["delivered", "sent", "failed"] = "delivered"
    problem: str | None = None


class MessageInfo(Properties, kw_only=True):
    id: Id
    role: str
    summary: Any = None


class MessageUpdated(SessionEvent, kw_only=True):
    info: MessageInfo


class ToolState(Properties, kw_only=True):
    status: str
    input: Any = None
    output: Any = None
    error: Any = None
    title: str | None = None


class Part(Properties, kw_only=True):
    id: Id
    type: str
    message_id: Id | None = field(default=None, name="messageID")
    text: str | None = None
    time: dict[str, Any] | None = None
    tool: str | None = None
    call_id: str | None = field(default=None, name="callID")
    state: ToolState | None = None
    tokens: Any = None
    cost: Any = None
    _message_camel: None = _other_spelling("messageId")
    _message_snake: None = _other_spelling("message_id")
    _call_camel: None = _other_spelling("callId")
    _call_snake: None = _other_spelling("call_id")


class PartUpdated(SessionEvent, kw_only=True):
    part: Part


class PartDelta(SessionEvent, kw_only=True):
    part_id: Id = field(name="partID")
    field: str = "text"
    delta: str
