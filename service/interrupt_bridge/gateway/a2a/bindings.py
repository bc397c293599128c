"""JSON-RPC and HTTP+JSON. a2a-sdk dispatches both, after the checks that it lacks."""

import json
from typing import Any

import msgspec
from a2a.server.jsonrpc_models import JSONParseError
from a2a.server.request_handlers import RequestHandler
from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.routes.rest_dispatcher import RestDispatcher
from a2a.types import TaskState
from a2a.utils import errors as a2a
from a2a.utils.constants import A2A_JSON_MEDIA_TYPE, VERSION_HEADER
from a2a.utils.error_handlers import build_rest_error_payload
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.gateway import json_limits
from interrupt_bridge.gateway.a2a import extensions, v03_params
from interrupt_bridge.gateway.a2a.handler import Handler

MAX_VERSION = 32
PLAIN = "application/json"
NOT_JSON = f"send {PLAIN}"


async def json_rpc(request: Request, handler: Handler, client: Client) -> Response:
    if not _is_json(request):
        return JSONResponse(build_error_response(None, a2a.ContentTypeNotSupportedError(NOT_JSON)))
    try:
        body = await request.json()
    except (ValueError, RecursionError) as error:
        return JSONResponse(build_error_response(None, JSONParseError(message=str(error))))
    if problem := json_limits.problem(body) or v03_params.problem(body) or _listing_problem(body):
        return JSONResponse(_refusal(body, problem))
    if _is_extension_call(body):
        reply = msgspec.json.encode(await extensions.call(client, body))
        return Response(reply, media_type=PLAIN)
    if _version_is_too_long(request):
        return JSONResponse(build_error_response(_id_of(body), a2a.VersionNotSupportedError()))

    async def dispatch(to: RequestHandler) -> Response:
        (standard,) = create_jsonrpc_routes(to, "/", enable_v0_3_compat=True)
        response: Response = await standard.endpoint(request)
        return response

    return await handler.large_replies.respond(dispatch, handler)


async def rest(request: Request, handler: Handler, operation: str) -> Response:
    """`operation` names a method of the SDK's dispatcher."""
    try:
        await _check_rest(request, operation)
    except a2a.A2AError as error:
        payload = build_rest_error_payload(error)
        if isinstance(error, a2a.ContentTypeNotSupportedError):
            payload["error"]["code"] = 415  # It is the body's type, and not a part's.
        response = _rest_error(payload)
    else:
        response = await handler.large_replies.respond(
            lambda to: getattr(RestDispatcher(to), operation)(request), handler
        )
    # Only the handler's InternalError has details. It means that a part of the bridge is away.
    if response.status_code == 500 and "details" in (
        failed := json.loads(bytes(response.body))["error"]
    ):
        response = _rest_error({"error": failed | {"code": 503, "status": "UNAVAILABLE"}})
    # Earlier texts of A2A 1.0 had plain JSON, so a client that names it is answered in kind.
    named = " ".join(request.headers.get(name, "") for name in ("accept", "content-type"))
    if PLAIN in named and A2A_JSON_MEDIA_TYPE not in named and isinstance(response, JSONResponse):
        response.headers["content-type"] = PLAIN
    return response


async def _check_rest(request: Request, operation: str) -> None:
    if _version_is_too_long(request):
        raise a2a.VersionNotSupportedError
    problem = (
        _state_problem(request.query_params.get("status")) if operation == "list_tasks" else None
    )
    if (await request.body()).strip():
        if not _is_json(request):
            raise a2a.ContentTypeNotSupportedError(NOT_JSON)
        try:
            body = await request.json()
        except (ValueError, RecursionError) as error:
            raise a2a.InvalidRequestError(f"the body is not JSON: {error}") from None
        # With the level of JSON-RPC's envelope, so that the same params fit either binding.
        problem = problem or json_limits.problem([body])
    if problem:
        raise a2a.InvalidParamsError(problem)


def _rest_error(payload: dict[str, Any]) -> Response:
    return JSONResponse(payload, payload["error"]["code"], media_type=A2A_JSON_MEDIA_TYPE)


def _version_is_too_long(request: Request) -> bool:
    """The SDK would fail on a number of thousands of digits."""
    return len(request.headers.get(VERSION_HEADER, "")) > MAX_VERSION


def _is_json(request: Request) -> bool:
    return "json" in request.headers.get("content-type", "json").lower()


def _listing_problem(body: object) -> str | None:
    if isinstance(body, dict) and body.get("method") == "ListTasks":
        params = body.get("params")
        return _state_problem(params.get("status")) if isinstance(params, dict) else None
    return None


def _state_problem(status: object) -> str | None:
    """The SDK reads a name that it does not know as no filter at all."""
    if status in (None, "") or str(status) in (*TaskState.keys(), *map(str, TaskState.values())):
        return None
    return "status is not a task state, such as TASK_STATE_INPUT_REQUIRED"


def _refusal(body: object, problem: str) -> dict[str, Any]:
    envelope = body | {"params": None} if isinstance(body, dict) else None
    if envelope is None or json_limits.problem(envelope):
        return build_error_response(None, a2a.InvalidRequestError(problem))
    return build_error_response(_id_of(envelope), a2a.InvalidParamsError(problem))


def _id_of(body: object) -> str | int | None:
    call_id = body.get("id") if isinstance(body, dict) else None
    return call_id if type(call_id) in (str, int) else None


def _is_extension_call(body: object) -> bool:
    return (
        isinstance(body, dict)
        and body.get("jsonrpc") == "2.0"
        and body.get("method") in extensions.METHODS
        and type(body.get("id")) in (str, int, type(None))
    )
