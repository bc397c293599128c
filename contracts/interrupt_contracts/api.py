"""The HTTP API: the requests and replies that the gateway and the commands share."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, PlainSerializer, field_validator

from interrupt_contracts.commands import LeftOpen, SubagentPolicy
from interrupt_contracts.events import MAX_DIRECTORY, Id, Reply
from interrupt_contracts.sessions import Delivery
from interrupt_contracts.updates import StatusUpdate

PREFIX = "/api/v1/"

Offset = Annotated[str, Field(pattern=r"^(0|[1-9][0-9]{0,17})-(0|[1-9][0-9]{0,17})$")]


class Model(BaseModel):
    # A command builds only the models that it uses.
    model_config = ConfigDict(defer_build=True)


class Error(Model):
    error: str = Field(description="Its kind, such as `AlreadyAnswered`.")
    text: str


class End(Model):
    """The last line of a list. A list without it has broken off."""

    end: Literal[True]


class Done(Model):
    pass


class Where(Model):
    stream: str | None = Field(None, description="By default, every stream of the token.")


class Runtime(Model):
    name: str
    stream: str
    state: Literal["connected", "stopped", "offline"]
    connected: bool
    answers: bool = Field(description="Whether it takes answers now.")
    warning: str | None = Field(description="What a person should know of its absence.")
    left_open: LeftOpen | None
    owner: str
    provider: str
    commands: list[str]
    directory: str | None
    problems: list[str]
    options: dict[str, str]
    passes_messages: bool
    subagent_policy: SubagentPolicy
    begins_sessions: bool = Field(description="Whether a message can begin a new session now.")
    away: bool = Field(description="Whether the person has left its machine.")


class Me(Model):
    name: str | None = Field(description="Null for `BRIDGE_GATEWAY_TOKEN`.")
    can: dict[str, str] = Field(description="The token's right, by stream.")
    covers: dict[str, list[str]] = Field(description="The globs of its runtimes, by stream.")
    expires_at: AwareDatetime | None
    runtimes: list[Runtime] = Field(description="Empty for a token that cannot read.")
    directories: list[str] = Field(
        [], description="New work may begin in or below these. If none, in a runtime's `directory`."
    )
    private_alerts: bool = Field(False, description="The gateway's `--notify-private`.")


class Doubts(Model):
    """Why the list of pending prompts may be incomplete."""

    streams: list[str]
    runtimes: list[str]


class WhichPrompt(Where):
    request_id: str
    runtime: str | None = Field(None, description="Needed if several runtimes know the id.")


class PolicyNote(Model):
    """What the team's policy says of a prompt. Anyone who can answer may reject it."""

    then: Literal["reject", "require", "allow"] | None = None
    names: list[str] = Field([], description="Of the entries that decide it.")
    text: str = Field(description="In words, such as who may approve.")
    may_approve: bool = Field(description="Whether the policy takes this caller's approval.")
    may_always: bool = Field(description="Whether it takes this caller's `always`.")


class Waiting(Model):
    update: Annotated[StatusUpdate, PlainSerializer(StatusUpdate.to_wire)]
    answerable: bool = Field(description="It is a durable ask, or its connector takes answers now.")
    passes_messages: bool = Field(description="Whether an answer's `message` reaches the agent.")
    policy: PolicyNote | None = None


class Answer(WhichPrompt):
    """It has either `reply` or `answers`."""

    reply: Reply | None = Field(None, description="For a question, only `reject`.")
    answers: list[list[str]] | None = Field(None, description="The labels chosen, by question.")
    message: str | None = Field(None, description="With `reject`: for the agent to read.")
    answered_by: str | None = Field(None, description="A named token's name takes its place.")


class Answered(Model):
    reply: Reply | None = Field(description="As it took effect: `always` may have become `once`.")
    message_passed: bool
    answered_by: str | None


class WhichRecords(Where):
    since: AwareDatetime | None = None
    by: str | None = Field(None, description="Only this person's answers.")
    runtime: str | None = None

    @field_validator("since", mode="before")
    @classmethod
    def _no_number(cls, since: object) -> object:
        """Pydantic would take `2026` for a count of seconds."""
        if isinstance(since, str) and ":" not in since:
            raise ValueError("give a time such as 2026-03-01T00:00:00Z")
        return since


class Unreadable(Model):
    """In place of a record that is damaged."""

    unreadable: str = Field(description="Its id in the stream's history.")
    stream: str


class Completeness(Model):
    complete_since: AwareDatetime | None = Field(description="Null if no worker has begun it.")
    cut: int | None = Field(
        description="How many records were removed for lack of room. Null if some were, and the"
        " token does not see every runtime."
    )


class Message(Where):
    text: str = Field(pattern=r"\S")
    runtime: str | None = Field(None, description="Needed if several take messages.")
    default_runtime: Id | None = Field(
        None, description="In place of `runtime`, for a new context."
    )
    context_id: Id | None = Field(None, description="The conversation to go on with, or to begin.")
    directory: str | None = Field(None, pattern="^/", max_length=MAX_DIRECTORY)
    session_id: Id | None = Field(
        None, description="With `runtime`, in place of `context_id`: this session and no other."
    )
    message_id: Id | None = Field(None, description="A repeat with the same id sends nothing.")
    sent_by: Id | None = Field(None, description="A named token's name takes its place.")


class WhichTask(Where):
    task_id: Id


class TaskAfter(WhichTask):
    after: Offset = Field(description="As `send` gave it, or the offset of the last update read.")


class Sent(Model):
    task_id: str
    context_id: str
    stream: str
    after: Offset = Field(description="Every update of the task comes after this offset.")
    warnings: list[str]
    steered: bool = Field(False, description="It went into a task that was running.")
    delivery: Delivery = "sent"


class WhichRuntime(Where):
    runtime: str


class Away(Where):
    on: bool
    runtime: str | None = Field(None, description="By default, every runtime of the token.")


class AwaySet(Model):
    runtimes: list[str] = Field(description="Those to which it applies.")


class WhichSessions(Where):
    runtime: str | None = None
    limit: int = Field(50, ge=1, le=200)
    after: str | None = Field(None, max_length=8192, description="The last page's `next`.")


class WhichSession(WhichRuntime):
    session_id: Id
    turns: int = Field(5, ge=1, le=50, description="How many of the latest.")
