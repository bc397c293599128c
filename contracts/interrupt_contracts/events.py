"""Events: what a runtime appends to a stream, as `{"id"?, "type", "properties"}`.

The models describe `properties`. `PROPERTIES` says which model goes with which `type`.
"""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, SkipValidation

MAX_ID_LENGTH = 512
MAX_DIRECTORY = 4096
RUNTIME_NAME = r"^[^\x00-\x1f\x7f]{1,512}$"
DURABLE_ASK = "bridge-ask"
"""The provider of a prompt from `/api/v1/asks`, which takes an answer with no connector."""
ASK_PERMISSION = "ask"
"""Such a prompt's `permission`. Its text is its one pattern."""
OWN_AGENT = "agent"
"""The provider of a prompt from the class `Agent`."""

Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
Reply = Literal["once", "always", "reject"]
InterruptType = Literal["permission", "question"]
TerminalState = Literal["completed", "failed", "canceled"]


def _spellings(stem: str, *first: str) -> AliasChoices:
    return AliasChoices(*first, f"{stem}ID", f"{stem}Id", f"{stem}_id")


class Properties(BaseModel):
    # Few programs read events, so each model is built on first use, unless updates hold it too.
    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)


class SessionEvent(Properties):
    session_id: Id | None = Field(
        None,
        validation_alias=_spellings("session"),
        description="If absent, the entry's `context_id`, else its `task_id`.",
    )


class FileChange(Properties, defer_build=False):
    """What a call will do to one file."""

    path: str
    change: Literal["add", "edit", "delete", "move"]
    to: str | None = Field(None, description="Where it is moved to.")
    note: str | None = Field(
        None, description="In words: what is lost, and where the path leads if it holds a link."
    )


class Asked(SessionEvent):
    request_id: Id = Field(validation_alias=_spellings("request", "id"))
    # A prompt is never refused for these. One that has the wrong shape is shown in `input`.
    input: Any = Field(None, description="The tool's arguments.")
    metadata: Any = Field(None, description="Shown in `input`.")
    directory: SkipValidation[str | None] = Field(
        None, description="The call's own working directory. If absent, the session's."
    )
    expires_in: SkipValidation[float | None] = Field(
        None,
        validation_alias=AliasChoices("expiresIn", "expires_in"),
        description="Seconds until its deadline, capped by `--interrupt-ttl`.",
    )
    input_unknown: SkipValidation[bool | None] = Field(
        None,
        validation_alias=AliasChoices("inputUnknown", "input_unknown"),
        description="True if the call has arguments that the connector could not find.",
    )
    files: SkipValidation[list[FileChange] | None] = None
    replies: SkipValidation[list[Reply] | None] = Field(
        None, description="The replies that a permission takes, if not all three."
    )
    answer_in: SkipValidation[Literal["terminal"] | None] = Field(
        None,
        validation_alias=AliasChoices("answerIn", "answer_in"),
        description="`terminal` if only the agent's own screen can answer it. It takes no reply.",
    )
    reason_given: SkipValidation[str | None] = Field(
        None,
        validation_alias=AliasChoices("reasonGiven", "reason_given"),
        description="What the agent wrote just before it asked. If absent, a root session's ask"
        " gets the text part that preceded it.",
    )


class PermissionAsked(Asked):
    """The agent waits for leave to use a tool."""

    permission: str | None = Field(None, validation_alias=AliasChoices("permission", "action"))
    patterns: list[str] | None = Field(None, validation_alias=AliasChoices("patterns", "resources"))
    always: list[str] | None = Field(None, validation_alias=AliasChoices("always", "save"))
    metadata: dict[str, Any] | None = Field(
        None, description="`command` and `diff` are shown as such, and the rest in `input`."
    )
    always_means: SkipValidation[str | None] = Field(
        None,
        validation_alias=AliasChoices("alwaysMeans", "always_means"),
        description="What the reply `always` does, in the agent's words, if patterns cannot say.",
    )
    reject_means: SkipValidation[str | None] = Field(
        None,
        validation_alias=AliasChoices("rejectMeans", "reject_means"),
        description="What the reply `reject` does, if it does more than refuse this call.",
    )


class Option(Properties, defer_build=False):
    label: str
    description: str = ""


def _label_alone(value: object) -> object:
    return {"label": value} if isinstance(value, str) else value


class Question(Properties, defer_build=False):
    question: str
    header: str = ""
    options: list[Annotated[Option, BeforeValidator(_label_alone)]] = []
    multiple: bool = False
    custom: SkipValidation[bool | None] = Field(
        None, description="False if only the listed options will do."
    )


class QuestionAsked(Asked):
    """The agent waits for answers."""

    questions: list[Question] | None = None


class Resolution(Properties):
    request_id: Id = Field(validation_alias=_spellings("request"))
    session_id: Id | None = Field(None, validation_alias=_spellings("session"))
    answered_by: Id | None = Field(None, validation_alias=AliasChoices("answeredBy", "answered_by"))


class PermissionReplied(Resolution):
    """A permission was granted or denied."""

    reply: Reply | None = None


class QuestionReplied(Resolution):
    """A question was answered."""

    answers: SkipValidation[list[list[str]] | None] = Field(
        None, description="What the agent got. It is kept in the history alone."
    )


