"""A thread and its subagents' threads, as the bridge sees them: a session, with a task a turn."""

from interrupt_bridge import event_builders as build
from interrupt_bridge.event_builders import Ask
from interrupt_bridge.runtimes.held import HeldPrompt, HeldTurn, Subagent, new_id, title_of
from interrupt_bridge.runtimes.json_fields import Json, member, objects, text
from interrupt_bridge.runtimes.terminals import TerminalPrompts
from interrupt_bridge.runtimes.turn_output import TurnOutput
from interrupt_contracts.events import TerminalState

TOOLS = {"commandExecution": "shell", "fileChange": "edit", "mcpToolCall": "mcp"}
TOOL_STATES = {"inProgress": "running", "completed": "completed"}


class Conversation:
    def __init__(self, held: TerminalPrompts, thread_id: str) -> None:
        self.id = thread_id
        self._held = held
        self._title: str | None = None
        self._directory: str | None = None
        self._turn: HeldTurn | None = None
        self._output: TurnOutput | None = None
        self._written: dict[str, int] = {}
        """For each message of the turn, how many of its characters have been published."""
        self._ending: tuple[TerminalState, str | None] | None = ("completed", None)
        """How the task ends once nothing in it waits. None while the thread is in a turn."""

    def describe(self, thread: Json) -> None:
        title = text(thread, "name") or text(thread, "preview")
        self._title = title_of(title) or self._title
        self._directory = text(thread, "cwd") or self._directory
        if (turn := self._held.if_open(self._turn)) and turn.title != self._title:
            turn.title = self._title
            self._held.emit(build.session_updated(self.id, title=self._title))

    def begin(self) -> None:
        """A task that is still open for a subagent's prompt becomes this turn's."""
        self._settle()
        self._ending, self._written = None, {}
        self._held.keep_open(turn := self._task())
        self._output = TurnOutput(self.id, lambda event: self._held.emit(turn.own(event)))

    def end(self, state: TerminalState, message: str | None = None) -> None:
        if self._output:
            self._output.finish_text()
        self._output, self._ending = None, (state, message)
        self._settle()

    def cancel(self) -> None:
        """A turn says itself how it ended. This is for a task that only a subagent keeps open."""
        if self._ending:
            self.end("canceled")

    def ask(self, ask: Ask, subagent: Subagent | None) -> HeldPrompt:
        if self._ending and not self._held.if_open(self._turn):
            self._ending = "completed", None  # Outside a turn, a prompt is a task of its own.
        try:
            return self._held.ask(self._task(), ask, subagent=subagent)
        finally:
            self._settle()

    def show(self, item: Json, *, ended: bool) -> None:
        kind, item_id = text(item, "type"), text(item, "id")
        if kind == "userMessage" and not self._title:
            self.describe({"preview": "".join(text(c, "text") for c in objects(item, "content"))})
        elif self._output and kind in ("agentMessage", "plan"):
            self.add_text(item_id, text(item, "text")[self._written.setdefault(item_id, 0) :])
            if ended:
                self._output.finish_text()
        elif self._output and kind in TOOLS:
            paths = ", ".join(text(change, "path") for change in objects(item, "changes"))
            status = text(item, "status")
            failure = text(member(item, "error"), "message") or status
            self._output.tool(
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
        if self._output and more and item_id in self._written:
            self._written[item_id] += len(more)
            self._output.text("text", more)

    def _task(self) -> HeldTurn:
        if not (turn := self._held.if_open(self._turn)):
            turn = self._turn = HeldTurn(self.id, new_id("task"), self._title, self._directory)
            self._held.open_turn(turn)
        return turn

    def _settle(self) -> None:
        if self._ending and (turn := self._held.if_open(self._turn)):
            self._held.end_turn_when_answered(turn, *self._ending)
