"""One Apprise URL. Apprise blocks, and logs URLs, so it is kept to a thread and kept quiet."""

import asyncio
import logging
import threading
from functools import wraps
from typing import Any

import apprise
from requests.adapters import HTTPAdapter

from interrupt_bridge.errors import SettingError
from interrupt_bridge.jobs import in_thread
from interrupt_bridge.notify import posting
from interrupt_bridge.notify.follower import SendFailure
from interrupt_bridge.notify.wording import Notice
from interrupt_bridge.timing import SEND_SECONDS

for _name in ("apprise", "urllib3"):
    logging.getLogger(_name).propagate = False

_on_this_thread = threading.local()
_build_response = HTTPAdapter.build_response


def _noting_reply(adapter: HTTPAdapter, request: Any, raw: Any) -> Any:
    """Apprise tells only that it failed. This is the one way to the status and `Retry-After`."""
    response = _build_response(adapter, request, raw)
    if sender := getattr(_on_this_thread, "sender", None):
        sender.last_reply = response.status_code, response.headers.get("Retry-After", "")
    return response


HTTPAdapter.build_response = _noting_reply  # type: ignore[method-assign, assignment]


class AppriseService:
    def __init__(self, url: str, number: int) -> None:
        asset = apprise.AppriseAsset(
            app_id="interrupt-bridge",
            app_desc="interrupt-bridge",
            image_url_mask="",
            image_url_logo="",
            async_mode=False,
            interpret_emojis=False,
        )
        service = apprise.Apprise.instantiate(url, asset=asset)
        if not service:
            raise SettingError(
                f"--notify-url (BRIDGE_NOTIFY_URL): number {number} is no URL that Apprise can use."
                " One looks like ntfys://ntfy.sh/TOPIC"
            )
        self._service: Any = service
        self.scheme = url.partition(":")[0].lower()[:20]
        self.last_reply = 0, ""
        send = self._service.send

        def send_noting_replies(*arguments: Any, **options: Any) -> Any:
            _on_this_thread.sender = self  # Apprise calls it on a thread of its own.
            return send(*arguments, **options)

        self._service.send = wraps(send)(send_noting_replies)  # type: ignore[method-assign]
        self._opens_link = getattr(self._service, "click", "") is None
        self._sending: asyncio.Task[SendFailure | None] | None = None

    async def send(self, notice: Notice) -> None:
        # A thread cannot be stopped, so one that hangs is waited for, and no second is started.
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(in_thread(lambda: self._send(notice)))
        elif (await asyncio.wait([self._sending], timeout=SEND_SECONDS))[0]:
            return await self.send(notice)
        if not (await asyncio.wait([self._sending], timeout=SEND_SECONDS))[0]:
            raise SendFailure(f"no answer within {SEND_SECONDS:g} s")
        if failure := self._sending.result():
            raise failure
        return None

    def _send(self, notice: Notice) -> SendFailure | None:
        self.last_reply = 0, ""
        if self._opens_link:
            # Apprise would encode a percent sign a second time.
            self._service.click = None if "%" in (notice.link or "") else notice.link
        one = apprise.Apprise()
        one.add(self._service)
        if one.notify(notice.body, notice.title, body_format=apprise.NotifyFormat.TEXT):
            return None
        if self.last_reply[0] >= 300:
            return posting.refusal(*self.last_reply)
        return SendFailure("no connection, or the service refused it")
