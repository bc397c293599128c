"""A stream's policy, as the text of its file. Each change gives it a new random revision."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from secrets import token_hex
from typing import ClassVar

from interrupt_bridge.errors import SettingError
from interrupt_bridge.lifecycle.records import ask_key, opening_key
from interrupt_bridge.policy.entry import Entry
from interrupt_bridge.store.audit import Actor
from interrupt_bridge.store.scripts import Script, StreamKeys, lua

APPLIED_MS = 5000
"""A process that applies the policy counts as alive for this long after it last said so."""

_FIELDS = f"local OPENING, ASK = '{opening_key('')}', '{ask_key('')}'\n"
REQUESTER_HELPER = _FIELDS + lua("policy/requester_of")

_SET, _BEAT = Script("policy/set"), Script("policy/beat")
_REQUESTER = Script("policy/requester", helpers=REQUESTER_HELPER)


@dataclass(frozen=True)
class Stored:
    revision: str = ""
    """Empty if no policy has been set."""
    text: bytes = b"policy = []"
    set_by: str = ""
    set_at: int = 0

    @cached_property
    def entries(self) -> list[Entry] | None:
        """None if the text cannot be read, as when a later release has written it."""
        if not self.revision:
            return []
        from interrupt_bridge.policy.file import parse  # Commands start sooner without it.

        try:
            return parse(self.text.decode())
        except (SettingError, UnicodeDecodeError):
            return None


class Policies(StreamKeys):
    _last: ClassVar[dict[str, Stored]] = {}
    """By key, so that a process parses each revision once."""

    async def current(self) -> Stored:
        call, key = self.connection.call, self.keys.policy
        (revision,) = await call("HMGET", key, "revision")
        last = self._last.get(key)
        if revision and last and last.revision.encode() == revision:
            return last
        if revision:
            revision, text, by, at = await call("HMGET", key, "revision", "text", "by", "at")
        if not revision:
            return Stored()
        self._last[key] = Stored(
            revision=revision.decode(errors="replace"),
            text=text or b"",
            set_by=(by or b"").decode(errors="replace"),
            set_at=int(at) if at and at.isdigit() else 0,
        )
        return self._last[key]

    async def set(self, text: str, count: int, actor: Actor) -> None:
        digest = sha256(text.encode()).hexdigest()
        note = actor.note("policy_set", entries=str(count), sha256=digest)
        await self.run(_SET, revision=token_hex(12), text=text, by=actor.name or "", note=note)

    async def note_applied(self) -> None:
        await self.run(_BEAT, lasts_ms=APPLIED_MS)

    async def is_applied(self, now: int) -> bool:
        (until,) = await self.connection.call("HMGET", self.keys.policy, "applied_until")
        return int(until or 0) > now

    async def requester(self, task_id: str) -> str | None:
        """Who began a task through the bridge, if they had a name."""
        name = await self.run(_REQUESTER, task_id=task_id)
        return name.decode() if name else None
