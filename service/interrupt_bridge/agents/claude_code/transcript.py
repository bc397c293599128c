"""What a session's transcript tells, where no hook does.

It is not a documented interface. If it is missing or has changed, it tells nothing.
"""

from collections.abc import Collection
from typing import NamedTuple

from interrupt_bridge.agents.kit.file_tail import FileTail, read_end
from interrupt_bridge.agents.kit.json_fields import Json, member, objects, parse_object, text

LOOK_BACK_BYTES = 64 * 1024


class Words(NamedTuple):
    message_id: str
    text: str


class Transcript:
    """The record of the agent that asks. A denial is written there at once."""

    def __init__(self, event: Json) -> None:
        self._event = event
        self._path = text(event, "transcript_path")
        if agent := text(event, "agent_id"):
            self._path = f"{self._path.removesuffix('.jsonl')}/subagents/agent-{agent}.jsonl"
        self._tail = FileTail(self._path, LOOK_BACK_BYTES)

    def denial(self, call_id: str) -> str | None:
        """What the model was told, if the lines since the last look deny this call."""
        for line in self._tail.new_lines(containing=call_id):
            if b'"toolDenialKind"' in line:
                for block in objects(member(parse_object(line), "message"), "content"):
                    if block.get("tool_use_id") == call_id:
                        return text(block, "content")
        return None

    def words_before(self, call_id: str | None) -> Words | None:
        """The text before the call, in the model's same reply. None if it is not there yet."""
        if not (content := read_end(self._path)[1]):
            return Words("", "")
        reply_id, texts = None, list[str]()
        for line in reversed(content.split(b"\n")):
            reply = member(parse_object(line), "message") if b'"assistant"' in line else {}
            if reply.get("role") != "assistant":
                continue
            if reply_id not in (None, text(reply, "id")):
                break
            for block in reversed(objects(reply, "content")):
                if reply_id is not None and block.get("type") == "text":
                    texts.append(text(block, "text"))
                elif self._is_call(block, call_id):
                    reply_id = text(reply, "id")
        return None if reply_id is None else Words(reply_id, "\n\n".join(reversed(texts)))

    def _is_call(self, block: Json, call_id: str | None) -> bool:
        if call_id:
            return block.get("id") == call_id
        asked = text(self._event, "tool_name"), self._event.get("tool_input")
        return (block.get("name"), block.get("input")) == asked


class Progress:
    """Follows the main agent's transcript from now on."""

    def __init__(self, path: str) -> None:
        self.queued = 0
        """How many messages wait in Claude Code's own queue."""
        self._tail = FileTail(path, 0)
        self._recorded: list[str] = []

    def read(self, references: Collection[str], model_responded: bool) -> list[str]:
        """Those of the references that the model has now responded to.

        A hook's output is recorded even if Claude Code then ends the turn without using it.
        """
        answered: list[str] = []
        for line in self._tail.new_lines(containing='"type"'):
            if b'"queue-operation"' in line:
                self._count(text(parse_object(line), "operation"))
            elif references and b'"hook_additional_context"' in line:
                self._recorded += [each for each in references if each.encode() in line]
            elif self._recorded and parse_object(line).get("type") == "assistant":
                answered, self._recorded = answered + self._recorded, []
        if model_responded:
            answered, self._recorded = answered + self._recorded, []
        return [each for each in references if each in answered]

    def _count(self, operation: str) -> None:
        if operation == "enqueue":
            self.queued += 1
        elif operation in ("dequeue", "remove"):
            self.queued = max(self.queued - 1, 0)
        elif operation:
            self.queued = 0
