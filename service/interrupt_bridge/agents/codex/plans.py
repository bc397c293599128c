"""After a turn that proposes a plan, the terminal asks whether to implement it.

That dialog never reaches the server. But the terminal leaves its thread marked as unread until the
dialog closes, so the question waits for as long as that mark stays.
"""

import re
from contextlib import suppress
from dataclasses import replace

from interrupt_bridge.agents.codex.app_server import AppServer
from interrupt_bridge.agents.kit import unshown
from interrupt_bridge.agents.kit.conversation import Conversation
from interrupt_bridge.agents.kit.file_tail import read_end
from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_bridge.agents.kit.waits import TerminalWait
from interrupt_bridge.agents.runtime import RuntimeFailure
from interrupt_bridge.display.visible_text import shorten

MAX_CHARACTERS = 500_000
_HANDED_OVER = re.compile(r"Read the approved plan at (/.{1,4096}/approved-plan\.md)")


def is_unread(holder: Json) -> bool:
    return bool(member(holder, "readState", "firstUnread"))


class PlanQuestion:
    def __init__(self, server: AppServer, conversation: Conversation) -> None:
        self._server = server
        self._thread_id = conversation.id
        self._wait = TerminalWait(conversation)
        self._plan = ""

    def note(self, item: Json) -> None:
        if item.get("type") == "plan":
            self._plan = shorten(text(item, "text"), MAX_CHARACTERS)

    def update(self, *, unread: bool) -> None:
        ask = unshown.in_words("Implement this plan?", {"plan": self._plan})
        ask = replace(ask, reason_given="")  # The turn's last text is the plan itself.
        self._wait.update(ask if self._plan and unread else None)

    def clear(self) -> None:
        self._plan = ""
        self._wait.update(None)

    def note_elsewhere(self, item: Json) -> None:
        """After "clear context and implement", a new thread gets the plan as a file."""
        parts = objects(item, "content") if item.get("type") == "userMessage" else []
        if self._plan and parts and (handed := _HANDED_OVER.match(text(parts[0], "text"))):
            saved = read_end(handed[1])[1].decode(errors="replace")
            if self._plan.strip() in saved:
                self.clear()

    async def mark_unread(self) -> None:
        """Codex itself sets the mark only if the turn has a message beside its plan."""
        if not self._wait.ask:
            return
        with suppress(RuntimeFailure):
            reply = await self._server.call("thread/read", threadId=self._thread_id)
            if not is_unread(reply):
                await self._server.call(
                    "thread/readState/update",
                    threadId=self._thread_id,
                    expectedRevision=text(member(reply, "readState"), "revision"),
                    operation={"type": "unread"},
                )