class QuestionRejected(Resolution):
    """A question was dismissed."""


class RequestExpired(Resolution):
    """An interrupt can no longer be answered."""

    reason: Id | None = None


class Status(Properties):
    type: str = Field(description="`busy`, `retry` or `idle`. Other values are skipped.")
    message: str | None = None


class SessionStatus(SessionEvent):
    """A session began, retries or finished its work."""

    status: Status


class SessionIdle(SessionEvent):
    """A session finished its work."""


class ErrorData(Properties):
    message: str | None = None


class Error(Properties):
    name: str | None = Field(None, description="`MessageAbortedError` means an abort.")
    message: str | None = None
    data: ErrorData | None = None


class SessionError(SessionEvent):
    """A turn failed or was aborted."""

    error: Error | str | None = None


class SessionInfo(Properties):
    id: Id | None = None
    parent_id: Id | None = Field(None, validation_alias=_spellings("parent"))
    title: str | None = None
    directory: str | None = Field(None, max_length=MAX_DIRECTORY)


class SessionUpdated(SessionEvent):
    """A session was created or changed. `info.parentID` makes it a subagent."""

    info: SessionInfo | None = None


class SessionDeleted(SessionEvent):
    """A session is gone."""

    info: SessionInfo | None = None


class TaskStarted(SessionEvent):
    """A root session is about to be prompted."""


class TaskEnded(SessionEvent):
    """The named task is over, although the runtime did not say so."""

    task_id: Id = Field(validation_alias=_spellings("task"))
    state: TerminalState
    reason: Id | None = None
    message: str | None = Field(None, description="Shown as the status message of a failed task.")


class SessionMessage(SessionEvent):
    """A person's message in a root session's open task. It is stored, and never published."""

    id: Id = Field(description="For a message that the bridge sent, the command's `message_id`.")
    text: str | None = Field(None, description="Needed unless the bridge sent it.")
    delivery: Literal["delivered", "sent", "failed"] = Field(
        "delivered", description="`delivered` only once the agent has shown that it has it."
    )
    problem: str | None = Field(None, description="Why it failed.")


class MessageInfo(Properties):
    id: Id
    role: str
    summary: Any = Field(None, description="True if it is a compaction's internal summary.")


class MessageUpdated(SessionEvent):
    """A message began or changed. The parts of a `user` message are not published."""

    info: MessageInfo


class ToolState(Properties):
    status: str
    input: Any = None
    output: Any = None
    error: Any = None
    title: str | None = None


class Part(Properties):
    id: Id
    type: str = Field(
        description="`text`, `reasoning`, `tool` or `step-finish`. Other values are skipped."
    )
    message_id: Id | None = Field(None, validation_alias=_spellings("message"))
    text: str | None = None
    time: dict[str, Any] | None = Field(None, description="Has `end` once the text is complete.")
    tool: str | None = None
    call_id: str | None = Field(None, validation_alias=_spellings("call"))
    state: ToolState | None = None
    tokens: Any = Field(
        None,
        description="Of a `step-finish`: `input`, `output`, `reasoning`, `total`, and `cache` with"
        " `read` and `write`.",
    )
    cost: Any = Field(None, description="Of a `step-finish`, in US dollars.")


class PartUpdated(SessionEvent):
    """One part of a message, whole."""

    part: Part


class PartDelta(SessionEvent):
    """More text for a part that `message.part.updated` announced."""

    part_id: Id = Field(validation_alias=_spellings("part"))
    field: str = "text"
    delta: str


PROPERTIES: dict[str, type[Properties]] = {
    "permission.asked": PermissionAsked,
    "permission.replied": PermissionReplied,
    "permission.v2.asked": PermissionAsked,
    "permission.v2.replied": PermissionReplied,
    "question.asked": QuestionAsked,
    "question.replied": QuestionReplied,
    "question.rejected": QuestionRejected,
    "question.v2.asked": QuestionAsked,
    "question.v2.replied": QuestionReplied,
    "question.v2.rejected": QuestionRejected,
    "request.expired": RequestExpired,
    "session.created": SessionUpdated,
    "session.updated": SessionUpdated,
    "session.deleted": SessionDeleted,
    "session.status": SessionStatus,
    "session.idle": SessionIdle,
    "session.error": SessionError,
    "session.message": SessionMessage,
    "task.started": TaskStarted,
    "task.ended": TaskEnded,
    "message.updated": MessageUpdated,
    "message.part.updated": PartUpdated,
    "message.part.delta": PartDelta,
}


class EntryFields(Properties):
    """The optional fields of a stream entry, beside `event`."""

    runtime: Annotated[Id, Field(pattern=RUNTIME_NAME)] = Field(
        "default", description="Session, request and event ids are unique within a runtime."
    )
    task_id: Id | None = None
    context_id: Id | None = Field(None, description="Stays with the session.")
    directory: str | None = Field(
        None, max_length=MAX_DIRECTORY, description="Copied into commands."
    )
    provider: Id = Field("opencode", description="Published as `shared.session.provider`.")
    linked: bool = Field(
        False,
        description="A gateway sets it for a machine's events, which are trusted only about their"
        " own runtime. They name nobody who answered, and choose no task's or context's id.",
    )
    traceparent: str | None = Field(
        None, description="W3C Trace Context. One that is not valid is ignored."
    )
