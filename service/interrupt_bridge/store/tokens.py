"""Named tokens and sign-ins. Redis holds only digests, and a record grants only its own stream."""

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from hashlib import sha256
from typing import Literal, get_args

from pydantic import BaseModel, ValidationError

from interrupt_bridge.store.connection import Script
from interrupt_bridge.store.reader import Reader

Level = Literal["read", "answer", "send"]
LEVELS: tuple[Level, ...] = get_args(Level)
"""Each includes those before it."""

_ADD = Script("add_token")


class Token(BaseModel, frozen=True):
    name: str | None
    """None only for `BRIDGE_GATEWAY_TOKEN`, which is not stored."""
    can: Level
    runtimes: tuple[str, ...] = ("*",)
    created: int = 0

    def allows(self, level: Level) -> bool:
        return LEVELS.index(self.can) >= LEVELS.index(level)

    def covers(self, runtime: str) -> bool:
        names = runtime, re.sub(r"~[0-9]+$", "", runtime)
        return any(
            glob == name or fnmatchcase(name, glob) for glob in self.runtimes for name in names
        )


def digest_of(secret: str) -> str:
    """Our secrets are long and random, so a fast hash will do."""
    return sha256(secret.encode(errors="replace")).hexdigest()


class Tokens(Reader):
    async def add(self, digest: str, token: Token) -> bool:
        """False if the name is in use."""
        arguments = digest, token.name, token.model_dump_json()
        return bool(await self.connection.run(_ADD, [self.keys.tokens], *arguments))

    async def get(self, digest: str) -> Token | None:
        return _parse(await self.connection.call("HGET", self.keys.tokens, digest))

    async def all(self) -> dict[str, Token]:
        stored = await self.connection.call("HGETALL", self.keys.tokens)
        return {d.decode(errors="replace"): t for d, text in stored.items() if (t := _parse(text))}

    async def remove(self, digest: str) -> None:
        await self.connection.call("HDEL", self.keys.tokens, digest)

    async def sign_in(self, cookie_digest: str, proof: str, seconds: int) -> None:
        await self.connection.call("SET", self.keys.sign_in(cookie_digest), proof, "EX", seconds)

    async def signed_in(self, cookie_digest: str) -> str | None:
        proof = await self.connection.call("GET", self.keys.sign_in(cookie_digest))
        return proof and str(proof.decode(errors="replace"))

    async def sign_out(self, cookie_digest: str) -> None:
        await self.connection.call("DEL", self.keys.sign_in(cookie_digest))


def _parse(stored: bytes | None) -> Token | None:
    with suppress(ValidationError):
        token = Token.model_validate_json(stored or b"")
        return token if token.name else None
    return None
