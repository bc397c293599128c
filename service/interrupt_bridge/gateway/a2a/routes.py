"""The HTTP routes of A2A: JSON-RPC and the Agent Card, each at `/` and at `/hub`."""

from contextlib import suppress
from email.utils import formatdate
from functools import lru_cache

from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH as CARD_PATH
from a2a.utils.errors import ContentTypeNotSupportedError
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from interrupt_bridge.client.tasks import TaskClient
from interrupt_bridge.errors import BridgeError
from interrupt_bridge.gateway.a2a import card, extensions
from interrupt_bridge.gateway.a2a.handler import Handler
from interrupt_bridge.gateway.a2a.messages import MessageRouter, runtime_for_messages
from interrupt_bridge.gateway.fanout import Fanout
from interrupt_bridge.settings import GatewayOptions

HUB = "/hub"
CARD_PATHS = (CARD_PATH, HUB + CARD_PATH)


def a2a_routes(
    client: TaskClient, fanout: Fanout, options: GatewayOptions, runtime: str | None
) -> list[Route]:
    router, routes = MessageRouter(client, options, runtime), []
    for prefix in ("", HUB):
        handler = Handler(client, fanout, router, hub=prefix == HUB)
        routes += _rpc_routes(prefix, client, handler)
        routes.append(_card_route(prefix, client, options, runtime))
    return routes


def _rpc_routes(prefix: str, client: TaskClient, handler: Handler) -> list[Route]:
    (standard,) = create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True)

    async def rpc(request: Request) -> Response:
        # Read it here, so that a body that is too large gets a 413 and not a JSON-RPC error.
        await request.body()
        if "json" not in request.headers.get("content-type", "json").lower():
            refusal = ContentTypeNotSupportedError("send application/json")
            return JSONResponse(build_error_response(None, refusal))
        body = None
        with suppress(ValueError, RecursionError):  # The SDK reports invalid JSON, below.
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
        """When this replica first served the card as it is now."""
        return formatdate(usegmt=True)

    async def serve(request: Request) -> Response:
        try:
            connected = await client.connected()
        except BridgeError:
            return PlainTextResponse("Redis is unavailable", 503)
        url = (options.public_url or str(request.base_url)).rstrip("/") + (prefix or "/")
        built = card.build(url, connected, runtime_for_messages(connected, runtime))
        (route,) = create_agent_card_routes(built, cache_control="private, max-age=10")
        response: Response = await route.endpoint(request)
        response.headers["Last-Modified"] = modified(response.headers["ETag"])
        return response

    return Route(prefix + CARD_PATH, serve)
