"""A person's signed-in browsers: how one signs in, is paired, hears of prompts, and ends.

A sign-in is stored in each stream that its token has, and grants only those.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import starmap
from secrets import token_urlsafe
from time import time

from interrupt_bridge.client import pairing_codes
from interrupt_bridge.client.grants import SignIn, Token, digest_of
from interrupt_bridge.client.keyring import Holding, Keyring
from interrupt_bridge.store.audit import Actor
from interrupt_bridge.store.connection import NotPermitted
from interrupt_bridge.store.pipelining import together
from interrupt_bridge.store.sign_ins import Code, Device, SignIns, Subscription

__all__ = ["SIGN_IN_SECONDS", "Device", "Devices", "Listener", "Subscription"]

SIGN_IN_SECONDS = 14 * 86400
"""How long a sign-in lasts after the page was last open."""

Holdings = Mapping[str, Holding]
"""By stream."""


@dataclass(frozen=True)
class Listener:
    """A device that has turned notifications on."""

    id: str
    token: Token
    subscription: Subscription


class Devices:
    """A device's id is the digest of its sign-in, which cannot be used to sign in."""

    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring
        self._stores = keyring.sign_ins

    async def sign_in(self, secret: str, label: str) -> SignIn | None:
        """With a token, or with a pairing code, which this uses up. None if it is not valid."""
        holdings, paired = await self._keyring.holdings_of_token(secret), False
        if not holdings and (code := pairing_codes.normalized(secret)):
            holdings, paired = await self._use_code(digest_of(code)), True
        if not any(each.token.allows("read") for each in holdings.values()):
            return None
        made, now = SignIn(cookie=token_urlsafe(32), key=token_urlsafe(32)), _now()

        async def begin(stream: str, holding: Holding) -> bool:
            device = Device(
                owner=holding.owner,
                seal=self._keyring.seal(stream, holding.owner, made.digest),
                label=label,
                paired=paired,
                created=now,
                last_seen=now,
            )
            actor = Actor(holding.token.name, verified=bool(holding.token.name), via="inbox")
            note = actor.note("paired" if paired else "signed_in", device=label)
            return await self._stores[stream].begin(
                made.digest, device, _lasting(holding.token, SIGN_IN_SECONDS), note
            )

        return made if any(await together(starmap(begin, holdings.items()))) else None

    async def renew(self, device_id: str) -> None:
        async def renew(store: SignIns) -> None:
            devices = await store.devices([device_id])
            if holding := (await self._keyring.holdings_of(store.stream, devices)).get(device_id):
                seen = devices[device_id].model_copy(update={"last_seen": _now()})
                await store.renew(device_id, seen, _lasting(holding.token, SIGN_IN_SECONDS))

        await together(map(renew, self._stores.values()))

    async def end(self, device_id: str) -> None:
        async def end(store: SignIns) -> None:
            for device in (await store.devices([device_id])).values():
                await store.end(device.owner, device_id)

        await together(map(end, self._stores.values()))

    async def drop_codes(self, holdings: Holdings) -> None:
        await together(self._stores[s].drop_codes(held.owner) for s, held in holdings.items())

    async def listed(self, holdings: Holdings) -> dict[str, tuple[Device, bool]]:
        """By id, each with whether it has notifications on."""

        async def read(stream: str, holding: Holding) -> dict[str, tuple[Device, bool]]:
            store = self._stores[stream]
            devices = await store.devices_of(holding.owner)
            valid = list(await self._keyring.holdings_of(stream, devices))
            subscribed = await store.subscriptions(valid)
            return {each: (devices[each], each in subscribed) for each in valid}

        of_streams = await together(starmap(read, holdings.items()))
        return {
            device_id: each for of_stream in of_streams for device_id, each in of_stream.items()
        }

    async def new_code(self, holdings: Holdings, actor: Actor) -> str:
        code = pairing_codes.new()
        digest = digest_of(pairing_codes.normalized(code) or code)

        async def add(stream: str, holding: Holding) -> None:
            seal = self._keyring.seal(stream, holding.owner, digest)
            record = Code(owner=holding.owner, seal=seal, streams=tuple(holdings))
            lasting = _lasting(holding.token, pairing_codes.SECONDS)
            note = actor.note("pairing_code", token=holding.token.name)
            await self._stores[stream].add_code(digest, record, lasting, note)

        await together(starmap(add, holdings.items()))
        return code

    async def _use_code(self, digest: str) -> dict[str, Holding]:
        holdings, made_for = dict[str, Holding](), set[str]()

        async def read(stream: str, store: SignIns) -> None:
            code = await store.code(digest)
            if code and (valid := await self._keyring.holdings_of(stream, {digest: code})):
                holdings[stream] = valid[digest]
                made_for.update(code.streams)

        async def take(stream: str) -> bool:
            if store := self._stores.get(stream):
                return stream in holdings and await store.take_code(holdings[stream].owner, digest)
            # Another gateway serves this stream, and would take the code a second time.
            store = SignIns(self._stores[min(self._stores)].connection, stream)
            with suppress(NotPermitted):
                code = await store.code(digest)
                return code is not None and await store.take_code(code.owner, digest)
            return True

        await together(starmap(read, self._stores.items()))
        # Streams cannot be changed at once, so the first decides which of two callers has won.
        streams = sorted(made_for)
        for some in (streams[:1], streams[1:]):
            if not all(await together(map(take, some))):
                return {}
        return holdings

    async def signing_key(self, new: str) -> str:
        """`new` is stored if there is none yet."""
        return await self._stores[min(self._stores)].signing_key(new)

    async def subscribe(self, device_id: str, subscription: Subscription) -> None:
        async def subscribe(store: SignIns) -> None:
            if await store.devices([device_id]):
                await store.subscribe(device_id, subscription)

        await together(map(subscribe, self._stores.values()))

    async def unsubscribe(self, device_id: str) -> None:
        await together(store.unsubscribe(device_id) for store in self._stores.values())

    async def subscription(self, device_id: str) -> Subscription | None:
        of_streams = await together(
            store.subscriptions([device_id]) for store in self._stores.values()
        )
        return next((each[device_id] for each in of_streams if each), None)

    async def anyone_listens(self, stream: str) -> bool:
        return await self._stores[stream].has_subscriptions()

    async def listeners(self, stream: str, only: Sequence[str] | None = None) -> list[Listener]:
        """The devices with a valid sign-in and token. It removes expired ones' subscriptions."""
        store = self._stores[stream]
        subscriptions = await store.subscriptions(only)
        devices = await store.devices(list(subscriptions))
        for expired in subscriptions.keys() - devices.keys():
            await store.unsubscribe(expired)
        holdings = await self._keyring.holdings_of(stream, devices)
        return [
            Listener(each, holding.token, subscriptions[each])
            for each, holding in holdings.items()
            if holding.token.allows("read")
        ]


def _now() -> int:
    return int(time() * 1000)


def _lasting(token: Token, seconds: int) -> int:
    """In milliseconds. Nothing is kept for longer than its token."""
    left = seconds * 1000 if token.expires is None else token.expires - _now()
    return max(min(seconds * 1000, left), 1)
