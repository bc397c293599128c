"""The words in OpenCode's events that are no output: a person's messages, and a subagent's text."""

from dataclasses import dataclass, field

from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_bridge.display.visible_text import ending
from interrupt_bridge.events.builders import NewEvent, message_delivery, message_typed
from interrupt_bridge.lifecycle.details import MAX_WORDS

MAX_SESSIONS = 1000


@dataclass
class _Session:
    busy: bool = False
    user_message: str = ""
    held: list[NewEvent] = field(default_factory=list)
    """OpenCode stores a message before it reports busy, and so before the task is open."""
    expected: tuple[str, list[str]] | None = None
    """The id and the texts of the message that the bridge has just sent."""
    part: tuple[str, str] = "", ""
    """Of a subagent: the id of its latest text, and of that text's message."""
    words: str = ""


class Words:
    def __init__(self) -> None:
        self._sessions: dict[str, _Session] = {}

    def reconnected(self) -> None:
        for session in self._sessions.values():
            session.busy = False

    def sending(self, session_id: str, message_id: str, body: Json) -> None:
        texts = [text(part, "text") for part in objects(body, "parts")]
        self._of(session_id).expected = message_id, texts

    def hear_root(self, session_id: str, kind: str, body: Json, *, idle: bool) -> list[NewEvent]:
        """The events for a person's message that are due after this one."""
        session, part, info = self._of(session_id), member(body, "part"), member(body, "info")
        if idle or kind == "session.status":
            session.busy = not idle
        elif kind == "message.updated" and text(info, "role") == "user":
            # An earlier message is updated again with its turn's diff. Ids rise with time.
            if text(info, "id") > session.user_message:
                session.user_message, session.held = text(info, "id"), []
        elif _is_written(part) and text(part, "messageID") == session.user_message:
            if session.expected and text(part, "text") in session.expected[1]:
                session.held.append(message_delivery(session_id, session.expected[0]))
                session.expected[1].remove(text(part, "text"))
            else:
                session.held.append(
                    message_typed(session_id, text(part, "text"), text(part, "id")[:500])
                )
        if not session.busy:
            return []
        due, session.held = session.held, []
        return due

    def hear_subagent(self, session_id: str, kind: str, body: Json) -> Json:
        """The properties, and for an ask also the text of the message that makes its call."""
        session, part = self._of(session_id), member(body, "part")
        if kind == "message.part.updated" and text(part, "type") == "text":
            session.part = text(part, "id"), text(part, "messageID")
            session.words = ending(text(part, "text"), MAX_WORDS)
        elif kind == "message.part.delta" and text(body, "partID") == session.part[0]:
            session.words = ending(session.words + text(body, "delta"), MAX_WORDS)
        elif session.words and text(member(body, "tool"), "messageID") == session.part[1]:
            return body | {"reasonGiven": session.words}
        return body

    def _of(self, session_id: str) -> _Session:
        self._sessions[session_id] = session = self._sessions.pop(session_id, None) or _Session()
        if len(self._sessions) > MAX_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        return session


def _is_written(part: Json) -> bool:
    """OpenCode adds text of its own to a message, such as the content of a file that it names."""
    return text(part, "type") == "text" and bool(text(part, "text")) and not part.get("synthetic")
