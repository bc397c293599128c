"""The HTTP routes of A2A: JSON-RPC and the Agent Card, each in the standard form and the hub's.

`/` and `/hub` serve all runtimes. `/runtimes/NAME` and `/runtimes/NAME/hub` serve one alone.
"""

from dataclasses import dataclass
from email.utils import formatdate
from functools import cached_property, lru_cache, partial
from typing import Any
from urllib.parse import quote

from a2a.server.jsonrpc_models import JSONParseError
from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH as CARD_PATH
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError, InvalidRequestError
from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from interrupt_bridge.client.tasks import TaskClient, runtime_for_messages
from interrupt_bridge.errors import BridgeError
from interrupt_bridge.gateway import json_limits
from interrupt_bridge.gateway.a2a import card, extensions, old_calls
from interrupt_bridge.gateway.a2a.handler import Handler
from interrupt_bridge.gateway.a2a.messages import MessageRouter
from interrupt_bridge.gateway.access import client_of
from interrupt_bridge.gateway.fanout import Fanout
from interrupt_bridge.notify.allowed_urls import AllowedUrls
from interrupt_bridge.settings import GatewayOptions

HUB = "/hub"
ONE_RUNTIME = "/runtimes/{runtime:path}"
PING_SECONDS = 3
"""Under the 5 s after which httpx, and so the SDK's client, gives up on a silent stream."""


@dataclass(frozen=True)
class Endpoints:
    fanout: Fanout
    options: GatewayOptions
    runtime: str | None
    """The one that gets the messages sent to `/`."""

    def routes(self) -> list[Route]:
        routes = []
        # A name may hold a slash, so the longer paths go first.
        for base in (HUB, "", ONE_RUNTIME + HUB, ONE_RUNTIME):
            hub = base.endswith(HUB)
            routes.append(Route(base + CARD_PATH, partial(self._card, hub)))
            for path in dict.fromkeys((base + "/", base or "/")):
                routes.append(Route(path, partial(self._rpc, hub), methods=["POST"]))
        return routes

    @cached_property
    def _push_allowed(self) -> AllowedUrls | None:
        return AllowedUrls(self.options.push_allow) if self.options.push_allow else None

    def _scope(self, request: Request) -> tuple[TaskClient, str | None]:
        """The client for this request, and the runtime that gets its messages."""
        client = client_of(request)
        if (name := request.path_params.get("runtime")) is None:
            # For a token that cannot see the usual one, its own only runtime stands in.
            return client, self.runtime if self.runtime and client.sees_runtime(
                self.runtime
            ) else None
        return client.within(lambda _, runtime: runtime == name), name

    async def _rpc(self, hub: bool, request: Request) -> Response:
        if "json" not in request.headers.get("content-type", "json").lower():
            refusal = ContentTypeNotSupportedError("send application/json")
            return JSONResponse(build_error_response(None, refusal))
        try:
            body = await request.json()
        except (ValueError, RecursionError) as error:
            return JSONResponse(build_error_response(None, JSONParseError(message=str(error))))
        if problem := json_limits.problem(body) or old_calls.problem(body):
            return JSONResponse(_refusal(body, problem))
        client, runtime = self._scope(request)
        if _is_extension_call(body):
            return JSONResponse(await extensions.call(client, body))
        handler = Handler(
            client,
            self.fanout,
            MessageRouter(client, self.options, runtime),
            self._push_allowed,
            hub=hub,
        )
        (standard,) = create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True)
        response: Response = await standard.endpoint(request)
        if isinstance(response, EventSourceResponse):
            response.ping_interval = PING_SECONDS
        return response

    async def _card(self, hub: bool, request: Request) -> Response:
        (client, runtime), alone = self._scope(request), request.path_params.get("runtime")
        try:
            connected = await client.connected()
            if alone is not None and not await client.knows(alone):
                return PlainTextResponse("There is no such runtime", 404)
        except BridgeError:
            return PlainTextResponse("Redis is unavailable", 503)
        path = (f"/runtimes/{quote(alone, safe='')}" if alone else "") + (HUB if hub else "")
        url = (self.options.public_url or str(request.base_url)).rstrip("/") + (path or "/")
        built = card.build(url, connected, runtime_for_messages(connected, runtime), alone)
        built.capabilities.push_notifications = bool(self.options.push_allow)
        (route,) = create_agent_card_routes(built, cache_control="private, max-age=10")
        response: Response = await route.endpoint(request)
        response.headers["Last-Modified"] = _first_served(response.headers["ETag"])
        return response


def _refusal(body: object, problem: str) -> dict[str, Any]:
    envelope = body | {"params": None} if isinstance(body, dict) else None
    if envelope is None or json_limits.problem(envelope):
        return build_error_response(None, InvalidRequestError(problem))
    call_id = envelope.get("id")
    return build_error_response(
        call_id if type(call_id) in (str, int) else None, InvalidParamsError(problem)
    )


def _is_extension_call(body: object) -> bool:
    return (
        isinstance(body, dict)
        and body.get("jsonrpc") == "2.0"
        and body.get("method") in extensions.METHODS
        and type(body.get("id")) in (str, int, type(None))
    )


@lru_cache(maxsize=256)
def _first_served(etag: str) -> str:
    """When this replica first served the card as it is now."""
    return formatdate(usegmt=True)
