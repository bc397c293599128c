"""Every status update, as the log holds it, signed as Standard Webhooks has it."""

import asyncio
import hmac
import json
from base64 import b64decode, b64encode
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial
from secrets import token_hex
from time import time

import httpx

from interrupt_bridge.errors import SettingError
from interrupt_bridge.notify import posting
from interrupt_bridge.notify.failures import GONE, SendFailure
from interrupt_bridge.notify.follower import Follower, Logged, Target
from interrupt_bridge.notify.runtime_filter import RuntimeFilter
from interrupt_bridge.notify.thinning import WholeOrThin

SHORTEST_KEY = 24
HOW = 'make one with: echo "whsec_$(openssl rand -base64 32)"'


class _Gone(Exception):
    """The receiver wants no more."""


class Webhook(Target):
    def __init__(
        self, url: str, secret: str, runtimes: RuntimeFilter, http: httpx.AsyncClient
    ) -> None:
        if not posting.web_url(url):
            raise SettingError("--webhook-url (BRIDGE_WEBHOOK_URL): expected http:// or https://")
        self.name = runtimes.name_for("webhook", url)
        self.address, self._key, self._runtimes, self._http = url, _key(secret), runtimes, http

    def wants(self, logged: Logged) -> bool:
        return logged.is_status and self._runtimes.covers(logged.runtime)

    async def serve(self, follower: Follower, updates: AsyncGenerator[Logged, None]) -> None:
        with suppress(_Gone):
            async for logged in updates:
                event_id = logged.update["metadata"]["shared"]["stream"]["event_id"]
                post = partial(self._post_unless_gone, event_id)
                await follower.relay(logged, WholeOrThin(post, logged.raw, logged))
        follower.note_failure(SendFailure(f"HTTP {GONE}: nothing is sent until a restart"))
        await asyncio.Future()  # It keeps the lease, so that no standby takes over.

    async def _post_unless_gone(self, event_id: str, body: bytes) -> bool:
        try:
            return await self._post(event_id, body)
        except SendFailure as failure:
            if failure.status == GONE:
                raise _Gone from None
            raise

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
        return await posting.post(self._http, self.address, body, headers)


def _key(secret: str) -> bytes:
    encoded = secret.strip().removeprefix("whsec_").rstrip("=")
    try:
        key = b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < SHORTEST_KEY:
        raise SettingError(
            f"--webhook-secret (BRIDGE_WEBHOOK_SECRET) must be base64 of {SHORTEST_KEY} bytes or"
            f" more: {HOW}"
        )
    return key
