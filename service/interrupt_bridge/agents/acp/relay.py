"""Passes lines between an editor and its agent, and lets the bridge answer a request first.

Each direction has a thread that only reads, looks and writes. So whatever happens to Redis or to
the event loop, the editor works as if the proxy were not there.
"""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import IO, Literal

from interrupt_bridge.agents.acp import messages
from interrupt_bridge.agents.acp.dialogs import Dialogs
from interrupt_bridge.agents.kit import oversized
from interrupt_bridge.agents.kit.json_fields import Json
from interrupt_bridge.agents.kit.json_limits import MAX_BYTES, is_too_large
from interrupt_bridge.agents.kit.json_rpc import Message, id_key

Side = Literal["editor", "agent"]


class Relay:
    def __init__(
        self, to_editor: IO[bytes], to_agent: IO[bytes], heard: Callable[[Side, Message], None]
    ) -> None:
        """`heard` is told of each message that was passed on, from either thread, in order."""
        self._to_editor, self._to_agent, self._heard = to_editor, to_agent, heard
        self._editor_lock = threading.Lock()
        self._agent_lock = threading.Lock()
        """Held from deciding who answers until that is written: no answer may follow a cancel."""
        self._dialogs = Dialogs()

    def from_agent(self, lines: IO[bytes]) -> None:
        with suppress(OSError, ValueError):
            for start, message in _messages(lines):
                line = self._for_editor(start, message) if message else start
                with self._editor_lock:
                    # Told first, or the editor's reply could be heard before the request.
                    if message:
                        self._heard("agent", message)
                    _write(self._to_editor, line)
                    for piece in _rest_of_line(start, lines):
                        _write(self._to_editor, piece)

    def from_editor(self, lines: IO[bytes]) -> None:
        with suppress(OSError, ValueError):
            for start, message in _messages(lines):
                with self._agent_lock:
                    line = self._for_agent(start, message) if message else start
                    _write(self._to_agent, line)
                    for piece in _rest_of_line(start, lines):
                        _write(self._to_agent, piece if line else b"")
        with self._agent_lock, suppress(OSError):
            self._dialogs.leave_to_editor()
            self._to_agent.close()

    def answer(self, request_id: str, request: Message, result: Json) -> bool:
        """It blocks. False if the editor has answered, or the request is over."""
        with self._agent_lock:
            if (dialog_id := self._dialogs.take(request_id, request)) is None:
                return False
            try:
                _write(self._to_agent, messages.response(request_id, result=result))
            except (OSError, ValueError):
                return False
        with self._editor_lock, suppress(OSError, ValueError):
            _write(self._to_editor, _withdrawal(dialog_id))
        return True

    def _for_editor(self, line: bytes, message: Message) -> bytes:
        if message.method == messages.WITHDRAW:
            request_id = id_key(message.params.get("requestId"))
            dialog_id = self._dialogs.withdraw(request_id)
            return line if dialog_id == request_id else _withdrawal(dialog_id)
        if message.method and message.id is not None:
            return _with_id(line, message, self._dialogs.open(message.id, message))
        return line

    def _for_agent(self, line: bytes, message: Message) -> bytes:
        """Empty if the message is to be dropped."""
        if message.method == "session/cancel":
            self._dialogs.leave_to_editor(message.session)
        elif not message.method and message.id is not None:
            if (request_id := self._dialogs.replied(message.id)) is None:
                return b""
            line = _with_id(line, message, request_id)
            message = replace(message, body=message.body | {"id": json.loads(request_id)})
        self._heard("editor", message)
        return line


def _messages(lines: IO[bytes]) -> Iterator[tuple[bytes, Message | None]]:
    """Each line, or only its start if it is too long. The caller must then read the rest."""
    while start := lines.readline(MAX_BYTES + 1):
        if is_too_large(start):
            yield start, oversized.outline(start)
        else:
            yield start, Message.parse(start)


def _rest_of_line(piece: bytes, lines: IO[bytes]) -> Iterator[bytes]:
    while not piece.endswith(b"\n") and (piece := lines.readline(MAX_BYTES)):
        yield piece


def _with_id(line: bytes, message: Message, request_id: str) -> bytes:
    if request_id == message.id:
        return line
    if message.oversized:
        return oversized.with_id(line, request_id)
    return json.dumps(message.body | {"id": json.loads(request_id)}).encode() + b"\n"


def _withdrawal(dialog_id: str) -> bytes:
    return messages.line(method=messages.WITHDRAW, params={"requestId": json.loads(dialog_id)})


def _write(stream: IO[bytes], line: bytes) -> None:
    stream.write(line)
    stream.flush()
