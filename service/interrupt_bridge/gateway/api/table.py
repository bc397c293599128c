"""The API's routes. The router, the guard and `contracts/openapi.json` are all made from this."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel
from starlette.responses import Response
from starlette.routing import compile_path

from interrupt_bridge.client.asks import Asks
from interrupt_bridge.client.grants import Right
from interrupt_bridge.client.operations.on_redis import OnRedis
from interrupt_bridge.gateway.api import devices, handlers, history, lines, sessions, sign_in
from interrupt_bridge.gateway.api.call import Call
from interrupt_contracts import api, asks
from interrupt_contracts.history import HistoryRecord
from interrupt_contracts.sessions import SessionPage, SessionTurns
from interrupt_contracts.updates import LogEntry

Need = Right | Literal["nothing", "token", "everything"]
"""`token` is any valid one. `everything` is the right to read all runtimes of all streams."""
Handler = Callable[[Call, Any], Awaitable[BaseModel | Response]]
JSON = "application/json"


@dataclass(frozen=True)
class Endpoint:
    verb: Literal["GET", "POST", "DELETE"]
    name: str
    """Its path below the prefix. A part in braces is a field of `request`."""
    need: Need
    handler: Handler
    _: KW_ONLY
    summary: str
    request: type[BaseModel]
    """Read from the body of a POST, and otherwise from the query."""
    reply: Any
    """A model. For JSON Lines, the model or union of models of a line."""
    media_type: str = JSON
    is_large: bool = False
    """Its reply has no small bound, so a token has only some under way at once."""

    @property
    def path(self) -> str:
        return api.PREFIX + self.name

    @property
    def is_live(self) -> bool:
        """Its events are also served over a WebSocket, at the same path."""
        return self.media_type == "text/event-stream"

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return compile_path(self.path)[0]


def _operation(method: Callable[[OnRedis, Any], Awaitable[BaseModel]]) -> Handler:
    return lambda call, request: method(call.bridge, request)


def _asking(method: Callable[[Asks, Any], Awaitable[BaseModel]]) -> Handler:
    return lambda call, request: method(Asks(call.bridge.client.scope), request)


# fmt: off
ENDPOINTS = (
    Endpoint(
        "GET", "me", "token", handlers.me,
        summary="The token's name and rights, and the runtimes that it sees",
        request=api.Where, reply=api.Me,
    ),
    Endpoint(
        "GET", "doubts", "read", _operation(OnRedis.doubts),
        summary="Why `pending` may be incomplete",
        request=api.Where, reply=api.Doubts,
    ),
    Endpoint(
        "GET", "pending", "read", handlers.pending,
        summary="The prompts that wait, oldest first",
        request=api.Where, reply=api.Waiting, media_type=lines.MEDIA_TYPE, is_large=True,
    ),
    Endpoint(
        "GET", "prompt", "read", _operation(OnRedis.prompt),
        summary="One prompt that waits. If it does not, the error says how it ended.",
        request=api.WhichPrompt, reply=api.Waiting,
    ),
    Endpoint(
        "POST", "answer", "answer", _operation(OnRedis.answer),
        summary="Answer a prompt, and wait until its runtime has taken the answer",
        request=api.Answer, reply=api.Answered,
    ),
    Endpoint(
        "GET", "events", "read", handlers.events,
        summary="Server-sent events: `waiting` and `ready`, then each `change`, and `health`",
        request=api.Where, reply=str, media_type="text/event-stream",
    ),
    Endpoint(
        "POST", "send", "send", _operation(OnRedis.send),
        summary="Send an agent a message, which begins a task or steers a running one",
        request=api.Message, reply=api.Sent,
    ),
    Endpoint(
        "GET", "sessions", "read", _operation(OnRedis.sessions),
        summary="Sessions, newest first, a page at a time",
        request=api.WhichSessions, reply=SessionPage,
    ),
    Endpoint(
        "GET", "sessions/events", "read", sessions.follow_list,
        summary="Server-sent events: `sessions`, that page now and after each change, and `alive`",
        request=api.WhichSessions, reply=str, media_type="text/event-stream",
    ),
    Endpoint(
        "GET", "session", "read", sessions.one,
        summary="One session's latest turns, with their messages, output and prompts",
        request=api.WhichSession, reply=SessionTurns, is_large=True,
    ),
    Endpoint(
        "GET", "session/events", "read", sessions.follow_one,
        summary="Server-sent events: `session`, that reply now and after each change, and `alive`",
        request=api.WhichSession, reply=str, media_type="text/event-stream",
    ),
    Endpoint(
        "POST", "away", "send", _operation(OnRedis.away),
        summary="Say that the person has left a machine, or is back",
        request=api.Away, reply=api.AwaySet,
    ),
    Endpoint(
        "GET", "updates", "read", handlers.updates,
        summary="A task's updates and output, until it has ended",
        request=api.TaskAfter, reply=LogEntry, media_type=lines.MEDIA_TYPE, is_large=True,
    ),
    Endpoint(
        "GET", "output", "read", handlers.output,
        summary="The end of a task's output",
        request=api.WhichTask, reply=handlers.Output, is_large=True,
    ),
    Endpoint(
        "POST", "cancel", "send", _operation(OnRedis.cancel),
        summary="Cancel a task, and wait until it has ended",
        request=api.WhichTask, reply=api.Done,
    ),
    Endpoint(
        "POST", "dismiss", "answer", _operation(OnRedis.dismiss),
        summary="Forget a runtime that is offline",
        request=api.WhichRuntime, reply=api.Done,
    ),
    Endpoint(
        "POST", "asks", "ask", _asking(Asks.ask),
        summary="Ask a person. The same `id` again is the same prompt, or gives its decision.",
        request=asks.Ask, reply=asks.AskDecision,
    ),
    Endpoint(
        "GET", "asks/{id}", "ask", _asking(Asks.decision),
        summary="How one of the token's asks stands",
        request=asks.AwaitedAsk, reply=asks.AskDecision,
    ),
    Endpoint(
        "DELETE", "asks/{id}", "ask", _asking(Asks.withdraw),
        summary="Withdraw an ask. One that has been decided stays so.",
        request=asks.WhichAsk, reply=asks.AskDecision,
    ),
    Endpoint(
        "GET", "history", "read", history.search,
        summary="Search the history, newest first, a page at a time",
        request=history.Search, reply=history.SearchResult, is_large=True,
    ),
    Endpoint(
        "GET", "history.csv", "read", history.as_csv,
        summary="All that a search of the history finds, as CSV",
        request=history.Search, reply=str, media_type="text/csv", is_large=True,
    ),
    Endpoint(
        "GET", "history-names", "read", history.names,
        summary="The runtimes and the people that the history has records of",
        request=api.Where, reply=history.OnRecord, is_large=True,
    ),
    Endpoint(
        "GET", "history.jsonl", "read", handlers.records,
        summary="The history's records, oldest first",
        request=api.WhichRecords, reply=HistoryRecord | api.Unreadable,
        media_type=lines.MEDIA_TYPE, is_large=True,
    ),
    Endpoint(
        "GET", "completeness", "read", _operation(OnRedis.completeness),
        summary="From when the history lacks no record",
        request=api.Where, reply=api.Completeness,
    ),
    Endpoint(
        "POST", "sign-in", "nothing", sign_in.begin,
        summary="For a browser: exchange a token or a pairing code for a cookie and its key",
        request=sign_in.Credentials, reply=sign_in.SignedIn,
    ),
    Endpoint(
        "POST", "sign-out", "nothing", sign_in.end,
        summary="End a browser's sign-in",
        request=api.Done, reply=api.Done,
    ),
    Endpoint(
        "POST", "renew", "read", sign_in.renew,
        summary="Make a browser's sign-in last for 14 days from now",
        request=api.Done, reply=api.Done,
    ),
    Endpoint(
        "POST", "pair", "read", devices.pair,
        summary="Make a code that signs one more browser in with the caller's token",
        request=devices.Page, reply=devices.Pairing,
    ),
    Endpoint(
        "GET", "devices", "read", devices.listed,
        summary="The browsers that are signed in with the caller's token",
        request=api.Done, reply=devices.DeviceList,
    ),
    Endpoint(
        "POST", "end-device", "read", devices.end,
        summary="Sign one of them out",
        request=devices.WhichDevice, reply=api.Done,
    ),
    Endpoint(
        "GET", "push-key", "read", devices.push_key,
        summary="The public key of Web Push",
        request=api.Done, reply=devices.PushKey,
    ),
    Endpoint(
        "POST", "push-on", "read", devices.subscribe,
        summary="For a browser: get notices by Web Push, until its sign-in ends",
        request=devices.BrowserSubscription, reply=api.Done,
    ),
    Endpoint(
        "POST", "push-off", "read", devices.unsubscribe,
        summary="For a browser: get no more of them",
        request=api.Done, reply=api.Done,
    ),
    Endpoint(
        "POST", "push-test", "read", devices.send_test,
        summary="For a browser: send it a test, and say whether its push service took that",
        request=api.Done, reply=api.Done,
    ),
)
# fmt: on


def at(path: str) -> list[Endpoint]:
    """Matched as the router matches them."""
    if not path.startswith(api.PREFIX):
        return []
    return [each for each in ENDPOINTS if each.pattern.match(path)]


def find(verb: str, path: str) -> Endpoint | None:
    verb = "GET" if verb == "HEAD" else verb
    return next((each for each in at(path) if each.verb == verb), None)
