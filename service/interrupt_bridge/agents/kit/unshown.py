"""What can be said of a request that the bridge cannot show whole, or cannot answer."""

from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_bridge.display.visible_text import shorten
from interrupt_bridge.events.builders import Ask, Questions, terminal_only
from interrupt_contracts.events import Question

NAMES = ("message", "command", "title", "tool_name", "url", "serverName", "mcp_server_name")
"""Where the agents' requests say what they are about. None of these holds a person's answer."""
MAX_CHARACTERS = 1000
MAX_QUESTIONS = 5


def in_words(words: str, known: Json | None = None) -> Ask:
    """A terminal-only prompt for a wait that is neither a known permission nor a known question."""
    return terminal_only(Questions([Question(question=words)], known or None))


def outline(why: str, request: Json) -> Ask:
    fields = member(request, "toolCall") | request
    questions = objects(request, "questions")[:MAX_QUESTIONS]
    texts = {"question": " ".join(text(each, "question") for each in questions).strip()}
    texts |= {name: text(fields, name) for name in NAMES}
    known = {name: shorten(value, MAX_CHARACTERS) for name, value in texts.items() if value}
    words = known.pop("question", "") or known.pop("message", "") or "The agent asks for something"
    return in_words(words, known | {"not_shown_because": why})
