"""Finds bad params in calls of A2A 0.3, which a2a-sdk would report as a fault of the server."""

from collections.abc import Callable
from typing import Any

from a2a.compat.v0_3 import conversions, types
from pydantic import BaseModel, ValidationError

CONVERSIONS: dict[str, tuple[type[BaseModel], Callable[[Any], object]]] = {
    "message/send": (types.SendMessageRequest, conversions.to_core_send_message_request),
    "message/stream": (types.SendStreamingMessageRequest, conversions.to_core_send_message_request),
    "tasks/get": (types.GetTaskRequest, conversions.to_core_get_task_request),
}


def problem(body: object) -> str | None:
    """Why its params have no form in 1.0: an integer beyond 32 bits, say, or broken base64."""
    if not isinstance(body, dict) or (method := str(body.get("method"))) not in CONVERSIONS:
        return None
    model, convert = CONVERSIONS[method]
    try:
        convert(model.model_validate(body))
    except ValidationError:
        return None  # The SDK reports this one rightly.
    except ValueError as error:
        return str(error)
    return None
