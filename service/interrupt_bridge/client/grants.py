"""What a caller of the gateway may do, and how that is found from a token or a cookie."""

import hmac
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from secrets import token_urlsafe

from interrupt_bridge.errors import BridgeError, SettingError
from interrupt_bridge.store.reader import Reader
from interrupt_bridge.store.tokens import LEVELS, Level, Token, Tokens, digest_of

__all__ = ["LEVELS", "Forbidden", "Grant", "Keyring", "Level", "Token", "digest_of"]

PREFIX = "ibt_"
EVERYTHING = Token(name=None, can="send")
SIGN_IN_SECONDS = 14 * 86400


class Forbidden(BridgeError):
    """The token's level is too low."""

    def __init__(self, level: Level) -> None:
        super().__init__(f"this needs a token that can {level}")


@dataclass(frozen=True)
class Grant:
    tokens: Mapping[str, Token]
    """By stream."""

    def sees(self, stream: str, runtime: str) -> bool:
        token = self.tokens.get(stream)
        return token is not None and token.covers(runtime)

    def allows(self, level: Level) -> bool:
        """On any of its streams."""
        return any(token.allows(level) for token in self.tokens.values())

    def check(self, level: Level, stream: str) -> None:
        if not self.tokens[stream].allows(level):
            raise Forbidden(level)

    def sees_all_of(self, stream: str) -> bool:
        return stream in self.tokens and "*" in self.tokens[stream].runtimes


class Keyring:
    def __init__(self, readers: Iterable[Reader], master: str | None = None) -> None:
        """`master` is `BRIDGE_GATEWAY_TOKEN`."""
        self._stores = {each.stream: Tokens(each.connection, each.stream) for each in readers}
        self._master = master
        self.streams = list(self._stores)

    async def add(self, name: str, can: Level, runtimes: tuple[str, ...]) -> str:
        secret, added = PREFIX + token_urlsafe(32), list[str]()
        for stream, store in self._stores.items():
            token = Token(name=name, can=can, runtimes=runtimes, created=await store.now())
            if not await store.add(digest_of(secret), token):
                for earlier in added:
                    await self._stores[earlier].remove(digest_of(secret))
                raise SettingError(f"{name!r} has a token on stream {stream!r}: revoke that first")
            added.append(stream)
        return secret

    async def listed(self) -> list[tuple[str, Token]]:
        return [
            (name, t) for name, store in self._stores.items() for t in (await store.all()).values()
        ]

    async def revoke(self, name: str) -> bool:
        found = [
            (s, d)
            for s in self._stores.values()
            for d, t in (await s.all()).items()
            if t.name == name
        ]
        for store, digest in found:
            await store.remove(digest)
        return bool(found)

    def is_master(self, secret: str) -> bool:
        # Digests have one length, so the time that this takes reveals nothing about the token.
        return self._master is not None and hmac.compare_digest(
            digest_of(secret), digest_of(self._master)
        )

    async def of_token(self, secret: str) -> Grant | None:
        if self.is_master(secret):
            return Grant(dict.fromkeys(self._stores, EVERYTHING))
        if not secret.startswith(PREFIX):
            return None
        return _grant(
            {name: await store.get(digest_of(secret)) for name, store in self._stores.items()}
        )

    async def sign_in(self, secret: str) -> str | None:
        """A cookie that stands for the token, or None if the token is not valid."""
        if (grant := await self.of_token(secret)) is None:
            return None
        key = digest_of(cookie := token_urlsafe(32))
        for stream in grant.tokens:
            proof = self._master_proof(stream, key) if self.is_master(secret) else digest_of(secret)
            await self._stores[stream].sign_in(key, proof, SIGN_IN_SECONDS)
        return cookie

    async def of_cookie(self, cookie: str) -> Grant | None:
        key, tokens = digest_of(cookie), dict[str, Token | None]()
        for stream, store in self._stores.items():
            if proof := await store.signed_in(key):
                master = self._master and digest_of(proof) == digest_of(
                    self._master_proof(stream, key)
                )
                tokens[stream] = EVERYTHING if master else await store.get(proof)
        return _grant(tokens)

    async def sign_out(self, cookie: str) -> None:
        for store in self._stores.values():
            await store.sign_out(digest_of(cookie))

    def _master_proof(self, stream: str, key: str) -> str:
        """Nobody can make one up, and changing the token ends its sign-ins."""
        return hmac.new(
            (self._master or "").encode(), f"{stream} {key}".encode(), "sha256"
        ).hexdigest()


def _grant(tokens: Mapping[str, Token | None]) -> Grant | None:
    found = {stream: token for stream, token in tokens.items() if token}
    return Grant(found) if found else None
