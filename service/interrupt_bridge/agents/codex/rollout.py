"""Codex's record of a thread on disk. Only there does it show what answer a question got."""

from interrupt_bridge.runtimes.file_tail import FileTail
from interrupt_bridge.runtimes.json_fields import Json, member, text
from interrupt_bridge.runtimes.json_rpc import Message

LOOK_BACK_BYTES = 256 * 1024
"""The call may have been answered before its request was read."""


class Rollout:
    def __init__(self, path: str) -> None:
        self._tail = FileTail(path, LOOK_BACK_BYTES)

    def output(self, call_id: str) -> Json | None:
        """What the model was told, if the lines since the last look end this call with JSON."""
        for line in self._tail.new_lines():
            record = Message.parse(line) if call_id.encode(errors="replace") in line else None
            item = member(record.body, "payload") if record else {}
            if (item.get("type"), item.get("call_id")) == ("function_call_output", call_id):
                output = Message.parse(text(item, "output").encode(errors="replace"))
                return output.body if output else None
        return None
