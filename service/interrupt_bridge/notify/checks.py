"""Checks of the targets, for `doctor` and `notify --test`. No finding quotes a URL."""

import asyncio
import re
import ssl
from collections.abc import Awaitable, Callable, Sequence

import httpx

from interrupt_bridge.errors import SettingError
from interrupt_bridge.findings import Finding
from interrupt_bridge.notify import phones, posting
from interrupt_bridge.notify.failures import SendFailure
from interrupt_bridge.notify.notifier import targets_of
from interrupt_bridge.notify.people import Person
from interrupt_bridge.notify.webhooks import Webhook
from interrupt_bridge.settings.services import NotifyOptions
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.cursors import Cursors, Place

CHECK = "notifications"
CONNECT_SECONDS = 5
# By a pattern of the cause, which is all that Redis keeps of a failure.
REMEDIES = {
    "HTTP 3": "Give the address that it redirects to.",
    "HTTP 40[137]": "Check the URL's token and recipients, or the secret of a webhook.",
    "HTTP 40[45]": "Check the URL's path, topic or channel.",
    "HTTP 410": "Give the target's new URL, or restart the notifier once it is back.",
    "HTTP 413": "Raise the receiver's limit on the size of a request.",
    "HTTP 429": "The service limits its rate: wait, or send less with --notify-on.",
    "HTTP 5|no answer": "Look at the service: it is failing or overloaded.",
    "HTTP": "Check the URL's options and recipients, and the service's own log.",
    "certificate|SSL": "Give the server a certificate that this machine trusts.",
    "": "Check the URL's host, port and password, the network, and that the service runs.",
}


async def check_targets(options: NotifyOptions) -> list[Finding]:
    """Whether each target is valid, and its server takes a connection. It sends nothing."""
    return await _for_each(options, _connect)


async def send_tests(options: NotifyOptions) -> list[Finding]:
    """Send one message to each target."""
    return await _for_each(options, _send_test)


async def recorded_failures(connection: Connection, streams: Sequence[str]) -> list[Finding]:
    """What notifiers have noted in Redis, and each target that has none now."""
    findings = []
    for stream in streams:
        cursors = Cursors(connection, stream)
        now = await cursors.now()
        for name, place in sorted((await cursors.places()).items()):
            if name.startswith("push-"):
                continue
            if name == phones.NAME:
                findings += _of_web_push(place, now)
            elif place.until <= now:
                remedy = "Unless you have dropped that target, start `up` or `notify` with its URL."
                findings.append(Finding(CHECK, True, f"{name}: no notifier runs for it", remedy))
            elif place.problem:
                findings.append(_failure(f"{name}: its last message failed", place.problem))
    return findings


def _of_web_push(place: Place, now: int) -> list[Finding]:
    """A note at most, since a failure may concern only another person's device."""
    if place.until <= now:
        text = f"{phones.NAME}: devices have alerts on, and no gateway runs"
        return [Finding(CHECK, True, text, "Start `up` or `gateway`.")]
    if place.problem:
        text = f"{phones.NAME}: the last message failed: {place.problem}"
        remedy = "The gateway must reach the push services. In the inbox, Devices sends a test."
        return [Finding(CHECK, True, text, remedy)]
    return []


async def _for_each(
    options: NotifyOptions, check: Callable[[Person | Webhook], Awaitable[str]]
) -> list[Finding]:
    async def finding(target: Person | Webhook) -> Finding:
        try:
            return Finding(CHECK, True, f"{target.name}: {await check(target)}")
        except SendFailure as failure:
            return _failure(f"{target.name}: failed", str(failure))

    async with posting.new_client() as http:
        try:
            targets = targets_of(options, http)
        except SettingError as error:
            return [Finding(CHECK, False, str(error), "Correct that, and check again.")]
        return list(await asyncio.gather(*map(finding, targets)))


async def _send_test(target: Person | Webhook) -> str:
    await target.test()
    return "sent"


async def _connect(target: Person | Webhook) -> str:
    address = target.address if isinstance(target, Webhook) else target.service.address
    if not (url := posting.web_url(address or "")):
        return "the URL is valid. Only `notify --test` can show that the service takes it"
    tls = httpx.create_ssl_context() if url.scheme == "https" else None
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            _, writer = await asyncio.open_connection(
                url.host, url.port or (443 if tls else 80), ssl=tls
            )
        writer.close()
    except ssl.SSLCertVerificationError:
        raise SendFailure("its certificate is not trusted") from None
    except OSError as error:
        raise SendFailure(f"no connection ({type(error).__name__})") from None
    return "the URL is valid, and its server takes a connection"


def _failure(what: str, cause: str) -> Finding:
    remedy = next(words for pattern, words in REMEDIES.items() if re.search(pattern, cause))
    return Finding(CHECK, False, f"{what}: {cause}", remedy)
