"""The gateway's routes: the standard face at `/`, and a2a-client-hub's at `/hub`."""

from collections.abc import Sequence
from contextlib import suppress
from email.utils import formatdate
from functools import lru_cache

from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH as CARD_PATH
from a2a.utils.errors import ContentTypeNotSupportedError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from interrupt_bridge.client.tasks import TaskClient
from interrupt_bridge.errors import BridgeError
from interrupt_bridge.gateway import card, extensions
from interrupt_bridge.gateway.fanout import Fanout
from interrupt_bridge.gateway.guard import Guard
from interrupt_bridge.gateway.handler import Handler
from interrupt_bridge.gateway.inbox import Inbox, prompted_runtime
from interrupt_bridge.settings import GatewayOptions

HUB = "/hub"
PUBLIC = (CARD_PATH, HUB + CARD_PATH, "/healthz", "/readyz")


def build(
    client: TaskClient,
    fanout: Fanout,
    options: GatewayOptions,
    runtime: str | None,
    token: str,
    health: Sequence[Route],
) -> ASGIApp:
    inbox, routes = Inbox(client, options, runtime), list(health)
    for prefix in ("", HUB):
        handler = Handler(client, fanout, inbox, hub=prefix == HUB)
        routes += _rpc_routes(prefix, client, handler)
        routes.append(_card_route(prefix, client, options, runtime))
    return Guard(Starlette(routes=routes), token, PUBLIC)


def _rpc_routes(prefix: str, client: TaskClient, handler: Handler) -> list[Route]:
    (standard,) = create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True)

    async def rpc(request: Request) -> Response:
        await request.body()
        if "json" not in request.headers.get("content-type", "json").lower():
            refusal = ContentTypeNotSupportedError("send application/json")
            return JSONResponse(build_error_response(None, refusal))
        body = None
        with suppress(ValueError, RecursionError):  # The SDK has the reply to these.
            body = await request.json()
        if _is_extension_call(body):
            return JSONResponse(await extensions.call(client, await request.json()))
        response: Response = await standard.endpoint(request)
        return response

    return [Route(path, rpc, methods=["POST"]) for path in {prefix or "/", prefix + "/"}]


def _is_extension_call(body: object) -> bool:
    return (
        isinstance(body, dict)
        and body.get("jsonrpc") == "2.0"
        and body.get("method") in extensions.METHODS
        and isinstance(body.get("id"), str | int | None)
    )


def _card_route(
    prefix: str, client: TaskClient, options: GatewayOptions, runtime: str | None
) -> Route:
    @lru_cache(maxsize=1)
    def modified(etag: str) -> str:
        return formatdate(usegmt=True)

    async def serve(request: Request) -> Response:
        try:
            connected = await client.connected()
        except BridgeError:
            return PlainTextResponse("Redis is unavailable", 503)
        url = (options.public_url or str(request.base_url)).rstrip("/") + (prefix or "/")
        built = card.build(url, connected, prompted_runtime(connected, runtime))
        (route,) = create_agent_card_routes(built, cache_control="private, max-age=10")
        response: Response = await route.endpoint(request)
        response.headers["Last-Modified"] = modified(response.headers["ETag"])
        return response

    return Route(prefix + CARD_PATH, serve)
