"""Serves the table: reads each request into its model, and writes the reply or the error."""

import json
from functools import partial

from a2a.utils.errors import InvalidParamsError
from pydantic import BaseModel, ValidationError
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from interrupt_bridge.client.history.names import Names
from interrupt_bridge.client.keyring import Keyring
from interrupt_bridge.client.operations.on_redis import OnRedis
from interrupt_bridge.client.runtimes import RuntimeInfo
from interrupt_bridge.client.tasks import Conversation
from interrupt_bridge.errors import BridgeError, SettingError, first_problem
from interrupt_bridge.gateway import json_limits
from interrupt_bridge.gateway.a2a.new_tasks import NewTasks
from interrupt_bridge.gateway.access import BROWSER_HEADERS, client_of
from interrupt_bridge.gateway.api import sockets
from interrupt_bridge.gateway.api.call import Call
from interrupt_bridge.gateway.api.health import HealthChecks
from interrupt_bridge.gateway.api.table import ENDPOINTS, JSON, Endpoint
from interrupt_bridge.gateway.error_table import ERRORS, kind_of
from interrupt_bridge.gateway.fanout import Fanout
from interrupt_bridge.notify.web_push import WebPush
from interrupt_bridge.settings.services import GatewayOptions
from interrupt_contracts import api
from interrupt_contracts.commands import Prompt


def routes(
    fanout: Fanout,
    keyring: Keyring,
    web_push: WebPush,
    options: GatewayOptions,
    runtime: str | None,
) -> list[BaseRoute]:
    health_checks, names = HealthChecks(), Names()

    async def serve(endpoint: Endpoint, request: HTTPConnection) -> Response:
        client = client_of(request)
        rules = NewTasks(client, options.directory, runtime, hub=False)
        bridge = OnRedis(client, runtime, partial(_confine, rules), rules.may_continue)
        call = Call(
            request=request,
            bridge=bridge,
            keyring=keyring,
            fanout=fanout,
            health_checks=health_checks,
            names=names,
            directories=options.directory,
            web_push=web_push,
            public_url=options.public_url,
            private_alerts=options.notify_private,
        )
        response = await _reply(endpoint, call)
        response.headers.update(BROWSER_HEADERS)
        return response

    async def relay(endpoint: Endpoint, socket: WebSocket) -> None:
        await sockets.relay(socket, await serve(endpoint, socket))

    def route(path: str) -> Route:
        """One for all of a path's methods, so that a 405 names them all."""
        by_verb: dict[str, Endpoint] = {each.verb: each for each in ENDPOINTS if each.path == path}

        async def dispatch(request: Request) -> Response:
            return await serve(by_verb[request.method.replace("HEAD", "GET")], request)

        return Route(path, dispatch, methods=list(by_verb))

    return [
        *map(route, dict.fromkeys(each.path for each in ENDPOINTS)),
        *(WebSocketRoute(each.path, partial(relay, each)) for each in ENDPOINTS if each.is_live),
    ]


async def _reply(endpoint: Endpoint, call: Call) -> Response:
    try:
        reply = await endpoint.handler(call, await _read(endpoint, call.request))
    except BridgeError as error:
        body = api.Error(error=kind_of(error), text=str(error))
        return JSONResponse(body.model_dump(), ERRORS[body.error].status)
    if isinstance(reply, Response):
        return reply
    return Response(reply.model_dump_json(), media_type=JSON)


async def _read(endpoint: Endpoint, request: HTTPConnection) -> BaseModel:
    try:
        if endpoint.verb != "POST" or not isinstance(request, Request):
            return endpoint.request.model_validate({**request.query_params, **request.path_params})
        # Unlike a query, JSON has types, so 0 does not pass for false.
        fields = await _body(request) | request.path_params
        return endpoint.request.model_validate_json(json.dumps(fields), strict=True)
    except ValidationError as error:
        raise SettingError(first_problem(error)) from None


async def _body(request: Request) -> dict[str, object]:
    """JSON, whatever type it declares: `curl -d` calls it a form."""
    try:
        body = json.loads(await request.body())
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise SettingError("the body must be a JSON object")
    if problem := json_limits.problem(body):
        raise SettingError(problem)
    return body


async def _confine(
    rules: NewTasks, prompt: Prompt, runtime: RuntimeInfo, known: Conversation
) -> None:
    """A token may work in the same directories here as over A2A."""
    try:
        await rules.place(prompt, runtime, known.session, prompt.directory)
    except InvalidParamsError as error:
        raise SettingError(f"{error.message}: see the gateway's --directory") from None
