"""What an agent's updates say of its turn, beyond the reply to `session/prompt`.

Codex and Copilot reply `end_turn` to a turn that failed. Claude and Qwen Code begin turns by
themselves, when work in the background is done.
"""

from interrupt_bridge.agents.acp.tool_calls import ToolCall
from interrupt_bridge.agents.kit.json_fields import Json, member, text
from interrupt_bridge.agents.kit.turn_output import TurnOutput

QWEN_BEGINS, QWEN_ENDS = "_qwencode/start_turn", "_qwencode/end_turn"
STATUSES = {"in_progress": "running", "completed": "completed", "failed": "error"}


class Transcript:
    """Of one turn of the root agent."""

    def __init__(self, agent: str = "") -> None:
        """`agent` is from `modes.family`."""
        self._agent = agent
        self._message_id = ""
        self._last_chunk = ""
        self._system_error = False

    @property
    def failure(self) -> str | None:
        """Why the turn failed, if it did although the agent replied `end_turn`."""
        said = self._last_chunk.strip()
        if self._system_error or (self._agent == "copilot" and said.startswith("Error: ")):
            return said or "The agent's turn failed"
        return None

    def add(self, output: TurnOutput, news: Json) -> None:
        kind, meta = news.get("sessionUpdate"), member(news, "_meta")
        if status := text(member(meta, "codex", "threadStatus"), "type"):
            self._system_error = status == "systemError" or (
                self._system_error and status == "idle"
            )
        if not (chunk := text(member(news, "content"), "text")):
            return
        if kind == "agent_thought_chunk":
            output.text("reasoning", chunk)
        elif kind == "agent_message_chunk":
            message_id = text(news, "messageId") or text(meta, "source")  # The latter is Qwen's.
            if message_id != self._message_id:
                output.finish_text()
            self._message_id, self._last_chunk = message_id, chunk[:2000]
            output.text("text", chunk)

    def add_call(self, output: TurnOutput, call: ToolCall) -> None:
        known, self._last_chunk = call.known, ""
        status = STATUSES.get(text(known, "status"), "pending")
        result = {"completed": "output", "error": "error"}.get(status)
        fields = {"title": text(known, "title"), "input": known.get("rawInput")}
        fields |= {result: call.words or known.get("rawOutput")} if result else {}
        output.tool(text(known, "toolCallId"), call.name, status, **fields)


def claude_is_working(news: Json) -> bool:
    """It announces no turn of its own. Only what its model says has an id."""
    return bool(news.get("messageId")) or news.get("sessionUpdate") == "tool_call"


def claude_is_done(news: Json) -> bool:
    return news.get("sessionUpdate") == "usage_update" and "cost" in news
