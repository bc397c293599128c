"""Rejections that no person gave: at a deadline, or for an ask that cannot be shown.

OpenCode rejects all of a session's permissions along with one. So such a rejection is held back
until nothing else in the session waits for a person.
"""

from interrupt_bridge.agents.kit.json_fields import Json, text
from interrupt_bridge.agents.opencode import requests
from interrupt_bridge.agents.opencode.api import Api
from interrupt_bridge.agents.runtime import Rejected
from interrupt_contracts.commands import Answer

MAX_REMEMBERED = 10_000


class HeldRejections:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._held: dict[str, Answer] = {}
        self._heard: dict[str, str] = {}
        """The session of each permission that waits, by the events. OpenCode's list can fail."""

    def hear(self, kind: str, body: Json) -> Answer | None:
        """Returns a rejection that is held back, if it may now be due."""
        session = text(body, "sessionID")
        if kind in ("permission.asked", "permission.v2.asked"):
            self._heard[text(body, "id")] = session
            if len(self._heard) > MAX_REMEMBERED:
                del self._heard[next(iter(self._heard))]
        elif kind in ("permission.replied", "permission.v2.replied"):
            self._heard.pop(text(body, "requestID"), None)
            self._held.pop(text(body, "requestID"), None)
            return next((each for each in self._held.values() if each.session_id == session), None)
        elif kind == "session.idle":
            self._heard = {name: its for name, its in self._heard.items() if its != session}
            self._held = {name: r for name, r in self._held.items() if r.session_id != session}
        return None

    async def if_due(self, rejection: Answer) -> Answer | None:
        """The rejection to send now, as it was first given. Otherwise it is held back."""
        if rejection.type == "question":
            return rejection
        if rejection.message or rejection.request_id not in self._held:
            self._held[rejection.request_id] = rejection
        first = self._held[rejection.request_id]
        if len(self._held) > MAX_REMEMBERED:
            del self._held[next(iter(self._held))]
        session = rejection.session_id
        try:
            listed = await requests.listed(self._api, "permission", rejection.directory, session)
            waiting = {each.id for each in listed if not each.stale}
        except Rejected:
            waiting = {name for name, its in self._heard.items() if its == session}
        return first if waiting <= self._held.keys() else None
