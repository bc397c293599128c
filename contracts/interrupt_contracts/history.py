"""The history: one record for each prompt that has been resolved."""

from typing import Literal

from pydantic import Field

from interrupt_contracts.events import InterruptType, Reply
from interrupt_contracts.updates import Details, Model, Subagent, Timestamp

Delivery = Literal["confirmed", "presumed", "unconfirmed"]
Via = Literal["inbox", "api", "a2a", "redis", "terminal", "policy"]


class HistoryRecord(Model):
    stream: str
    request_id: str
    runtime: str
    session_id: str = Field(description="The root session.")
    subagent: Subagent | None = None
    task_id: str
    type: InterruptType
    details: Details = Field(description="What was asked, as it was shown.")
    asked_at: Timestamp
    resolved_at: Timestamp
    resolution: Literal["replied", "rejected", "expired"]
    reason: str | None = Field(description="Why it expired.")
    reply: Reply | None
    answers: list[list[str]] | None
    message: str | None = Field(description="What the person added for the agent.")
    answered_by: str | None
    verified: bool = Field(
        description="The gateway authenticated the answer that was delivered, under this name."
        " An answer of the policy's own counts too."
    )
    delivery: Delivery | None = Field(
        None,
        description="How well it is known that the agent got the answer which the bridge sent it."
        " None if the bridge sent none.",
    )
    requested_by: str | None = Field(None, description="Who began the task, if that is known.")
    via: Via | None = Field(
        None,
        description="The way by which it was answered. `terminal` is any answer on the agent's own"
        " side. None if it had no answer, or an earlier release took it.",
    )
