"""Codex's record of a thread on disk. Only there does it show what answer a question got."""

from contextlib import suppress
from pathlib import Path

from interrupt_bridge.runtimes.acp.messages import Json, Message, member, text

LOOK_BACK_BYTES = 256 * 1024
"""The call may have been answered before its request was read."""


class Rollout:
    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._read = 0
        with suppress(OSError, ValueError):
            self._read = max(self._path.stat().st_size - LOOK_BACK_BYTES, 0)

    def output(self, call_id: str) -> Json | None:
        """What the model was told, if the lines since the last look end this call with JSON."""
        with suppress(OSError, ValueError), self._path.open("rb") as file:
            file.seek(self._read)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._read += len(line)
                record = Message.parse(line) if call_id.encode() in line else None
                item = member(record.body, "payload") if record else {}
                if (item.get("type"), item.get("call_id")) == ("function_call_output", call_id):
                    output = Message.parse(text(item, "output").encode())
                    return output.body if output else None
        return None
