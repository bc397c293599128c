"""One stream's sign-ins, pairing codes and Web Push subscriptions.

A sign-in and a code are stored under the digest of their secret. Their *owner* is the digest of a
named token, or `MASTER`.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from interrupt_bridge.store.scripts import Script, StreamKeys

MASTER = "master"
"""Stands for `BRIDGE_GATEWAY_TOKEN` where a named token has its digest."""
MOST_SIGN_INS = 100
MOST_CODES = 10

_PUT = Script("put_sign_in")


class Owned(BaseModel, frozen=True, defer_build=True):
    owner: str
    seal: str = ""
    """For `MASTER`, which is not stored: the proof that its holder made this record."""


class Device(Owned, frozen=True):
    """A browser that is signed in. Its times are Unix milliseconds."""

    label: str
    paired: bool
    created: int
    last_seen: int


class Code(Owned, frozen=True):
    streams: tuple[str, ...]
    """All that it is stored in."""


class Subscription(BaseModel, frozen=True, defer_build=True):
    endpoint: str
    p256dh: str
    auth: str
    signing_key: str
    """A browser binds its subscription to one key, which may be that of another stream."""
    contact: str
    """How the push service can tell who sends."""


Record = TypeVar("Record", bound=BaseModel)


class SignIns(StreamKeys):
    async def begin(self, digest: str, device: Device, ms: int, note: bytes) -> bool:
        """False if the token has gone. Past its limit, the sign-in unused for longest ends."""
        index = self.keys.sign_ins_of(device.owner)
        begun = await self._put(self.keys.sign_in(digest), index, digest, device, ms, note)
        await self._end_past(device.owner, MOST_SIGN_INS)
        return begun

    async def renew(self, digest: str, device: Device, ms: int) -> None:
        index = self.keys.sign_ins_of(device.owner)
        await self._put(self.keys.sign_in(digest), index, digest, device, ms, note=b"")

    async def end(self, owner: str, digest: str) -> None:
        await self.connection.call("DEL", self.keys.sign_in(digest))
        await self.unsubscribe(digest)
        await self.connection.call("LREM", self.keys.sign_ins_of(owner), 0, digest)

    async def end_all(self, owner: str) -> None:
        await self.drop_codes(owner)
        await self._end_past(owner, 0)

    async def drop_codes(self, owner: str) -> None:
        await self._drop_codes_past(owner, 0)

    async def devices(self, digests: Sequence[str]) -> dict[str, Device]:
        """Those that are signed in."""
        keys = list(map(self.keys.sign_in, digests))
        stored = await self.connection.call("MGET", *keys) if keys else []
        pairs = zip(digests, stored, strict=True)
        return {digest: device for digest, text in pairs if (device := parse(Device, text))}

    async def devices_of(self, owner: str) -> dict[str, Device]:
        return await self.devices(await self._listed(self.keys.sign_ins_of(owner), 0))

    async def add_code(self, digest: str, code: Code, ms: int, note: bytes) -> None:
        """Past the owner's limit, its oldest code ends."""
        index = self.keys.codes_of(code.owner)
        await self._put(self.keys.code(digest), index, digest, code, ms, note)
        await self._drop_codes_past(code.owner, MOST_CODES)

    async def code(self, digest: str) -> Code | None:
        return parse(Code, await self.connection.call("GET", self.keys.code(digest)))

    async def take_code(self, owner: str, digest: str) -> bool:
        """True for one caller alone."""
        taken = await self.connection.call("DEL", self.keys.code(digest))
        await self.connection.call("LREM", self.keys.codes_of(owner), 0, digest)
        return bool(taken)

    async def subscribe(self, digest: str, subscription: Subscription) -> None:
        """A browser that has lost its cookie may still be subscribed for an earlier sign-in."""
        for other, earlier in (await self.subscriptions()).items():
            if earlier.endpoint == subscription.endpoint and other != digest:
                await self.unsubscribe(other)
        record = subscription.model_dump_json()
        await self.connection.call("HSET", self.keys.subscriptions, digest, record)

    async def unsubscribe(self, digest: str) -> None:
        await self.connection.call("HDEL", self.keys.subscriptions, digest)

    async def has_subscriptions(self) -> bool:
        return bool(await self.connection.call("EXISTS", self.keys.subscriptions))

    async def subscriptions(self, digests: Sequence[str] | None = None) -> dict[str, Subscription]:
        """By the digest of the sign-in, which may have expired since. By default, all."""
        call, key = self.connection.call, self.keys.subscriptions
        if digests is None:
            stored = {name.decode(): text for name, text in (await call("HGETALL", key)).items()}
        else:
            texts = await call("HMGET", key, *digests) if digests else []
            stored = dict(zip(digests, texts, strict=True))
        return {name: each for name, text in stored.items() if (each := parse(Subscription, text))}

    async def signing_key(self, new: str) -> str:
        """The private key of Web Push. Of all replicas, the first to come makes it."""
        stored = await self.connection.call("GET", self.keys.signing_key)
        if stored is None:
            await self.connection.call("SETNX", self.keys.signing_key, new)
            stored = await self.connection.call("GET", self.keys.signing_key)
        return str(stored.decode())

    async def _put(
        self, key: str, index: str, digest: str, record: Owned, ms: int, note: bytes
    ) -> bool:
        stored = await self.run(
            _PUT,
            key=key,
            index=index,
            owner=record.owner,
            is_named=int(record.owner != MASTER),
            digest=digest,
            record=record.model_dump_json(),
            ms=ms,
            note=note,
        )
        return bool(stored)

    async def _end_past(self, owner: str, kept: int) -> None:
        for digest in await self._listed(self.keys.sign_ins_of(owner), kept):
            await self.end(owner, digest)

    async def _drop_codes_past(self, owner: str, kept: int) -> None:
        for digest in await self._listed(self.keys.codes_of(owner), kept):
            await self.take_code(owner, digest)

    async def _listed(self, index: str, start: int) -> list[str]:
        return [each.decode() for each in await self.connection.call("LRANGE", index, start, -1)]


def parse(model: type[Record], stored: bytes | None) -> Record | None:
    """None for a record that is missing or damaged."""
    with suppress(ValidationError):
        return model.model_validate_json(stored or b"")
    return None
