"""The tokens of some streams: adding and revoking them, and finding the grant of a caller."""

import hmac
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from secrets import token_urlsafe
from time import monotonic
from typing import NamedTuple

from interrupt_bridge.client.grants import Grant, SignIn
from interrupt_bridge.errors import RedisUnavailable, SettingError
from interrupt_bridge.store.connection import NotPermitted, RedisRefused
from interrupt_bridge.store.pipelining import together
from interrupt_bridge.store.pushes import Pushes
from interrupt_bridge.store.reader import Reader
from interrupt_bridge.store.sign_ins import MASTER, Owned, SignIns
from interrupt_bridge.store.stream_names import streams_in
from interrupt_bridge.store.tokens import (
    Right,
    Token,
    Tokens,
    digest_of,
)

PREFIX = "ibt_"
EVERYTHING = Token(name=None, can="send")
USE_SECONDS = 60
"""How finely a token's last use is noted."""


class Holding(NamedTuple):
    """A token on one stream, with the owner that its sign-ins and codes are stored under."""

    owner: str
    token: Token


@dataclass(frozen=True)
class Revocation:
    streams: list[str]
    """Where the token has ended."""
    still_held: dict[str, Token]
    """By stream, the tokens of the same name on streams that were not given."""
    looked_everywhere: bool


