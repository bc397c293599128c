"""Updates: what the bridge publishes, in A2A 1.0's JSON form.

Consumers ignore fields, `reason` values and kinds of log entry that they do not know.
"""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

from interrupt_contracts.events import FileChange, InterruptType, Question, Reply

TaskState = Literal[
    "TASK_STATE_SUBMITTED",
    "TASK_STATE_WORKING",
    "TASK_STATE_INPUT_REQUIRED",
    "TASK_STATE_COMPLETED",
    "TASK_STATE_FAILED",
    "TASK_STATE_CANCELED",
]
TERMINAL_STATES = ("TASK_STATE_COMPLETED", "TASK_STATE_FAILED", "TASK_STATE_CANCELED")


def _in_milliseconds(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


Timestamp = Annotated[datetime, PlainSerializer(_in_milliseconds, when_used="json")]


class Model(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True, frozen=True)

    def to_wire(self) -> dict[str, Any]:
        """This object as it appears in a published update."""
        return self.model_dump(mode="json", exclude_none=True)


class Details(Model):
    """What a person needs in order to decide."""

    display_message: str = Field(description="The prompt as plain text, to 16 KiB.")
    permission: str | None = None
    patterns: list[str] | None = None
    always: list[str] | None = Field(None, description="What the reply `always` would allow.")
    command: str | None = None
    diff: str | None = None
    diff_truncated: bool | None = Field(None, description="True if `diff` was cut to 64 KiB.")
    questions: list[Question] | None = None
    input: Any = Field(None, description="The tool's arguments, and what no other field shows.")
    files: list[FileChange] | None = None
    directory: str | None = Field(None, description="Where it will act.")
    session_title: str | None = Field(None, description="The root session's title.")
    replies: list[Reply] | None = Field(None, description="Those it takes, if not all three.")
    answer_in: str | None = Field(
        None, description="`terminal` if only the agent's own screen can answer it."
    )
    always_means: str | None = Field(None, description="The agent's words for what `always` does.")
    reject_means: str | None = Field(None, description="What else the reply `reject` does.")
    reason_given: str | None = Field(
        None, description="The end of what the agent wrote just before. No part of the request."
    )
    input_unknown: bool | None = Field(None, description="True if its arguments were not found.")
    input_truncated: bool | None = Field(None, description="True if `input` was cut to 256 KiB.")
    input_bytes: int | None = Field(None, description="If cut: the size of the whole, as JSON.")
    input_sha256: str | None = Field(None, description="If cut: the digest of the whole, as JSON.")
    diff_bytes: int | None = Field(None, description="If cut: the size of the whole diff.")
    diff_sha256: str | None = Field(None, description="If cut: the digest of the whole diff.")


class Subagent(Model):
    session_id: str
    title: str | None = None


class Interrupt(Model):
    """A prompt that waits for a person (`asked`), or that no longer does (`resolved`)."""

    request_id: str
    requestId: str = Field(description="The same id, as a2a-client-hub spells it.")
    type: InterruptType
    phase: Literal["asked", "resolved"]
    subagent: Subagent | None = None
    expires_at: int | None = Field(None, description="When asked: the deadline, in Unix seconds.")
    details: Details | None = None
    resolution: Literal["replied", "rejected", "expired"] | None = None
    reply: Reply | None = Field(None, description="A denial is `replied` with `reject` here.")
    reason: str | None = Field(None, description="Why it expired.")
    answered_by: str | None = None


class Session(Model):
    id: str = Field(description="The root session.")
    provider: str


class StreamHints(Model):
    event_id: str = Field(description="Opaque, unique, and the same on any re-delivery.")
    sequence: int | None = Field(None, description="Counts a task's status updates from 1.")
    message_id: str | None = None
    block_id: str | None = None
    block_type: str | None = Field(None, description="`text`, `reasoning` or `tool_call`.")
    op: str | None = Field(None, description="`append`, `replace` or `finalize`.")


class CacheTokens(Model):
    read_tokens: int | None = None
    write_tokens: int | None = None


class Usage(Model):
    """What a task has used, its subagents included. What the agent did not report is left out."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    total_tokens: int | None = None
    cache_tokens: CacheTokens | None = None
    cost: float | None = Field(None, description="In US dollars, as the agent reckons it.")


class Shared(Model):
    session: Session
    stream: StreamHints
    interrupt: Interrupt | None = None
    usage: Usage | None = Field(None, description="On a task's last update.")


class Bridge(Model):
    stream: str
    runtime: str
    offset: str = Field(description="The update's id in the log, `<ms>-<n>`; n has no holes.")
    producer_task_id: str | None = Field(None, description="If the producer's id was taken.")
    traceparent: str | None = Field(
        None, description="That of its event's entry. A resolved update has that of its ask."
    )
    thin: bool | None = Field(
        None, description="True if a webhook or push receiver gets it without the agent's text."
    )


class Metadata(Model):
    shared: Shared
    bridge: Bridge


class Part(Model):
    text: str | None = None
    data: dict[str, Any] | None = None


class MessageIds(Model):
    message_id: str = Field(alias="messageId")
    task_id: str | None = Field(None, alias="taskId")
    context_id: str | None = Field(None, alias="contextId")


class Message(MessageIds):
    role: Literal["ROLE_AGENT"]
    parts: list[Part]


class Status(Model):
    state: TaskState
    timestamp: Timestamp = Field(description="When the event behind it entered the stream.")
    message: Message | None = Field(
        None, description="Why the task failed or retries, or that a prompt passed its deadline."
    )


class Update(Model):
    task_id: str = Field(alias="taskId")
    context_id: str = Field(alias="contextId")
    metadata: Metadata

    @property
    def stream(self) -> str:
        return self.metadata.bridge.stream

    @property
    def offset(self) -> str:
        return self.metadata.bridge.offset

    @property
    def interrupt(self) -> Interrupt | None:
        return self.metadata.shared.interrupt


class StatusUpdate(Update):
    """A task changed state, or one of its interrupts was asked or resolved."""

    status: Status

    @property
    def final(self) -> bool:
        return self.status.state in TERMINAL_STATES


class Artifact(Model):
    artifact_id: str = Field(alias="artifactId")
    name: str = Field(description="`text`, `reasoning` or `tool_call`.")
    parts: list[Part]


class ArtifactUpdate(Update):
    """A piece of the agent's output. It appears in the log only."""

    artifact: Artifact
    append: bool = Field(description="False replaces the artifact that has this id.")
    last_chunk: bool = Field(alias="lastChunk")


class LogEntry(Model):
    """A message on the channel, or the `update` field of the log. At most one member is set."""

    status_update: StatusUpdate | None = Field(None, alias="statusUpdate")
    artifact_update: ArtifactUpdate | None = Field(None, alias="artifactUpdate")


# A2A 0.3 is seldom used, so its models are built only on first use.
class PartV03(Model, defer_build=True):
    kind: Literal["text"]
    text: str


class MessageV03(MessageIds, defer_build=True):
    kind: Literal["message"]
    role: Literal["agent"]
    parts: list[PartV03]


class StatusV03(Model, defer_build=True):
    state: Literal["working", "input-required", "completed", "failed", "canceled"]
    timestamp: Timestamp
    message: MessageV03 | None = None


class StatusUpdateV03(Update, defer_build=True):
    """A message on the channel under `--a2a-version 0.3`."""

    kind: Literal["status-update"]
    status: StatusV03
    final: bool
