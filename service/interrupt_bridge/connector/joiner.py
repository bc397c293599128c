"""Joins a part's deltas. An entry costs Redis about a kilobyte, however few words it holds."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from interrupt_bridge.events import builders as build
from interrupt_bridge.events.builders import NewEvent

WINDOW_SECONDS = 0.25
MOST_CHARACTERS = 64 * 1024
"""So much text goes without waiting, which keeps an entry small."""


@dataclass
class _Window:
    """The time after a delta has gone, in which the part's next ones are held."""

    first: NewEvent
    part_id: str
    timer: asyncio.TimerHandle
    texts: list[str] = field(default_factory=list)
    length: int = 0


class Joiner:
    """A part's first delta goes at once. A session's events stay in their order."""

    def __init__(self, emit: Callable[[NewEvent], None]) -> None:
        self._emit = emit
        self._windows: dict[str, _Window] = {}
        """By session."""

    def __len__(self) -> int:
        return sum(bool(window.texts) for window in self._windows.values())

    def put(self, event: NewEvent) -> None:
        session, delta = event.session, event.delta
        # A subagent's ask belongs after its root's text, and only the worker knows that root.
        if session is None or event.asks:
            self.release()
        elif window := self._windows.get(session):
            if delta and delta.part_id == window.part_id:
                window.texts.append(delta.text)
                window.length += len(delta.text)
                if window.length >= MOST_CHARACTERS:
                    self._send(session)
                return
            self._send(session)
            if delta:
                self._windows.pop(session).timer.cancel()
        self._emit(event)
        if session and delta:
            self._windows[session] = _Window(event, delta.part_id, self._timer(session))

    def release(self) -> None:
        """Let go of all that is held."""
        for session in self._windows:
            self._send(session)

    def _timer(self, session: str) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(WINDOW_SECONDS, self._on_time, session)

    def _on_time(self, session: str) -> None:
        if (window := self._windows[session]).texts:
            self._send(session)
            window.timer = self._timer(session)
        else:
            del self._windows[session]

    def _send(self, session: str) -> None:
        if (window := self._windows[session]).texts:
            joined = build.text_delta(session, window.part_id, "".join(window.texts))
            window.texts, window.length = [], 0
            self._emit(replace(window.first, json=joined.json, delta=joined.delta))
