"""What is known of one of an agent's sessions."""

from dataclasses import InitVar, dataclass, field

from interrupt_bridge.agents.acp import modes, usage
from interrupt_bridge.agents.acp.tool_calls import ToolCall
from interrupt_bridge.agents.acp.turns import Transcript, claude_is_working
from interrupt_bridge.agents.kit.conversation import Conversation
from interrupt_bridge.agents.kit.held import HeldPrompts, HeldTurn
from interrupt_bridge.agents.kit.json_fields import Json, text
from interrupt_bridge.agents.kit.offer import Offer
from interrupt_bridge.display.visible_text import digest
from interrupt_contracts.events import MAX_DIRECTORY

MAX_CALLS = 200
MAX_CALL_BYTES = 32 * 1024 * 1024
"""Of all the calls that a session has under way. Past either limit, the oldest are forgotten."""


@dataclass(eq=False)
class Session:
    held: HeldPrompts
    id: str
    directory: InitVar[str | None]
    prompted: bool = False
    """The agent has yet to reply to `session/prompt`."""
    canceled: bool = False
    """Until its next message, whatever it asks is refused unseen."""
    rejected: Offer | None = None
    """The latest request of this turn, if it was turned down."""
    calls: dict[str, ToolCall] = field(default_factory=dict)
    opened: Json = field(default_factory=dict)
    """The agent's reply when the connector opened it, which lists its options."""
    settings: dict[str, str] = field(default_factory=dict)
    """Its mode and options, as the agent last reported them."""
    guarded: dict[str, str] = field(default_factory=dict)
    """The values that the connector gave those settings which decide whether the agent asks."""
    chosen_mode: str | None = None
    """The mode that a person's `always` has chosen since the last message."""
    cost: usage.SessionCost = field(default_factory=usage.SessionCost)
    transcript: Transcript = field(default_factory=Transcript)

    def __post_init__(self, directory: str | None) -> None:
        self.conversation = Conversation(self.held, as_id(self.id), on_end=self.calls.clear)
        self.conversation.directory = directory[:MAX_DIRECTORY] if directory else None

    @property
    def turn(self) -> HeldTurn | None:
        return self.conversation.turn

    @property
    def agent(self) -> str:
        return modes.family(self.held.provider)

    def begin_turn(self, task_id: str | None = None) -> None:
        self.rejected, self.transcript = None, Transcript(self.agent)
        self.conversation.begin(task_id)

    def begin_own_turn(self) -> None:
        """The agent goes on without a message."""
        if not (self.conversation.working or self.canceled):
            self.begin_turn()

    def publish(self, news: Json, call: ToolCall | None) -> None:
        """An update of the root agent's. If it is about a call, `call` is all that is known."""
        kind, conversation = news.get("sessionUpdate"), self.conversation
        if self.agent == "claude" and claude_is_working(news):
            self.begin_own_turn()
        if kind == "usage_update":
            if (cost := self.cost.increase(news)) is not None:
                conversation.output.used({}, cost)
        elif kind == "session_info_update" and (title := text(news, "title")[:200]):
            conversation.rename(title)
        elif conversation.working and call:
            self.transcript.add_call(conversation.output, call)
        elif conversation.working:
            self.transcript.add(conversation.output, news)

    def remember(self, news: Json, size: int) -> ToolCall:
        """Add a `tool_call` or a `tool_call_update` to what is known of its call."""
        call_id = text(news, "toolCallId")
        call = self.calls.pop(call_id, None)
        if call is None or news.get("sessionUpdate") == "tool_call":
            call = ToolCall()
        call.merge(news)
        call.size += size
        if text(news, "status") not in ("completed", "failed"):
            self.calls[call_id] = call
        while (
            len(self.calls) > MAX_CALLS
            or sum(each.size for each in self.calls.values()) > MAX_CALL_BYTES
        ):
            del self.calls[next(iter(self.calls))]
        return call

    def strayed(self) -> dict[str, str]:
        """The settings that now have a value which may not ask, and which nobody chose."""
        return {
            name: now
            for name, value in self.guarded.items()
            if (now := self.settings.get(name, value)) not in (value, self.chosen_mode)
            and not modes.is_cautious(now)
        }

    def say(self, note: str) -> None:
        """Put a word of the bridge's own into the task's text. Between turns, it gets a task."""
        conversation, between_turns = self.conversation, self.turn is None
        if between_turns:
            conversation.begin()
        conversation.output.finish_text()
        conversation.say(f"({note})")
        if between_turns:
            conversation.finish()


def as_id(session_id: str) -> str:
    return session_id if 0 < len(session_id) <= 500 else digest(ascii(session_id).encode())
