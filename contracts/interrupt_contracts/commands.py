"""Commands: what a connector finds in `{stream}:commands:<runtime>`, in the field `command`.

A connector ignores fields that it does not know, and drops a command of another `version`.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, RootModel

from interrupt_contracts.events import Id, InterruptType, Reply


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
    answers: list[list[str]] | None = Field(None, description="The labels chosen, by question.")
    message: str | None = Field(None, description="For the agent to read.")
    answered_by: Id | None = None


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


class Cancel(Versioned):
    """Abort a task's turn."""

    kind: Literal["cancel"] = "cancel"
    task_id: Id


class Command(RootModel[Annotated[Answer | Prompt | Cancel, Field(discriminator="kind")]]):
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
    prompt_fields: list[str] = Field(
        [], description="Which of a prompt's `model` and `same_session` it honours."
    )
    media_types: list[str] = Field(
        [],
        description="Those that it takes in a prompt's `files`, such as `image/png` or `text/*`.",
    )
    identity: Identity | None = None
    confirms: bool = Field(
        False, description="It notes in Redis whether the runtime took each answer. Internal."
    )
    holds_prompts: bool = Field(
        False,
        description="Its prompts die with its process. Some seconds after its lease has ended, the"
        " worker fails its tasks (`runtime_lost`) and removes this declaration.",
    )
