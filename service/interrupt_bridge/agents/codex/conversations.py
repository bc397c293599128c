"""A thread and its subagents' threads, as the bridge sees them: a session, with a task a turn."""

from interrupt_bridge.agents.kit.conversation import Conversation
from interrupt_bridge.agents.kit.held import HeldPrompts, title_of
from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_contracts.commands import Prompt, Steer

TOOLS = {"commandExecution": "shell", "fileChange": "edit", "mcpToolCall": "mcp"}
TOOL_STATES = {"inProgress": "running", "completed": "completed"}
OURS = "interrupt-bridge:"
"""Begins the client id of each message that the bridge sends. Its receipt has that id."""
WITH_ANSWER = "interrupt-bridge-answer"
"""The same, for words that go with an answer."""
ANSWER_TAG = "send_user_message_question_reply"


def as_input(message: Prompt | Steer) -> Json:
    words = [{"type": "text", "text": message.text}]
    return {"input": words, "clientUserMessageId": OURS + message.message_id}


class ThreadConversation(Conversation):
    def __init__(self, held: HeldPrompts, thread_id: str) -> None:
        super().__init__(held, thread_id)
        self._written: dict[str, int] = {}
        """For each message of the turn, how many of its characters have been published."""

    def describe(self, thread: Json) -> None:
        self.directory = text(thread, "cwd") or self.directory
        self.rename(title_of(text(thread, "name") or text(thread, "preview")) or self.title)

    def begin(self, task_id: str | None = None) -> None:
        self._written = {}
        super().begin(task_id)

    def show(self, item: Json, *, ended: bool) -> None:
        kind, item_id = text(item, "type"), text(item, "id")
        if kind == "userMessage":
            self._show_message(item, ended=ended)
        elif self.working and kind in ("agentMessage", "plan"):
            self.add_text(item_id, text(item, "text")[self._written.setdefault(item_id, 0) :])
            if ended:
                self.output.finish_text()
        elif self.working and kind in TOOLS:
            paths = ", ".join(text(change, "path") for change in objects(item, "changes"))
            status = text(item, "status")
            failure = text(member(item, "error"), "message") or status
            self.output.tool(
                item_id,
                TOOLS[kind],
                TOOL_STATES.get(status, "error"),
                title=text(item, "command") or paths or text(item, "tool"),
                input=item.get("arguments"),
                output=item.get("aggregatedOutput"),
                error=None if status in TOOL_STATES else failure,
            )

    def add_text(self, item_id: str, more: str) -> None:
        """A message whose start was missed is left until its end, which gives it whole."""
        if self.working and more and item_id in self._written:
            self._written[item_id] += len(more)
            self.output.text("text", more)

    def _show_message(self, item: Json, *, ended: bool) -> None:
        words = "".join(text(part, "text") for part in objects(item, "content"))
        if not self.title:
            self.describe({"preview": words})
        if not ended or text(item, "id") in self._written:
            return
        self._written[text(item, "id")] = len(words)
        if (client_id := text(item, "clientId")).startswith(OURS):
            self.delivered(client_id.removeprefix(OURS))
        elif client_id.startswith(WITH_ANSWER) or words.lstrip().startswith(f"<{ANSWER_TAG}>"):
            return  # It is shown with its prompt.
        elif words:
            self.typed(words)
