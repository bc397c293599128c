"""Sessions: each is one conversation with an agent, and its tasks are its turns."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from interrupt_contracts.events import InterruptType
from interrupt_contracts.updates import Timestamp

SessionState = Literal["working", "waiting", "idle", "failed", "offline"]
TurnState = Literal["working", "waiting", "completed", "failed", "canceled"]
Delivery = Literal["sent", "delivered", "unconfirmed", "failed"]
"""`delivered` needs the agent's evidence. `unconfirmed` means that the turn ended without any."""


class Model(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Session(Model):
    session_id: str
    context_id: str
    runtime: str
    stream: str
    title: str | None
    directory: str | None
    state: SessionState = Field(description="`waiting` while a prompt is open.")
    last_message: str | None = Field(description="The end of the last text of its latest turn.")
    updated_at: Timestamp = Field(description="When a turn began or ended, or a prompt did.")
    takes_messages: bool = Field(description="Whether this caller can send it one now.")
    why_no_messages: str | None
    task_id: str | None = Field(description="Its open task. Cancel that to stop it.")
    can_stop: bool
    why_no_stop: str | None = Field(description="Null also if it has no open task.")
    error: str | None = Field(description="Why its latest turn failed.")


class SessionPage(Model):
    sessions: list[Session] = Field(description="Newest first.")
    next: str | None = Field(description="Give it as `after`. Null on the last page.")


class PersonMessage(Model):
    kind: Literal["message"] = "message"
    id: str
    text: str
    via: Literal["terminal", "bridge"]
    sent_by: str | None = None
    delivery: Delivery
    problem: str | None = None
    at: Timestamp


class AgentOutput(Model):
    kind: Literal["text", "reasoning", "tool_call"]
    id: str
    text: str = Field(description="Its end, if it is long. Of a tool call, its title and status.")
    tree: list[Any] | None = Field(
        None, description="From a gateway: a `text` parsed as Markdown, unless that would hide any."
    )


class PromptInTurn(Model):
    kind: Literal["prompt"] = "prompt"
    id: str = Field(description="Its request id.")
    type: InterruptType
    text: str = Field(description="The first line of its `display_message`.")
    outcome: str | None = Field(
        None,
        description="`once`, `always`, `reject`, `replied`, `rejected` or `expired`. Null while it"
        " waits.",
    )
    answered_by: str | None = None
    card: dict[str, Any] | None = Field(None, description="While it waits: as `events` gives it.")


Item = PersonMessage | AgentOutput | PromptInTurn


class Turn(Model):
    task_id: str
    state: TurnState
    updated_at: Timestamp
    note: str | None = Field(description="Why it failed or retries.")
    items: list[Item] = Field(description="In the order in which they began.")
    cut: bool = Field(description="True if some of its earlier items are left out.")


class SessionTurns(Model):
    session: Session
    turns: list[Turn] = Field(description="Oldest first.")
    earlier: bool = Field(description="True if it has had turns before these.")
