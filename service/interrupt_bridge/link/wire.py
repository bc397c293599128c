"""A runtime's calls, failures and events as they cross the link."""

import inspect
import json
import logging
from dataclasses import dataclass
from functools import cache
from typing import Any, get_type_hints

from pydantic import BaseModel, TypeAdapter, create_model

from interrupt_bridge.agents import runtime
from interrupt_bridge.agents.runtime import Closed, NotSent, Receipt, Rejected, RuntimeFailure
from interrupt_bridge.events.builders import NewEvent
from interrupt_contracts import link

log = logging.getLogger(__name__)

ABILITIES: dict[link.Ability, type] = {
    "holds_prompts": runtime.HoldsPrompts,
    "takes_messages": runtime.TakesMessages,
    "steers": runtime.Steers,
    "knows_away": runtime.KnowsAway,
    "cancels": runtime.Cancels,
    "recalls": runtime.Recalls,
    "rereadable": runtime.Rereadable,
}
"""A subclass comes before its base, since `with_abilities` uses them as bases in this order."""
TOLD = {"events", "problems", "held", "until_declaration_changes"}
"""The methods that are not called, since the machine tells their results unasked."""
STAMPED = {"answer", "send", "steer", "cancel"}
"""The methods that would do harm if they arrived late."""
STAMP_SECONDS = 5.0
MAX_TEXT = 1000
"""The most characters in the message of a failure or a problem."""


class LinkMethods:
    """What the gateway can call beside the runtime's own methods."""

    async def listen(self, name: str, continues: bool) -> None:
        """Send events. If the lease `continues` under the same name, begin with those kept."""

    async def stamp(self) -> tuple[float, float]:
        """The machine's wall clock and its monotonic one."""
        raise NotImplementedError

    async def receipt_of(self, request_id: str) -> Receipt | None:
        """What became of the last answer to this request. None if the agent was handed none."""


@dataclass(frozen=True)
class Method:
    about: str
    params: type[BaseModel]
    result: TypeAdapter[Any]


@cache
def methods_of(owner: type) -> dict[str, Method]:
    """Read from the signatures, so that the interface is written down once."""
    methods = {}
    for name, function in inspect.getmembers(owner, inspect.iscoroutinefunction):
        if name not in TOLD:
            hints = get_type_hints(function)
            result = TypeAdapter(hints.pop("return"))
            fields: dict[str, Any] = {param: (hint, ...) for param, hint in hints.items()}
            methods[name] = Method(function.__doc__ or "", create_model(name, **fields), result)
    return methods


def methods_with(abilities: list[link.Ability]) -> dict[str, Method]:
    owners = LinkMethods, runtime.Runtime, *(ABILITIES[name] for name in abilities)
    return {name: method for owner in owners for name, method in methods_of(owner).items()}


def encode(frame: BaseModel) -> bytes:
    # An agent's text may hold half a surrogate pair, which pydantic would refuse to write.
    text = json.dumps(frame.model_dump(), ensure_ascii=False, separators=(",", ":"), default=list)
    return text.encode(errors="replace")


def from_event(event: NewEvent) -> link.Event:
    return link.Event.model_construct(
        text=event.json,
        directory=event.directory,
        task_id=event.task_id,
        traceparent=event.traceparent,
        resolves=bool(event.resolves),
        closes=event.closes,
        recheck=event.recheck,
    )


def as_failure(error: Exception) -> RuntimeFailure:
    """A bug in one runtime's code must not end the link of the others."""
    if isinstance(error, RuntimeFailure):
        return error
    log.error("a runtime has failed", exc_info=error)
    return RuntimeFailure(repr(type(error)))


def from_error(error: RuntimeFailure) -> link.Failure:
    message = str(error)[:MAX_TEXT]
    match error:
        case Rejected():
            return link.Failure(kind="rejected", message=message, status=error.status)
        case Closed():
            return link.Failure(kind="closed", message=message)
        case NotSent():
            return link.Failure(kind="not sent", message=message)
    return link.Failure(kind="failed", message=message)


def to_error(failure: link.Failure) -> RuntimeFailure:
    message = failure.message[:MAX_TEXT]
    if failure.kind == "rejected":
        return Rejected(message, failure.status)
    return {"closed": Closed, "not sent": NotSent}.get(failure.kind, RuntimeFailure)(message)
