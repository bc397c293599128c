"""The interrupt and recovery extensions, as a2a-client-hub and opencode-a2a's clients call them."""

from typing import Any

from a2a.server.jsonrpc_models import InternalError, InvalidParamsError, JSONRPCError
from a2a.server.request_handlers.response_helpers import build_error_response
from jsonrpc.jsonrpc2 import JSONRPC20Response  # type: ignore[import-untyped]
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from interrupt_bridge import errors
from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.gateway.a2a.convert import with_text
from interrupt_bridge.validation import first_problem
from interrupt_contracts.events import Id, Reply

REPLY_METHODS = {
    "reply_permission": "a2a.interrupt.permission.reply",
    "reply_question": "a2a.interrupt.question.reply",
    "reject_question": "a2a.interrupt.question.reject",
}
LIST_METHOD = "a2a.interrupt.list"
LISTS_BY_TYPE = {"permission": "opencode.permissions.list", "question": "opencode.questions.list"}
METHODS = (*REPLY_METHODS.values(), LIST_METHOD, *LISTS_BY_TYPE.values())

# The codes that this extension usually has for the first three mean other things in A2A 1.0.
# So these differ: the card lists them, and each error also carries its name.
CODES = {
    "INTERRUPT_REQUEST_NOT_FOUND": -32044,
    "INTERRUPT_REQUEST_EXPIRED": -32047,
    "INTERRUPT_TYPE_MISMATCH": -32048,
    "RUNTIME_OFFLINE": -32050,
    "ANSWER_UNCONFIRMED": -32051,
}
TYPES: dict[type[errors.BridgeError], str] = {
    errors.UnknownRequest: "INTERRUPT_REQUEST_NOT_FOUND",
    errors.AlreadyAnswered: "INTERRUPT_REQUEST_NOT_FOUND",
    errors.RequestExpired: "INTERRUPT_REQUEST_EXPIRED",
    errors.WrongAnswerType: "INTERRUPT_TYPE_MISMATCH",
    errors.RuntimeOffline: "RUNTIME_OFFLINE",
    errors.AnswerUnconfirmed: "ANSWER_UNCONFIRMED",
}


class Addressed(BaseModel):
    request_id: Id = Field(validation_alias=AliasChoices("request_id", "requestId"))
    runtime: Id | None = None
    answered_by: Id | None = None


class PermissionReply(Addressed):
    reply: Reply
    message: str | None = None


class QuestionReply(Addressed):
    answers: list[list[str]]


async def call(client: Client, request: dict[str, Any]) -> dict[str, Any]:
    """The JSON-RPC response to a request for one of `METHODS`."""
    try:
        result = await _run(client, request["method"], request.get("params") or {})
    except ValidationError as error:
        failure: JSONRPCError = InvalidParamsError(message=first_problem(error, "params"))
    except errors.BridgeError as error:
        failure = _failure(error)
    else:
        return dict(JSONRPC20Response(result=result, _id=request.get("id")).data)
    return build_error_response(request.get("id"), failure)


async def _run(client: Client, method: str, params: object) -> dict[str, Any]:
    if method not in REPLY_METHODS.values():
        items = await _items(client)
        return {
            "items": [
                i for i in items if method in (LIST_METHOD, LISTS_BY_TYPE[i["interrupt_type"]])
            ]
        }
    answer: dict[str, Any]
    if method == REPLY_METHODS["reply_permission"]:
        answer = PermissionReply.model_validate(params).model_dump() | {"type": "permission"}
    elif method == REPLY_METHODS["reply_question"]:
        answer = QuestionReply.model_validate(params).model_dump() | {"type": "question"}
    else:
        answer = Addressed.model_validate(params).model_dump()
        answer |= {"type": "question", "reply": "reject"}
    await client.answer(**answer)
    return {"ok": True, "request_id": answer["request_id"]}


async def _items(client: Client) -> list[dict[str, Any]]:
    return [
        {
            "request_id": interrupt.request_id,
            "session_id": update.metadata.shared.session.id,
            "interrupt_type": interrupt.type,
            "task_id": update.task_id,
            "context_id": update.context_id,
            "details": with_text(interrupt.details.to_wire()),
            "expires_at": interrupt.expires_at,
        }
        async for update in client.pending()
        if (interrupt := update.interrupt) and interrupt.details
    ]


def _failure(error: errors.BridgeError) -> JSONRPCError:
    if name := TYPES.get(type(error)):
        data = {"type": name, "reason": type(error).__name__}
        return JSONRPCError(code=CODES[name], message=str(error), data=data)
    if isinstance(error, errors.RedisUnavailable | errors.NewerFormat):
        return InternalError(message=str(error))
    return InvalidParamsError(message=str(error))
