"""The HTTP routes of A2A: its calls and the Agent Card, each in the standard form and the hub's.

`/` and `/hub` serve all runtimes. `/runtimes/NAME` and `/runtimes/NAME/hub` serve one alone.
The standard form has HTTP+JSON beside JSON-RPC.
"""

from contextlib import suppress
from dataclasses import dataclass
from email.utils import formatdate
from functools import cached_property, lru_cache, partial
from typing import cast
from urllib.parse import quote

from a2a.extensions.common import HTTP_EXTENSION_HEADER, get_requested_extensions
from a2a.server.routes import create_agent_card_routes, create_rest_routes
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH as CARD_PATH
from a2a.utils.constants import VERSION_HEADER
from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from interrupt_bridge.client import runtimes
from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.errors import BridgeError
from interrupt_bridge.gateway.a2a import bindings, card
from interrupt_bridge.gateway.a2a.handler import Handler
from interrupt_bridge.gateway.a2a.messages import MessageRouter
from interrupt_bridge.gateway.access import ONE_RUNTIME, client_of
from interrupt_bridge.gateway.fanout import Fanout
from interrupt_bridge.notify.allowed_urls import AllowedUrls
from interrupt_bridge.settings.services import GatewayOptions

HUB = "/hub"
PING_SECONDS = 3
"""Under the 5 s after which httpx, and so the SDK's client, gives up on a silent stream."""


@dataclass(frozen=True)
class Endpoints:
    fanout: Fanout
    options: GatewayOptions
    runtime: str | None
    """The one that gets the messages sent to `/`."""

    def routes(self) -> list[Route]:
        # A name may hold a slash, so the longer paths go first. `access` relies on this order.
        routes = [
            Route(
                base + sdk.path,
                partial(self._call, False, sdk.name),
                methods=list(sdk.methods or ()),
            )
            for base in ("", ONE_RUNTIME)
            # Only the paths are taken from these. The last is a mount for tenants, and is left out.
            for sdk in create_rest_routes(cast(Handler, None))
            if isinstance(sdk, Route)
        ]
        for base in (HUB, "", ONE_RUNTIME + HUB, ONE_RUNTIME):
            hub = base.endswith(HUB)
            routes.append(Route(base + CARD_PATH, partial(self._card, hub)))
            for path in dict.fromkeys((base + "/", base or "/")):
                routes.append(Route(path, partial(self._call, hub, None), methods=["POST"]))
        return routes

    @cached_property
    def _push_allowed(self) -> AllowedUrls | None:
        return AllowedUrls(self.options.push_allow) if self.options.push_allow else None

    def _scope(self, request: Request) -> tuple[Client, str | None]:
        """The client for this request, and the runtime that gets its messages."""
        client = client_of(request)
        if (name := request.path_params.get("runtime")) is None:
            # For a token that cannot see the usual one, its own only runtime stands in.
            usual, scope = self.runtime, client.scope
            seen = usual and any(scope.sees(stream, usual) for stream in scope.stores)
            return client, usual if seen else None
        return client.narrowed(client.scope.within(lambda _, runtime: runtime == name)), name

    async def _call(self, hub: bool, rest_operation: str | None, request: Request) -> Response:
        request = _with_version(request)
        client, runtime = self._scope(request)
        router = MessageRouter(client, self.options, runtime, hub=hub)
        handler = Handler(client, self.fanout, router, self._push_allowed, hub=hub)
        in_effect = await _in_effect(request, client, runtime)
        if rest_operation:
            response = await bindings.rest(request, handler, rest_operation)
        else:
            response = await bindings.json_rpc(request, handler, client)
        response.headers.update(in_effect)
        if isinstance(response, EventSourceResponse):
            response.ping_interval = PING_SECONDS
        return response

    async def _card(self, hub: bool, request: Request) -> Response:
        (client, runtime), alone = self._scope(request), request.path_params.get("runtime")
        try:
            connected = await runtimes.connected(client.scope)
            if alone is not None and not await runtimes.is_known(client.scope, alone):
                return PlainTextResponse("There is no such runtime", 404)
        except BridgeError:
            return PlainTextResponse("Redis is unavailable", 503)
        path = (f"/runtimes/{quote(alone, safe='')}" if alone else "") + (HUB if hub else "")
        url = (self.options.public_url or str(request.base_url)).rstrip("/") + path
        interfaces = {"JSONRPC": url if path else url + "/"} | ({} if hub else {"HTTP+JSON": url})
        recipient = runtimes.for_messages(connected, runtime)
        built = card.build(
            interfaces, connected, recipient, alone, push=bool(self.options.push_allow)
        )
        (route,) = create_agent_card_routes(built, cache_control="private, max-age=10")
        response: Response = await route.endpoint(request)
        response.headers["Last-Modified"] = _first_served(response.headers["ETag"])
        return response


def _with_version(request: Request) -> Request:
    """A2A lets a client give its version in the query, and the SDK reads only the header."""
    version = request.query_params.get(VERSION_HEADER)
    if version and VERSION_HEADER not in request.headers:
        header = VERSION_HEADER.lower().encode(), version.encode()
        return Request(
            {**request.scope, "headers": [*request.scope["headers"], header]}, request.receive
        )
    return request


async def _in_effect(request: Request, client: Client, runtime: str | None) -> dict[str, str]:
    """The header that names those of the extensions asked for which the card offers."""
    # A2A 0.3 has the second name.
    for header in (HTTP_EXTENSION_HEADER, f"X-{HTTP_EXTENSION_HEADER}"):
        if asked := get_requested_extensions(request.headers.getlist(header)):
            with suppress(BridgeError):  # The call itself reports an outage.
                connected = await runtimes.connected(client.scope)
                offered = card.extensions(connected, runtimes.for_messages(connected, runtime))
                if uris := [each["uri"] for each in offered if each["uri"] in asked]:
                    return {header: ", ".join(uris)}
    return {}


@lru_cache(maxsize=256)
def _first_served(etag: str) -> str:
    """When this replica first served the card as it is now."""
    return formatdate(usegmt=True)
