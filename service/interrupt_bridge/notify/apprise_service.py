"""One Apprise URL. Apprise blocks, and logs URLs, so it is kept to a thread and kept quiet."""

import asyncio
import logging
import re
from functools import partial
from typing import Any
from urllib.parse import unquote

import apprise
from apprise.conversion import convert_between
from requests.utils import get_environ_proxies

from interrupt_bridge.display.visible_text import shorten
from interrupt_bridge.errors import SettingError
from interrupt_bridge.jobs import in_thread
from interrupt_bridge.notify.apprise_replies import ATTEMPT, Attempt, watch
from interrupt_bridge.notify.failures import SendFailure
from interrupt_bridge.notify.notice import Message, Notice
from interrupt_bridge.timing import SEND_SECONDS

for _name in ("apprise", "urllib3"):
    logging.getLogger(_name).propagate = False

PAUSES = 0, 1, 2
"""Before each try. A recipient that fails while others do not gets only these."""
TITLE_MARKUP = len("<b></b><br />\r\n")
"""The most that Apprise adds as it puts a title into the body."""
OWN_SERVER = re.compile(r"(ntfy|gotify|apprise|json|xml|form|mmost|rocket)s?")
"""In most other schemes, a token stands where the host does."""


class AppriseService:
    def __init__(self, url: str, number: int) -> None:
        asset = apprise.AppriseAsset(
            app_id="interrupt-bridge",
            app_desc="interrupt-bridge",
            image_url_mask="",
            image_url_logo="",
            async_mode=False,
            interpret_emojis=False,
            service_timeout=0,  # With one, Apprise uses threads that hold up the process's exit.
        )
        service: Any = apprise.Apprise.instantiate(url, asset=asset)
        self.scheme = url.partition(":")[0].lower()[:20]
        if not service or (self.scheme.startswith("ntfy") and not service.topics):
            raise SettingError(
                f"--notify-url (BRIDGE_NOTIFY_URL): number {number} is no URL that Apprise can use."
                " One looks like ntfys://ntfy.sh/TOPIC"
            )
        self._service = service
        self.address = self._address()
        self._opens_link = getattr(service, "click", "") is None
        self._turn = asyncio.Lock()
        watch(service)
        service.overflow_mode = apprise.OverflowMode.UPSTREAM  # `_fits` has seen to the length.
        # Apprise's own limits are 4 s. The URL's `rto` and `cto` hold if it has them.
        if service.socket_read_timeout == apprise.URLBase.socket_read_timeout:
            service.socket_read_timeout = SEND_SECONDS
        if service.socket_connect_timeout == apprise.URLBase.socket_connect_timeout:
            service.socket_connect_timeout = service.socket_read_timeout * 2 / 3

    async def send(self, notice: Notice) -> None:
        reached: set[str] = set()
        for pause in PAUSES:
            await asyncio.sleep(pause)
            if not (failure := await self._attempt(notice, reached)):
                return
            if not reached:
                raise failure
            if failure.final or failure.retry_after > PAUSES[1]:
                break
        raise SendFailure(f"{failure} for some of its recipients", final=True)

    async def _attempt(self, notice: Notice, reached: set[str]) -> SendFailure | None:
        # Each socket has its time limits. This one is for a reply that trickles in without end.
        limit = sum(self._service.request_timeout) * (len(self._service) + 1)
        try:
            async with self._turn, asyncio.timeout(limit):
                return await in_thread(partial(self._send, notice, Attempt(reached)))
        except TimeoutError:
            return SendFailure(f"no answer within {limit:.0f} s", final=True)

    def _send(self, notice: Notice, attempt: Attempt) -> SendFailure | None:
        ATTEMPT.set(attempt)
        service, message = self._service, notice.fitted(self._fits)
        if self._opens_link:
            service.click = self._tap_link(notice)
        title = shorten(message.title, service.title_maxlen or len(message.title))
        one = apprise.Apprise()
        one.add(service)
        sent = one.notify(message.body, title, body_format=apprise.NotifyFormat.TEXT)
        return None if sent else attempt.failure()

    def _fits(self, message: Message) -> bool:
        """As Apprise will send it. Some services count bytes, so this does."""
        service, text, room = self._service, message.body, self._service.body_maxlen
        if service.title_maxlen <= 0 or service.overflow_amalgamate_title:
            text, room = f"{message.title}\n{text}", room - TITLE_MARKUP
        if 0 < service.body_max_line_count <= text.count("\n"):
            return False
        plain = apprise.NotifyFormat.TEXT
        converted = convert_between(plain, service.resolve_format(plain), text)  # type: ignore[no-untyped-call]
        return bool(len(converted.encode()) <= room)

    def _tap_link(self, notice: Notice) -> str | None:
        if not self.scheme.startswith("ntfy"):
            return next(iter(notice.links), None)
        # That plugin encodes the link itself, all but the characters that separate its parts.
        usable = (link for link in notice.links if not re.search("%2[36]", link))
        return next(map(unquote, usable), None)

    def _address(self) -> str | None:
        service = self._service
        if not OWN_SERVER.fullmatch(self.scheme):
            return None
        address = f"http{'s' * service.secure}://{service.host}"
        address += f":{service.port}" if service.port else ""
        if getattr(service, "mode", None) == "cloud":
            address = getattr(service, "cloud_notify_url", "")
        return None if not address or get_environ_proxies(address) else address
