"""Asks that the worker could not use. Nobody would see them, so the agent must not wait."""

from interrupt_bridge.agents.kit.json_fields import Json
from interrupt_bridge.events.builders import NewEvent
from interrupt_bridge.events.entries import decode
from interrupt_bridge.lifecycle.event import MAX_ENTRY_BYTES, Unusable
from interrupt_contracts.commands import Answer

DEAD_LETTER_CHARACTERS = 2 * MAX_ENTRY_BYTES
"""More would fill the connector's buffer, and tell nobody anything."""

# These count toward an entry's size.
_LONGEST_RUNTIME, _PROVIDER = "r" * 512, "opencode"


def why_unusable(ask: NewEvent) -> str | None:
    """The reason that its dead letter would give."""
    fields = ask.fields(_LONGEST_RUNTIME, _PROVIDER)
    try:
        decode("0-0", {k.encode(): v.encode(errors="replace") for k, v in fields.items()})
    except Unusable as problem:
        return str(problem)
    return None


def rejection(kind: str, ask: Json, directory: str | None, why: str | None) -> Answer:
    """OpenCode takes no message with a question's."""
    is_permission = kind.startswith("permission.")
    words = f"Nobody could be asked, since this request cannot be shown ({why}). Try a smaller one."
    return Answer(
        request_id=ask.get("id", ""),
        type="permission" if is_permission else "question",
        session_id=ask.get("sessionID", ""),
        directory=directory,
        reply="reject",
        message=words if is_permission else None,
    )
