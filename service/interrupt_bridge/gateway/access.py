"""The one place that decides who may use which route.

Whoever can answer a prompt can run commands on the agent's host. So a route is closed unless it is
listed here, and it reaches Redis only through `client_of`, which is narrowed to its caller.
"""

import json
from typing import Literal
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.routing import compile_path

from interrupt_bridge.client.grants import Grant, Level
from interrupt_bridge.client.tasks import TaskClient

Need = Level | Literal["nothing", "everything"]
"""`everything` is the right to read all runtimes of all streams."""

CARD = "/.well-known/agent-card.json"
ONE_RUNTIME = "/runtimes/{runtime:path}"
COOKIE = "bridge_sign_in"
INBOX, INBOX_API, INBOX_FILES = "/inbox", "/inbox/api/", "/inbox/static/"
PATHS: dict[str, Need] = {
    **dict.fromkeys((CARD, "/hub" + CARD, "/healthz", "/readyz"), "nothing"),
    **dict.fromkeys((INBOX, "/inbox/", "/inbox/sign-in", "/inbox/sign-out"), "nothing"),
    "/metrics": "everything",
    "/inbox/api/answer": "answer",
    "/inbox/api/cancel": "send",
}
METHODS: dict[Level, tuple[str, ...]] = {
    "read": (
        *("GetTask", "ListTasks", "SubscribeToTask", "GetExtendedAgentCard", "a2a.interrupt.list"),
        *("opencode.permissions.list", "opencode.questions.list"),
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
    return PATHS.get(path, "nothing" if path.startswith(INBOX_FILES) else "read")


def of_request(verb: str, path: str, body: bytes) -> Need:
    if path in PATHS or verb in ("GET", "HEAD"):
        return of_path(path)
    try:
        return _LEVEL_OF_METHOD[rest_method(verb, path) or json.loads(body)["method"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        return "send"


def permits(grant: Grant, need: Need, streams: list[str]) -> bool:
    if need == "everything":
        return all(map(grant.sees_all_of, streams))
    return need == "nothing" or grant.allows(need)


def takes_cookie(path: str) -> bool:
    return path.startswith(INBOX_API)


def is_from_another_site(request: Request, public_url: str | None) -> bool:
    """Whether a page that is not ours has made a browser post to the inbox.

    `SameSite` is not enough, since another port of this host counts as the same site.
    """
    if request.method in ("GET", "HEAD") or not request.scope["path"].startswith(INBOX):
        return False
    headers = request.headers
    # A form cannot send this type, and a script needs a leave that we never give.
    if not headers.get("content-type", "").startswith("application/json"):
        return True
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] != "same-origin"
    ours = headers.get("host"), urlsplit(public_url or "").netloc or None
    return "origin" in headers and headers["origin"].partition("://")[2] not in ours


def client_of(request: Request) -> TaskClient:
    client: TaskClient = request.scope["bridge.client"]
    return client
