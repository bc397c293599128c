"""The one place that decides who may use which route.

Whoever can answer a prompt can run commands on the agent's host. So a route is closed unless it is
listed here or in the API's table, and it reaches Redis only through `client_of`, which is narrowed
to its caller.
"""

import json
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection, Request
from starlette.routing import compile_path

from interrupt_bridge.client.grants import Grant, Level
from interrupt_bridge.client.interrupts import Client
from interrupt_bridge.gateway.api import table
from interrupt_bridge.gateway.api.table import Need
from interrupt_contracts import api, link

CARD = "/.well-known/agent-card.json"
ONE_RUNTIME = "/runtimes/{runtime:path}"
INBOX_FILES = "/inbox/static/"
BROWSER_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; base-uri 'none';"
    " form-action 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " manifest-src 'self'; worker-src 'self'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
PATHS: dict[str, Need] = {
    **dict.fromkeys((CARD, "/hub" + CARD, "/healthz", "/readyz"), "nothing"),
    **dict.fromkeys(("/inbox", "/inbox/"), "nothing"),
    "/metrics": "everything",
}
WEBSOCKETS: dict[str, Need] = {
    link.PATH: "connect",
    **{each.path: each.need for each in table.ENDPOINTS if each.is_live},
}
METHODS: dict[Level, tuple[str, ...]] = {
    "read": (
        *("GetTask", "ListTasks", "SubscribeToTask", "GetExtendedAgentCard", "a2a.interrupt.list"),
        *("opencode.permissions.list", "opencode.questions.list"),
        *("opencode.sessions.list", "opencode.sessions.messages.list"),
        *("tasks/get", "tasks/resubscribe", "agent/getAuthenticatedExtendedCard"),
        # A push configuration tells no more than a subscription does.
        *(f"{verb}TaskPushNotificationConfig" for verb in ("Create", "Get", "Delete")),
        "ListTaskPushNotificationConfigs",
        *(f"tasks/pushNotificationConfig/{verb}" for verb in ("set", "get", "list", "delete")),
    ),
    "answer": (
        *("a2a.interrupt.permission.reply", "a2a.interrupt.question.reply"),
        "a2a.interrupt.question.reject",
        # A message may be an answer. If it would begin a task, the client asks for `send`.
        *("SendMessage", "SendStreamingMessage", "message/send", "message/stream"),
    ),
    "send": ("CancelTask", "tasks/cancel"),
}
_PUSHES = "/tasks/{id}/pushNotificationConfigs"
REST = {
    ("POST", "/message:send"): "SendMessage",
    ("POST", "/message:stream"): "SendStreamingMessage",
    ("GET", "/tasks"): "ListTasks",
    ("GET", "/tasks/{id}"): "GetTask",
    ("POST", "/tasks/{id}:subscribe"): "SubscribeToTask",
    ("POST", "/tasks/{id}:cancel"): "CancelTask",
    ("POST", _PUSHES): "CreateTaskPushNotificationConfig",
    ("GET", _PUSHES): "ListTaskPushNotificationConfigs",
    ("GET", _PUSHES + "/{push_id}"): "GetTaskPushNotificationConfig",
    ("DELETE", _PUSHES + "/{push_id}"): "DeleteTaskPushNotificationConfig",
    ("GET", "/extendedAgentCard"): "GetExtendedAgentCard",
}
"""A route of HTTP+JSON needs what its method does."""
LARGE_READS = {
    *("GetTask", "ListTasks", "SubscribeToTask", "tasks/get", "tasks/resubscribe"),
    *("a2a.interrupt.list", "opencode.permissions.list", "opencode.questions.list"),
    *("opencode.sessions.list", "opencode.sessions.messages.list"),
}
"""The methods whose replies have no small bound."""
_LEVEL_OF_METHOD = {method: level for level, methods in METHODS.items() for method in methods}
# Matched as the router matches them, so that no request is judged as one thing and run as another.
_REST_PATTERNS = [
    (verb, compile_path(base + path)[0], method)
    for (verb, path), method in REST.items()
    for base in ("", ONE_RUNTIME)
]


def rest_method(verb: str, path: str) -> str | None:
    return next((m for v, pattern, m in _REST_PATTERNS if v == verb and pattern.match(path)), None)


def of_path(path: str) -> Need:
    """What is needed before the body is read."""
    if endpoints := table.at(path):
        return next((each.need for each in endpoints if each.need != "nothing"), "nothing")
    return PATHS.get(path, "nothing" if path.startswith(INBOX_FILES) else "read")


def method_of(verb: str, path: str, body: bytes) -> str | None:
    """The A2A method that a request calls."""
    if path in PATHS or is_api(path):
        return None
    if verb in ("GET", "HEAD"):
        return rest_method("GET", path)
    try:
        method = rest_method(verb, path) or json.loads(body)["method"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return method if isinstance(method, str) else None


def of_request(verb: str, path: str, method: str | None) -> Need:
    if endpoint := table.find(verb, path):
        return endpoint.need
    if path in PATHS or is_api(path) or verb in ("GET", "HEAD"):
        return of_path(path)
    return _LEVEL_OF_METHOD.get(method or "", "send")


def permits(grant: Grant, need: Need, streams: list[str]) -> bool:
    if need == "everything":
        return grant.allows("read") and all(map(grant.sees_all_of, streams))
    if need == "nothing" or need == "token":
        return True
    return grant.allows(need)


def is_large_read(verb: str, path: str, method: str | None) -> bool:
    endpoint = table.find(verb, path)
    return endpoint.is_large if endpoint else method in LARGE_READS


def is_api(path: str) -> bool:
    """Only the API takes a browser's sign-in."""
    return path.startswith(api.PREFIX)


def is_from_another_site(request: Request, public_url: str | None) -> bool:
    """Whether a page that is not ours has made a browser post to the API.

    `SameSite` is not enough, since another port of this host counts as the same site.
    """
    if request.method in ("GET", "HEAD") or not is_api(request.scope["path"]):
        return False
    headers = request.headers
    # A form cannot send this type, and a script needs a CORS preflight, which we never grant.
    if not headers.get("content-type", "").startswith("application/json"):
        return True
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] != "same-origin"
    ours = headers.get("host"), urlsplit(public_url or "").netloc or None
    return "origin" in headers and headers["origin"].partition("://")[2] not in ours


def client_of(request: HTTPConnection) -> Client:
    client: Client = request.scope["bridge.client"]
    return client
