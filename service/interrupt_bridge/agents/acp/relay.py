"""Passes lines between an editor and its agent, and lets the bridge answer a request first.

Each direction has a thread that only reads, looks and writes. So whatever happens to Redis or to
the event loop, the editor works as if the proxy were not there.
"""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Literal

from interrupt_bridge.runtimes.acp import messages
from interrupt_bridge.runtimes.acp.messages import FORM, PERMISSION
from interrupt_bridge.runtimes.json_fields import Json
from interrupt_bridge.runtimes.json_rpc import Message, id_key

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
        self._open: dict[str, Message] = {}
        """The agent's requests that the bridge may still answer."""
        self._answered: list[str] = []
        """Those that it has. The editor's own reply to each is dropped."""

    def from_agent(self, lines: IO[bytes]) -> None:
        with suppress(OSError, ValueError):
            for line in lines:
                if message := Message.parse(line):
                    self._note_agents(message)
                with self._editor_lock:
                    # Told first, or the editor's reply could be heard before the request.
                    if message:
                        self._heard("agent", message)
                    _write(self._to_editor, line)

    def from_editor(self, lines: IO[bytes]) -> None:
        with suppress(OSError, ValueError):
            for line in lines:
                message = Message.parse(line)
                with self._agent_lock:
                    if message and not self._note_editors(message):
                        continue
                    if message:
                        self._heard("editor", message)
                    _write(self._to_agent, line)
        with self._agent_lock, suppress(OSError):
            self._open.clear()
            self._to_agent.close()

    def answer(self, request_id: str, request: Message, result: Json) -> bool:
        """It blocks. False if the editor has answered, or the request is over."""
        with self._agent_lock:
            if self._open.get(request_id) is not request:
                return False
            self._open.pop(request_id, None)
            self._answered.append(request_id)
            try:
                _write(self._to_agent, messages.response(request_id, result=result))
            except (OSError, ValueError):
                return False
        withdrawal = messages.line(
            method=messages.WITHDRAW, params={"requestId": json.loads(request_id)}
        )
        with self._editor_lock, suppress(OSError, ValueError):
            _write(self._to_editor, withdrawal)
        return True

    def _note_agents(self, message: Message) -> None:
        if message.method == messages.WITHDRAW:
            self._open.pop(id_key(message.params.get("requestId")), None)
        elif message.method and message.id is not None:
            # If an id is used twice, an approval could be taken for either request.
            repeated = self._open.pop(message.id, None)
            if message.method in (PERMISSION, FORM) and not repeated:
                self._open[message.id] = message

    def _note_editors(self, message: Message) -> bool:
        """False if the message is to be dropped."""
        if message.method == "session/cancel":
            for request_id, request in list(self._open.items()):
                if request.session == message.session:
                    self._open.pop(request_id, None)
        elif not message.method and message.id is not None:
            if message.id in self._answered:
                self._answered.remove(message.id)
                return False
            self._open.pop(message.id, None)
        return True


def _write(stream: IO[bytes], line: bytes) -> None:
    stream.write(line)
    stream.flush()
