"""Commands: what a connector finds in `{stream}:commands:<runtime>`, in the field `command`.

A connector ignores fields that it does not know, and drops a command of another `version`.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, RootModel, field_validator

from interrupt_contracts.events import Id, InterruptType, Reply

MAX_MESSAGE_LENGTH = 16_384
MAX_ANSWERS_LENGTH = 65_536
"""Of all of an answer's labels together."""
MAX_LABELS = 1000


class Versioned(BaseModel):
    version: Literal[1] = 1


class Answer(Versioned):
    """Answer an interrupt. It is void 60 s after the time in its entry's id."""

    kind: Literal["answer"] = "answer"
    request_id: Id
    type: InterruptType
    session_id: Id
    directory: str | None = None
    reply: Reply | None = Field(None, description="For a question, only `reject`.")
    answers: list[Annotated[list[str], Field(max_length=MAX_LABELS)]] | None = Field(
        None,
        max_length=MAX_LABELS,
        description=f"The labels chosen, by question: at most {MAX_LABELS} labels and"
        f" {MAX_ANSWERS_LENGTH} characters in all.",
    )
    message: str | None = Field(
        None, max_length=MAX_MESSAGE_LENGTH, description="For the agent to read."
    )
    answered_by: Id | None = Field(None, description="To repeat as `answeredBy` in the event.")
    verified: bool | None = Field(None, description="True if a gateway authenticated that name.")
    traceparent: str | None = Field(None, description="The trace in which to record the delivery.")

    @field_validator("answers")
    @classmethod
    def _within_limits(cls, answers: list[list[str]] | None) -> list[list[str]] | None:
        labels = [label for chosen in answers or () for label in chosen]
        if len(labels) > MAX_LABELS or sum(map(len, labels)) > MAX_ANSWERS_LENGTH:
            raise ValueError(
                f"at most {MAX_LABELS} labels and {MAX_ANSWERS_LENGTH} characters in all"
            )
        return answers


class File(BaseModel):
    name: str
    media_type: str = Field(description="In lower case, without parameters.")
    base64: str = Field(description="For `text/*` and `application/json`, of UTF-8.")

    @property
    def is_text(self) -> bool:
        return self.media_type.startswith("text/") or self.media_type == "application/json"


class ModelChoice(BaseModel):
    provider: Id
    name: Id


class Prompt(Versioned):
    """Begin a turn, in the session that is bound to the context or in a new one.

    `files`, `model` and `same_session` are sent only as far as the connector has declared them.
    """

    kind: Literal["prompt"] = "prompt"
    task_id: Id
    context_id: Id
    message_id: Id
    text: str
    directory: str | None = None
    session_id: Id | None = Field(None, description="A session begun elsewhere, to continue.")
    files: list[File] | None = Field(None, description="With these, `text` may be empty.")
    model: ModelChoice | None = None
    same_session: bool | None = Field(
        None, description="Continue `session_id` whatever the context had, or fail the task."
    )
    sent_by: Id | None = Field(None, description="The sender's name, if known.")


class Steer(Versioned):
    """Add a message to a task that is running. It is handed to the agent at most once."""

    kind: Literal["steer"] = "steer"
    task_id: Id
    session_id: Id
    message_id: Id
    text: str
    sent_by: Id | None = None


class AwayChanged(Versioned):
    """Read the runtime's field in the hash `{stream}:away` again. Any value but 0 means on."""

    kind: Literal["away"] = "away"


class Cancel(Versioned):
    """Abort a task's turn."""

    kind: Literal["cancel"] = "cancel"
    task_id: Id


AnyCommand = Answer | Prompt | Steer | Cancel | AwayChanged


class Command(RootModel[Annotated[AnyCommand, Field(discriminator="kind")]]):
    pass


class SubagentPolicy(BaseModel):
    """Whether subagents are kept from tools that they cannot use, in sessions the bridge opens."""

    state: Literal["enforced", "partial", "off"] = "off"
    hidden: list[str] = []
    gaps: list[str] = Field([], description="Why it is partial, and what would complete it.")


class Identity(BaseModel):
    """Tells a server's replica from another server that was given the same runtime name."""

    place: str = Field(description="A digest of where the server keeps its data and works.")
    address: str = Field(description="A digest of where the connector reaches it.")


class LeftPrompt(BaseModel):
    """A prompt that was waiting when its runtime went offline."""

    request_id: str
    type: InterruptType
    permission: str | None = Field(None, description="The tool, for a permission.")
    summary: str = Field(description="The first line of its `display_message`.")
    project: str | None = Field(None, description="Its session's directory.")


class LeftOpen(BaseModel):
    """The work that a runtime had open when it went offline."""

    tasks: int
    prompts: int
    first_prompts: list[LeftPrompt] = Field(description="Five at most.")


class Connector(BaseModel):
    """What a connector declares in the hash `{stream}:connectors`, under its runtime's name."""

    until: int = Field(0, description="When its lease ends, in Unix milliseconds by Redis's clock.")
    owner: str = Field(description="The replica that holds the lease.")
    provider: str
    commands: list[str] = Field(description="The kinds of command that it carries out.")
    directory: str | None = Field(None, description="Where a prompt with no directory runs.")
    subagent_policy: SubagentPolicy = SubagentPolicy()
    problems: list[str] = Field([], description="What it cannot do just now, for `status`.")
    options: dict[str, str] = Field({}, description="Set on each session, such as its mode.")
    passes_messages: bool = Field(True, description="False if an answer's `message` has no way in.")
    passes_question_messages: bool = Field(
        True, description="False if only a permission's has one."
    )
    prompt_fields: list[str] = Field(
        [], description="Which of a prompt's `model` and `same_session` it honours."
    )
    media_types: list[str] = Field(
        [],
        description="Those that it takes in a prompt's `files`, such as `image/png` or `text/*`.",
    )
    begins_sessions: bool = Field(True, description="False if a message can only continue one.")
    continues_anywhere: bool = Field(
        False, description="A message may continue a session that works outside `directory`."
    )
    refusal: str | None = Field(None, description="Why its sessions take no message just now.")
    refusals: dict[str, str | None] = Field(
        {}, description="By session, in place of `refusal`. Null if the session takes one."
    )
    identity: Identity | None = None
    confirms: bool = Field(
        False, description="It notes in Redis whether the runtime took each answer. Internal."
    )
    holds_prompts: bool = Field(
        False,
        description="Its prompts die with its process. Some seconds after its lease has ended, the"
        " worker fails its tasks (`runtime_lost`). If it had none, the worker removes this"
        " declaration.",
    )
    linked: bool = Field(
        False, description="A gateway runs it, for a machine that joined by a link."
    )
    stopped: bool = Field(
        False,
        description="It was stopped on purpose, or its agent was closed. With no work open, that"
        " raises no warning.",
    )
    left_open: LeftOpen | None = Field(
        None, description="Written by the bridge, after the lease has ended."
    )