class Keyring:
    def __init__(self, readers: Iterable[Reader], master: str | None = None) -> None:
        """`master` is `BRIDGE_GATEWAY_TOKEN`."""
        self._stores = {each.stream: Tokens(each.connection, each.stream) for each in readers}
        self.sign_ins = {name: SignIns(s.connection, name) for name, s in self._stores.items()}
        self._master = master
        self.streams = list(self._stores)
        self._noted: set[tuple[str, str, str]] = set()
        """The stream, digest and name of each token whose use has been noted in this minute."""
        self._noted_until = 0.0

    async def add(
        self, name: str, can: Right, runtimes: tuple[str, ...], seconds: float | None = None
    ) -> str:
        """It takes the place of an expired token with this name."""
        secret, added = PREFIX + token_urlsafe(32), list[tuple[Tokens, Token]]()
        try:
            for store in self._stores.values():
                for digest, old in (await store.all()).items():
                    if old.name == name and old.has_expired:
                        await store.remove(digest, old)
                now = await store.now()
                token = Token(
                    name=name,
                    can=can,
                    runtimes=runtimes,
                    created=now,
                    streams=tuple(self.streams),
                    expires=None if seconds is None else now + int(seconds * 1000),
                )
                await store.add(digest_of(secret), token)
                added.append((store, token))
        except (SettingError, RedisRefused):
            for store, token in added:
                await store.remove(digest_of(secret), token)
            raise
        return secret

    async def last_uses(self) -> dict[str, dict[str, int]]:
        """By stream and name, in Unix milliseconds."""
        return {stream: await store.last_uses() for stream, store in self._stores.items()}

    async def listed(self) -> list[tuple[str, Token]]:
        return [(stream, t) for stream, each in (await self._all()).items() for t in each.values()]

    async def _all(self) -> dict[str, dict[str, Token]]:
        """By stream and digest."""
        of_streams = await together(store.all() for store in self._stores.values())
        return dict(zip(self.streams, of_streams, strict=True))

    async def revoke(self, name: str) -> Revocation:
        ended, made_for = [], set[str]()
        for stream, store in self._stores.items():
            for digest, token in (await store.all()).items():
                if token.name == name:
                    await store.remove(digest, token)
                    ended.append(stream)
                    made_for.update(token.streams)
        others, looked_everywhere = await self._other_stores(made_for)
        still_held = {
            store.stream: token
            for store in others
            for token in (await store.all()).values()
            if token.name == name
        }
        return Revocation(ended, still_held, looked_everywhere)

    async def reset(self) -> tuple[list[str], bool]:
        """End every named token, sign-in and push configuration, on other streams too.

        Returns the streams, and whether those are all that this Redis has.
        """
        made_for = {stream for _, token in await self.listed() for stream in token.streams}
        others, looked_everywhere = await self._other_stores(made_for)
        stores = [*others, *self._stores.values()]
        for store in stores:
            for digest, token in (await store.all()).items():
                await store.remove(digest, token)
            await SignIns(store.connection, store.stream).end_all(MASTER)
            await Pushes(store.connection, store.stream).delete_active()
        return sorted(store.stream for store in stores), looked_everywhere

    async def _other_stores(self, known: set[str]) -> tuple[list[Tokens], bool]:
        """The streams that were not given, and whether Redis let us find and read them all."""
        connection = self._stores[self.streams[0]].connection
        complete = False
        with suppress(RedisRefused):  # An ACL may forbid SCAN, and a proxy may lack it.
            known, complete = known | await streams_in(connection), True
        own_keys = {store.keys.tokens for store in self._stores.values()}
        readable = []
        for store in (Tokens(connection, stream) for stream in sorted(known)):
            if store.keys.tokens not in own_keys:
                try:
                    await store.all()
                    readable.append(store)
                except NotPermitted:
                    complete = False
        return readable, complete

    def is_master(self, secret: str) -> bool:
        # Digests have one length, so the time that this takes reveals nothing about the token.
        return self._master is not None and hmac.compare_digest(
            digest_of(secret), digest_of(self._master)
        )

    async def of_tokens(self, secrets: Sequence[str]) -> list[Grant | None]:
        """One call to Redis for each stream, however many there are."""
        named = [each for each in secrets if each.startswith(PREFIX) and not self.is_master(each)]
        digests, held = list(map(digest_of, named)), defaultdict[str, dict[str, Holding]](dict)
        if named:
            of_streams = await together(store.valid(digests) for store in self._stores.values())
            for stream, valid in zip(self.streams, of_streams, strict=True):
                for secret, digest, token in zip(named, digests, valid, strict=True):
                    if token:
                        held[secret][stream] = Holding(digest, token)
        for secret in filter(self.is_master, secrets):
            held[secret] = dict.fromkeys(self._stores, Holding(MASTER, EVERYTHING))
        return await self._used([held[secret] for secret in secrets])

    async def of_sign_ins(self, sign_ins: Sequence[SignIn]) -> list[Grant | None]:
        """Two calls to Redis for each stream, however many there are."""
        digests = [each.digest for each in sign_ins]
        held = defaultdict[str, dict[str, Holding]](dict)

        async def holdings(stream: str) -> dict[str, Holding]:
            return await self.holdings_of(stream, await self.sign_ins[stream].devices(digests))

        of_streams = await together(map(holdings, self.streams))
        for stream, valid in zip(self.streams, of_streams, strict=True):
            for digest, holding in valid.items():
                held[digest][stream] = holding
        return await self._used([held[digest] for digest in digests])

    async def _used(self, callers: Sequence[Mapping[str, Holding]]) -> list[Grant | None]:
        """The grant of each caller, given its holdings by stream."""
        now = monotonic()
        if now > self._noted_until:
            self._noted, self._noted_until = set(), now + USE_SECONDS
        used = {
            (stream, digest, token.name)
            for held in callers
            for stream, (digest, token) in held.items()
            if token.name
        }
        new = used - self._noted
        self._noted |= new
        with suppress(RedisUnavailable):  # A full Redis must not lock people out.
            await together(self._stores[stream].note_use(*token) for stream, *token in new)
        tokens = ({stream: each.token for stream, each in held.items()} for held in callers)
        return [Grant(each) if each else None for each in tokens]

    async def holdings_of(self, stream: str, records: Mapping[str, Owned]) -> dict[str, Holding]:
        """For sign-ins or codes by their digests: those whose token is valid."""
        owners = list({record.owner for record in records.values()} - {MASTER})
        valid = await self._stores[stream].valid(owners) if owners else []
        tokens = dict(zip(owners, valid, strict=True))
        tokens[MASTER] = EVERYTHING if self._master else None
        return {
            digest: Holding(record.owner, token)
            for digest, record in records.items()
            if (token := tokens[record.owner])
            and digest_of(record.seal) == digest_of(self.seal(stream, record.owner, digest))
        }

    async def holdings_of_token(self, secret: str) -> dict[str, Holding]:
        """By stream."""
        (grant,) = await self.of_tokens([secret])
        return {
            stream: Holding(digest_of(secret) if token.name else MASTER, token)
            for stream, token in (grant.tokens if grant else {}).items()
        }

    async def holdings_of_name(self, name: str) -> dict[str, Holding]:
        """By stream."""
        return {
            stream: Holding(digest, token)
            for stream, tokens in (await self._all()).items()
            for digest, token in tokens.items()
            if token.name == name and not token.has_expired
        }

    async def holdings_of_grant(self, grant: Grant) -> dict[str, Holding]:
        """By stream. Another token with the same name, on another stream, is not among them."""
        if grant.holder is None:
            return dict.fromkeys(grant.tokens, Holding(MASTER, EVERYTHING))
        named = await self.holdings_of_name(grant.holder)
        return {s: held for s, held in named.items() if held.token.is_same(grant.tokens.get(s))}

    def seal(self, stream: str, owner: str, digest: str) -> str:
        """Nobody can make up a record for the master token, and changing that ends them all."""
        if owner != MASTER:
            return ""
        key = (self._master or "").encode()
        return hmac.new(key, f"{stream} {digest}".encode(), "sha256").hexdigest()
