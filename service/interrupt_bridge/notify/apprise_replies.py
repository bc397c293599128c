"""What became of each request of an Apprise plugin. Apprise itself tells only that it failed."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any

import requests

from interrupt_bridge.notify.failures import TEMPORARY, SendFailure, refusal


@dataclass
class Attempt:
    reached: set[str]
    """The recipients that have the message, from earlier attempts too."""
    failures: list[SendFailure] = field(default_factory=list)
    status: int = 0
    """Of the last reply that was no failure."""

    def failure(self) -> SendFailure:
        """Why Apprise has reported one."""
        # A recipient that has not answered may have the message, and would get it again.
        unanswered = [each for each in self.failures if each.final and not each.status]
        passing = [each for each in self.failures if not each.final]
        if self.failures:
            return (unanswered or passing or self.failures)[-1]
        if self.status:
            return SendFailure(
                f"the service reported an error, with HTTP {self.status}", final=True
            )
        return SendFailure("no connection, or the service refused it")


ATTEMPT: ContextVar[Attempt] = ContextVar("attempt")


def watch(service: Any) -> None:
    """From now on, this service notes its replies and its recipients in `ATTEMPT`."""
    sys.modules[type(service).__module__].requests = _WatchedRequests()  # type: ignore[attr-defined]
    # Plugins call these for each recipient. Apprise keeps them only within one call of its own.
    service.is_delivered, service.mark_delivered = _is_delivered, _mark_delivered


def _is_delivered(key: object, per_message: bool = False) -> bool:
    return not per_message and repr(key) in ATTEMPT.get().reached


def _mark_delivered(key: object, per_message: bool = False) -> None:
    if not per_message:  # That is an icon, and no recipient.
        ATTEMPT.get().reached.add(repr(key))


class _WatchedRequests:
    """Stands for `requests` in one plugin's module, so that no other user of it is touched."""

    def __getattr__(self, name: str) -> Any:
        if name in ("request", "get", "post", "put", "patch"):
            return partial(_call, getattr(requests, name))
        return getattr(requests, name)


def _call(request: Callable[..., Any], *arguments: Any, timeout: Any = None, **options: Any) -> Any:
    began, replies = monotonic(), list[requests.Response]()
    hooks = {"response": [lambda reply, **_: replies.append(reply), _keep_the_message]}
    failure = None
    try:
        return request(*arguments, timeout=timeout, hooks=hooks, **options)
    except requests.RequestException as error:
        failure = SendFailure(f"no connection ({type(error).__name__})")
        # A stalled TLS handshake has the same error, but after the shorter time for connecting.
        limit = timeout[1] if isinstance(timeout, tuple) else timeout
        if isinstance(error, requests.ReadTimeout) and monotonic() - began >= limit:
            failure = SendFailure(f"no answer within {limit:g} s", final=True)
        raise
    finally:
        _note(replies[-1] if replies else None, failure)


def _keep_the_message(reply: requests.Response, **_: object) -> None:
    """`requests` would follow such a redirect without the body, and report what that gets."""
    if reply.status_code in (301, 302, 303) and reply.request.body:
        reply.headers.pop("location", None)


def _note(reply: requests.Response | None, failure: SendFailure | None) -> None:
    attempt = ATTEMPT.get(Attempt(set()))  # A plugin may log out as it is deleted.
    if reply is not None and reply.status_code < 300:
        attempt.status = reply.status_code  # Even if its body then broke off.
    elif failure:
        attempt.failures.append(failure)
    elif reply is not None:
        refused = refusal(reply.status_code, reply.headers.get("Retry-After", ""))
        refused.final = refused.status < 500 and refused.status not in TEMPORARY
        attempt.failures.append(refused)
