"""The one place that decides who may use which route.

Whoever can answer a prompt can run commands on the agent's host. So a route is closed unless it is
listed here, and it reaches Redis only through `client_of`, which is narrowed to its caller.
"""

import json
from typing import Literal

from starlette.requests import HTTPConnection

from interrupt_bridge.client.grants import Grant, Level
from interrupt_bridge.client.tasks import TaskClient

Need = Level | Literal["nothing", "everything"]
"""`everything` is the right to read all runtimes of all streams."""

CARD = "/.well-known/agent-card.json"
PATHS: dict[str, Need] = {
    **dict.fromkeys((CARD, "/hub" + CARD, "/healthz", "/readyz"), "nothing"),
    "/metrics": "everything",
}
METHODS: dict[Level, tuple[str, ...]] = {
    "read": (
        *("GetTask", "ListTasks", "SubscribeToTask", "GetExtendedAgentCard", "a2a.interrupt.list"),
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
_LEVEL_OF_METHOD = {method: level for level, methods in METHODS.items() for method in methods}


def of_path(path: str) -> Need:
    """What is needed before the body is read."""
    return PATHS.get(path, "read")


def of_request(verb: str, path: str, body: bytes) -> Need:
    if path in PATHS:
        return PATHS[path]
    if verb in ("GET", "HEAD"):
        return "read"
    try:
        return _LEVEL_OF_METHOD[json.loads(body)["method"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        return "send"


def permits(grant: Grant, need: Need, streams: list[str]) -> bool:
    if need == "everything":
        return all(map(grant.sees_all_of, streams))
    return need == "nothing" or grant.allows(need)


def client_of(request: HTTPConnection) -> TaskClient:
    client: TaskClient = request.scope["bridge.client"]
    return client
