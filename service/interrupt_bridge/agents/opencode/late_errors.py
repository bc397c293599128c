"""Puts a crash's error before its idle. OpenCode sends it after, when the task has completed."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

WAIT_SECONDS = 1.0
"""How long an idle waits for an error. Only its own session's events wait with it."""
EXPLAINED_SECONDS = 0.05
"""The same, if the model had finished. The error of a crash follows within milliseconds."""


@dataclass(frozen=True)
class Heard:
    """One event of /global/event. Its `kind` is empty if it could not be read."""

    raw: str
    kind: str = ""
    body: dict[str, Any] = field(default_factory=dict)
    envelope: dict[str, Any] = field(default_factory=dict)
    session: str = ""
    idle: bool = False
    """It is a `session.status` that says idle."""

    @classmethod
    def parse(cls, raw: str) -> "Heard":
        try:
            envelope = json.loads(raw)
            kind, body = envelope["payload"]["type"], envelope["payload"].get("properties", {})
            idle = kind == "session.status" and body["status"]["type"] == "idle"
            return cls(raw, str(kind), body, envelope, str(body.get("sessionID") or ""), idle)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return cls(raw)


class LateErrors:
    def __init__(self) -> None:
        self._explained: set[str] = set()
        """Sessions whose next idle has a reason: the model has finished, or an error has come."""
        self._held: dict[str, tuple[float, list[Heard]]] = {}

    async def reorder(self, stream: AsyncIterator[str]) -> AsyncGenerator[Heard, None]:
        upcoming = asyncio.ensure_future(anext(stream, None))
        try:
            while True:
                first = min(self._held.items(), key=lambda each: each[1][0], default=None)
                wait = max(first[1][0] - monotonic(), 0) if first else None
                await asyncio.wait([upcoming], timeout=wait)
                if not upcoming.done():
                    ready = self._release(first[0]) if first else []
                elif (raw := upcoming.result()) is None:
                    return
                else:
                    ready = self._take(Heard.parse(raw))
                    if first and first[1][0] <= monotonic():
                        ready += self._release(first[0])
                    upcoming = asyncio.ensure_future(anext(stream, None))
                for heard in ready:
                    yield heard
        finally:
            upcoming.cancel()
            upcoming.add_done_callback(lambda done: done.cancelled() or done.exception())

    def _take(self, heard: Heard) -> list[Heard]:
        session, kind = heard.session, heard.kind
        if len(self._explained) > 10_000:
            self._explained.clear()
        if heard.idle or kind == "session.idle":
            wait = EXPLAINED_SECONDS if session in self._explained else WAIT_SECONDS
            self._held.setdefault(session, (monotonic() + wait, []))[1].append(heard)
            return []
        if kind == "session.error":
            self._explained.add(session)
            return [heard, *self._release(session)]
        if kind == "message.updated" and (info := heard.body.get("info")):
            if info.get("role") == "assistant":
                finished = info.get("finish") not in (None, "tool-calls") or "error" in info
                (self._explained.add if finished else self._explained.discard)(session)
            elif "summary" not in info:  # A person's message comes again later, with a summary.
                self._explained.discard(session)
        if kind in ("session.status", "session.deleted") or kind.endswith(".asked"):
            return [*self._release(session), heard]
        return [heard]

    def _release(self, session: str) -> list[Heard]:
        return self._held.pop(session, (0, []))[1]
