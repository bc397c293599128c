"""Named tokens. Redis holds only digests, and a record grants only its own stream."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from hashlib import sha256
from time import time
from typing import Literal, get_args

from pydantic import BaseModel

from interrupt_bridge.errors import SettingError
from interrupt_bridge.store.audit import Action, Actor
from interrupt_bridge.store.reader import Reader
from interrupt_bridge.store.scripts import Script
from interrupt_bridge.store.sign_ins import SignIns, parse

Level = Literal["read", "answer", "send"]
LEVELS: tuple[Level, ...] = get_args(Level)
"""Each includes those before it."""
Right = Level | Literal["connect", "ask"]
"""A machine's `connect` and a script's `ask` are outside that ladder: each stands alone."""
RIGHTS: tuple[Right, ...] = (*LEVELS, "connect", "ask")

MOST_TOKENS = 1000

_ADD, _REMOVE, _NOTE_USE = Script("add_token"), Script("remove_token"), Script("note_use")


class Token(BaseModel, frozen=True):
    name: str | None
    """None only for `BRIDGE_GATEWAY_TOKEN`, which is not stored."""
    can: Right
    runtimes: tuple[str, ...] = ("*",)
    created: int = 0
    streams: tuple[str, ...] = ()
    """All that it was made for. This grants nothing: it tells `revoke` where else to look."""
    expires: int | None = None
    """In Unix milliseconds."""

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= time() * 1000

    def is_same(self, other: "Token | None") -> bool:
        return other is not None and (self.name, self.created) == (other.name, other.created)

    def allows(self, right: Right) -> bool:
        if right not in LEVELS or self.can not in LEVELS:
            return right == self.can
        return LEVELS.index(self.can) >= LEVELS.index(right)

    def covers(self, runtime: str) -> bool:
        names = runtime, re.sub(r"~[0-9]+$", "", runtime)
        return any(
            glob == name or fnmatchcase(name, glob) for glob in self.runtimes for name in names
        )


def digest_of(secret: str) -> str:
    """Our secrets are long and random, so a fast hash will do."""
    return sha256(secret.encode(errors="replace")).hexdigest()


class Tokens(Reader):
    async def add(self, digest: str, token: Token) -> None:
        record, note = token.model_dump_json(), _note("token_added", token)
        result = await self.run(
            _ADD, digest=digest, name=token.name, record=record, limit=MOST_TOKENS, note=note
        )
        if result == b"full":
            raise SettingError(f"stream {self.stream!r} has its limit of {MOST_TOKENS:,} tokens")
        if result != b"added":
            raise SettingError(
                f"{token.name!r} has a token on stream {self.stream!r}: revoke that first"
            )

    async def valid(self, digests: Sequence[str]) -> list[Token | None]:
        """None for each that is unknown or has expired."""
        tokens = map(_parse, await self.connection.call("HMGET", self.keys.tokens, *digests))
        return [token if token and not token.has_expired else None for token in tokens]

    async def note_use(self, digest: str, name: str) -> None:
        await self.run(_NOTE_USE, digest=digest, name=name, at=int(time() * 1000))

    async def last_uses(self) -> dict[str, int]:
        """By name, in Unix milliseconds."""
        stored = await self.connection.call("HGETALL", self.keys.token_uses)
        return {name.decode(): int(at) for name, at in stored.items()}

    async def all(self) -> dict[str, Token]:
        stored = await self.connection.call("HGETALL", self.keys.tokens)
        return {d.decode(errors="replace"): t for d, text in stored.items() if (t := _parse(text))}

    async def remove(self, digest: str, token: Token) -> None:
        await self.run(_REMOVE, digest=digest, name=token.name, note=_note("token_revoked", token))
        await SignIns(self.connection, self.stream).end_all(digest)


def _note(action: Action, token: Token) -> bytes:
    """Only commands that reach Redis themselves add and revoke tokens."""
    runtimes = ",".join(token.runtimes)
    return Actor.local().note(action, token=token.name, can=token.can, runtimes=runtimes)


def _parse(stored: bytes | None) -> Token | None:
    token = parse(Token, stored)
    return token if token and token.name else None
