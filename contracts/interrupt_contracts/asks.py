"""Durable asks: the requests and the reply of `/api/v1/asks`."""

import json
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, ConfigDict, Field, JsonValue, field_validator, model_validator

from interrupt_contracts.api import Model, Where
from interrupt_contracts.events import RUNTIME_NAME

MAX_TEXT = 4000
MAX_OPTIONS = 50
MAX_OPTION = 200
MAX_BYTES = 64 * 1024
"""Of all of an ask's content, as JSON."""
LONGEST_WAIT = 60

State = Literal["waiting", "approved", "rejected", "expired"]


class WhichAsk(Where):
    id: str = Field(
        pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.:@=+-]{0,199}$",
        description="The caller's own key. Each token has its own ids.",
    )


class AwaitedAsk(WhichAsk):
    wait: float = Field(
        0,
        ge=0,
        allow_inf_nan=False,
        description=f"Seconds to wait for the decision. More than {LONGEST_WAIT} counts as that.",
    )


class Ask(AwaitedAsk):
    """A permission, or with `options` or `free_text` a question."""

    # A misspelt `command` would be approved unseen.
    model_config = ConfigDict(extra="forbid")

    text: str = Field(pattern=r"\S", max_length=MAX_TEXT)
    command: str | None = Field(None, description="What will run if it is approved.")
    input: dict[str, JsonValue] | None = Field(None, description="Other facts to show.")
    options: list[Annotated[str, Field(pattern=r"\S", max_length=MAX_OPTION)]] | None = Field(
        None, max_length=MAX_OPTIONS, description="The person chooses one."
    )
    free_text: bool = Field(False, description="The person may answer in their own words.")
    expires_in: float | None = Field(
        None,
        gt=0,
        le=10**9,
        description="Seconds. By default, and at most, the worker's `--interrupt-ttl`. A repeat"
        " keeps the first deadline.",
    )
    runtime: str | None = Field(
        None, pattern=RUNTIME_NAME, description="Who asks. By default, the token's name."
    )

    @field_validator("command", "input", "options")
    @classmethod
    def _empty_is_absent(cls, value: object) -> object:
        return value or None

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if len(self.content()) > MAX_BYTES:
            raise ValueError(f"an ask holds at most {MAX_BYTES // 1024} KiB")
        if self.options and len(set(self.options)) < len(self.options):
            raise ValueError("two options are the same")
        return self

    def content(self) -> bytes:
        """All that the person decides on, in a form that does not depend on its spelling."""
        shown = [self.text, self.command, self.input, self.options, self.free_text]
        return json.dumps(shown, sort_keys=True, ensure_ascii=False, allow_nan=False).encode()


class AskDecision(Model):
    id: str
    state: State = Field(description="A question that was answered is `approved`.")
    reply: Literal["once", "reject"] | None = None
    answers: list[list[str]] | None = Field(None, description="The answer is `answers[0][0]`.")
    message: str | None = None
    answered_by: str | None = None
    verified: bool = Field(False, description="As in the history.")
    request_id: str = Field(description="Its prompt's id, in the inbox and the history.")
    shown: bool = Field(description="False until a worker has shown the prompt.")
    expires_at: AwareDatetime | None = Field(None, description="While it waits, if known.")
