"""The interrupt and recovery extensions, as a2a-client-hub and opencode-a2a's clients call them."""

from typing import Any

from a2a.server.jsonrpc_models import InvalidParamsError, JSONRPCError
from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.utils.errors import JSON_RPC_ERROR_CODE_MAP
from jsonrpc.jsonrpc2 import JSONRPC20Response  # type: ignore[import-untyped]
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from interrupt_bridge import errors
from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.errors import first_problem
from interrupt_bridge.gateway.a2a import session_query
from interrupt_bridge.gateway.a2a.convert import FEW_PROMPTS, with_text
from interrupt_bridge.gateway.error_table import ERRORS, kind_of
from interrupt_bridge.heavy import in_background
from interrupt_contracts.events import Id, Reply
from interrupt_contracts.updates import StatusUpdate

REPLY_METHODS = {
    "reply_permission": "a2a.interrupt.permission.reply",
    "reply_question": "a2a.interrupt.question.reply",
    "reject_question": "a2a.interrupt.question.reject",
}
LIST_METHOD = "a2a.interrupt.list"
LISTS_BY_TYPE = {"permission": "opencode.permissions.list", "question": "opencode.questions.list"}
METHODS = (
    *REPLY_METHODS.values(),
    LIST_METHOD,
    *LISTS_BY_TYPE.values(),
    *session_query.METHODS.values(),
)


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
    if method in session_query.METHODS.values():
        return await session_query.run(client.scope, method, params)
    if method not in REPLY_METHODS.values():
        waiting = [update async for update in client.pending()]
        if len(waiting) <= FEW_PROMPTS:
            return {"items": _items(method, waiting)}
        return {"items": await in_background(lambda: _items(method, waiting))}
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


def _items(method: str, waiting: list[StatusUpdate]) -> list[dict[str, Any]]:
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
        for update in waiting
        if (interrupt := update.interrupt) and interrupt.details
        if method in (LIST_METHOD, LISTS_BY_TYPE[interrupt.type])
    ]


def _failure(error: errors.BridgeError) -> JSONRPCError:
    row = ERRORS[kind_of(error)]
    if row.code is None:
        return JSONRPCError(code=JSON_RPC_ERROR_CODE_MAP[row.a2a_error], message=str(error))
    data = {"type": row.code[0], "reason": type(error).__name__}
    return JSONRPCError(code=row.code[1], message=str(error), data=data)
