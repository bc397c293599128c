"""Every status update, as the log holds it, signed as Standard Webhooks has it."""

import hmac
import json
from base64 import b64decode, b64encode
from collections.abc import AsyncGenerator
from functools import partial
from secrets import token_hex
from time import time

import httpx

from interrupt_bridge.errors import SettingError
from interrupt_bridge.notify import posting
from interrupt_bridge.notify.follower import Follower, Logged, Target
from interrupt_bridge.notify.runtime_filter import RuntimeFilter

HOW = 'make one with: echo "whsec_$(openssl rand -base64 32)"'


class Webhook(Target):
    def __init__(
        self, url: str, secret: str, runtimes: RuntimeFilter, http: httpx.AsyncClient
    ) -> None:
        if not posting.web_url(url):
            raise SettingError("--webhook-url (BRIDGE_WEBHOOK_URL): expected http:// or https://")
        self.name = runtimes.name_for("webhook", url)
        self._url, self._key, self._runtimes, self._http = url, _key(secret), runtimes, http

    def wants(self, logged: Logged) -> bool:
        return logged.is_status and self._runtimes.covers(logged.runtime)

    async def serve(self, follower: Follower, updates: AsyncGenerator[Logged, None]) -> None:
        async for logged in updates:
            event_id = logged.update["metadata"]["shared"]["stream"]["event_id"]
            await follower.persist(partial(self._post, event_id, logged.raw))
            await follower.done(logged)

    async def test(self) -> None:
        await self._post(f"test-{token_hex(8)}", json.dumps({"test": True}).encode())

    async def _post(self, event_id: str, body: bytes) -> bool:
        now = str(int(time()))
        signature = hmac.digest(self._key, f"{event_id}.{now}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "webhook-id": event_id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{b64encode(signature).decode()}",
        }
        return await posting.post(self._http, self._url, body, headers)


def _key(secret: str) -> bytes:
    encoded = secret.strip().removeprefix("whsec_").rstrip("=")
    try:
        key = b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise SettingError(f"--webhook-secret (BRIDGE_WEBHOOK_SECRET) must be base64: {HOW}")
    return key
