"""Who changed what. The script that makes a change also appends its entry, with `audit_note`."""

import os
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal

import msgspec
from msgspec import Struct

from interrupt_bridge.machine import user_name
from interrupt_bridge.store.scripts import StreamKeys
from interrupt_contracts.history import Via

PAGE = 500

Action = Literal[
    "token_added", "token_revoked", "pairing_code", "paired", "signed_in", "policy_set", "message",
    "cancel",
]  # fmt: skip


class Entry(Struct):
    action: Action
    by: str | None
    verified: bool
    """`by` is the name of a token that a gateway authenticated."""
    via: Via
    about: dict[str, str]
    """Never a secret, nor a message's text."""


@dataclass(frozen=True)
class Actor:
    name: str | None
    verified: bool
    via: Via

    @classmethod
    def local(cls) -> "Actor":
        """Whoever runs this process. Redis cannot vouch for the name."""
        name = user_name() or f"uid {os.getuid()}"  # A container's user may have no name.
        return cls(name.encode(errors="replace").decode(), verified=False, via="redis")

    def note(self, action: Action, **about: str | None) -> bytes:
        known = {name: value for name, value in about.items() if value}
        return msgspec.json.encode(Entry(action, self.name, self.verified, self.via, known))


class Audit(StreamKeys):
    async def entries(self, since_ms: int) -> AsyncIterator[tuple[str, Entry | None]]:
        """Oldest first, each with its id. None stands for one that is damaged."""
        start, call = str(max(since_ms, 0)), self.connection.call
        while page := await call("XRANGE", self.keys.audit, start, "+", "COUNT", PAGE):
            for entry_id, fields in page:
                try:
                    entry = msgspec.json.decode(fields.get(b"entry", b""), type=Entry)
                except (msgspec.DecodeError, UnicodeDecodeError):
                    entry = None
                yield entry_id.decode(), entry
            start = f"({page[-1][0].decode()}"
