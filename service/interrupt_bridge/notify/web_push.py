"""One message to one device, by Web Push. The push service carries it, and cannot read it.

The libraries are imported where they are used: they load slowly, and many gateways never push.
"""

import json
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from time import time

import httpx

from interrupt_bridge.client.devices import Devices, Subscription
from interrupt_bridge.errors import BridgeError, SettingError
from interrupt_bridge.notify import posting
from interrupt_bridge.notify.allowed_urls import AllowedUrls
from interrupt_bridge.notify.failures import GONE, SendFailure
from interrupt_bridge.notify.notice import TEST, Message, Notice

BROWSERS_SERVICES = re.compile(
    r"https://(fcm\.googleapis\.com|jmt17\.google\.com|updates\.push\.services\.mozilla\.com"
    r"|([a-z0-9-]+\.)+(push\.apple\.com|notify\.windows\.com))/[!-~]*"
)
MOST_BYTES = 3993
"""Encryption adds 103, and every service takes 4,096."""
KEPT_SECONDS = 86400
"""How long the service holds a message for a device that is off."""
SIGNED_SECONDS = 6 * 3600
"""Apple wants a signature to be used for an hour at least, and to end within a day."""
NO_CONTACT = "mailto:interrupt-bridge@example.com"
"""For a gateway with no public name. Apple is reported to refuse `localhost`."""
NOT_FOUND = 404


class Unsubscribed(SendFailure):
    """The service no longer knows the subscription, which has been removed here too."""


class WebPush:
    def __init__(
        self, devices: Devices, prefixes: Sequence[str], http: Callable[[], httpx.AsyncClient]
    ) -> None:
        self.devices = devices
        self._allowed = AllowedUrls(prefixes, "web_push_allow")
        self._http = http

    def allows(self, endpoint: str) -> bool:
        is_browsers = BROWSERS_SERVICES.fullmatch(endpoint) and posting.web_url(endpoint)
        return bool(is_browsers) or endpoint in self._allowed

    async def public_key(self) -> str:
        from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
        from py_vapid import Vapid

        key = Vapid.from_pem((await self._signing_key()).encode()).public_key
        point = key.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        return urlsafe_b64encode(point).decode().rstrip("=")

    async def subscription(
        self, endpoint: str, *, p256dh: str, auth: str, address: str
    ) -> Subscription:
        """Checks what a browser has sent. `address` is the gateway's."""
        if not self.allows(endpoint):
            raise SettingError(
                "this browser's push service is not one that the gateway knows: allow it with"
                " --web-push-allow"
            )
        if not _are_keys(p256dh, auth):
            raise SettingError("keys: these are not the keys of a push subscription")
        return Subscription(
            endpoint=endpoint,
            p256dh=p256dh,
            auth=auth,
            signing_key=await self._signing_key(),
            contact=_contact(address),
        )

    async def send(self, device_id: str, to: Subscription, notice: Notice) -> None:
        from pywebpush import WebPusher

        if not self.allows(to.endpoint):
            raise SendFailure("its push service is no longer allowed", final=True)
        keys = {"p256dh": to.p256dh, "auth": to.auth}
        body = WebPusher({"endpoint": to.endpoint, "keys": keys}).encode(payload(notice))["body"]
        url, period = httpx.URL(to.endpoint), int(time() // SIGNED_SECONDS)
        origin = f"{url.scheme}://{url.netloc.decode()}"
        headers = {
            "authorization": _authorization(to.signing_key, origin, to.contact, period),
            "content-encoding": "aes128gcm",
            "content-type": "application/octet-stream",
            "ttl": str(KEPT_SECONDS),
            "urgency": "high",
        }
        try:
            await posting.post(self._http(), to.endpoint, body, headers)
        except SendFailure as failure:
            if failure.status not in (NOT_FOUND, GONE):
                raise
            # The device may have subscribed anew while this message was under way.
            if await self.devices.subscription(device_id) == to:
                await self.devices.unsubscribe(device_id)
            raise Unsubscribed("the subscription has ended", final=True) from None

    async def send_test(self, device_id: str, to: Subscription) -> None:
        try:
            await self.send(device_id, to, replace(TEST, links=["./inbox"]))
        except SendFailure as failure:
            raise BridgeError(f"the push service did not take the test: {failure}") from None

    async def _signing_key(self) -> str:
        from py_vapid import Vapid

        new = Vapid()
        new.generate_keys()
        return await self.devices.signing_key(new.private_pem().decode())


def payload(notice: Notice) -> bytes:
    """What alert-worker.js reads. The link is relative, so it holds at any address."""
    link = next((each for each in notice.links if len(each) < MOST_BYTES // 2), "./inbox")

    def encoded(message: Message) -> bytes:
        fields = {"title": message.title, "body": message.body, "link": link}
        return json.dumps(fields, ensure_ascii=False).encode(errors="replace")

    text = replace(notice, links=(), advice="")
    return encoded(text.fitted(lambda message: len(encoded(message)) <= MOST_BYTES))


@lru_cache(maxsize=256)
def _authorization(signing_key: str, origin: str, contact: str, period: int) -> str:
    from py_vapid import Vapid, VapidException

    claims = {"aud": origin, "sub": contact, "exp": (period + 2) * SIGNED_SECONDS}
    try:
        return str(Vapid.from_pem(signing_key.encode()).sign(claims)["Authorization"])
    except VapidException:
        raise SendFailure("no signature can be made for its address", final=True) from None


def _are_keys(p256dh: str, auth: str) -> bool:
    from cryptography.hazmat.primitives.asymmetric.ec import SECP256R1, EllipticCurvePublicKey

    if not re.fullmatch(r"[\w-]{87}=? [\w-]{22}(==)?", f"{p256dh} {auth}", re.ASCII):
        return False
    try:
        EllipticCurvePublicKey.from_encoded_point(SECP256R1(), urlsafe_b64decode(p256dh + "="))
    except ValueError:
        return False
    return True


def _contact(address: str) -> str:
    origin = re.match(r"https://([a-z0-9-]+\.)+[a-z]{2,}(?=[:/]|$)", address.lower())
    private = (".local", ".localhost", ".invalid")
    return origin[0] if origin and not origin[0].endswith(private) else NO_CONTACT
