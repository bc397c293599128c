"""Codex's record of a thread on disk. Only there does it show what answer a question got."""

from interrupt_bridge.agents.kit.file_tail import FileTail
from interrupt_bridge.agents.kit.json_fields import Json, member, parse_object, text
from interrupt_bridge.agents.kit.json_rpc import Message

LOOK_BACK_BYTES = 256 * 1024
"""The call may have been answered before its request was read."""


class Rollout:
    def __init__(self, path: str) -> None:
        self._tail = FileTail(path, LOOK_BACK_BYTES)

    def output(self, call_id: str) -> Json | None:
        """What the model was told, if the lines since the last look end this call with JSON."""
        for line in self._tail.new_lines(containing=call_id):
            item = member(parse_object(line), "payload")
            if (item.get("type"), item.get("call_id")) == ("function_call_output", call_id):
                output = Message.parse(text(item, "output").encode(errors="replace"))
                return output.body if output else None
        return None
