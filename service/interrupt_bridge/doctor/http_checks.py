"""The checks that go over HTTP. None sends a token."""

from urllib.parse import urlsplit

import httpx

from interrupt_bridge.findings import Finding
from interrupt_bridge.machine import LOOPBACK_HOSTS

SECONDS = 5
PHONE_PAGE = "docs/getting-started/phone.md"
CARD = "/.well-known/agent-card.json"


async def public_url(url: str) -> list[Finding]:
    """Whether it leads to a gateway that knows itself by that address."""
    url = url.rstrip("/")

    def failed(text: str, remedy: str) -> list[Finding]:
        return [Finding("public URL", False, f"{url} {text}", remedy)]

    forward = "Have your proxy or tunnel forward it to the gateway's port, or correct --public-url."
    try:
        reply = await _get(url + CARD)
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        return failed(f"cannot be reached: {str(error) or type(error).__name__}", forward)
    except (ImportError, ValueError) as error:  # The message may quote a proxy's password.
        remedy = "Unset ALL_PROXY and HTTPS_PROXY, or give them an HTTP proxy."
        return failed(f"cannot be reached through this proxy: {type(error).__name__}", remedy)
    if reply.is_redirect or reply.status_code in (401, 403):
        text = f"{url} answers HTTP {reply.status_code}, so what is behind it is unchecked"
        remedy = (
            f"Unless your proxy has a sign-in of its own, correct --public-url. Try {url}/inbox."
        )
        return [Finding("public URL", True, text, remedy)]
    try:
        card = reply.json()
        named, is_ours = card["supportedInterfaces"][0]["url"], card["name"] == "interrupt-bridge"
    except (ValueError, LookupError, TypeError):
        named, is_ours = "", False
    if not is_ours:
        return failed(f"answers HTTP {reply.status_code}, and not as the gateway does", forward)
    if str(named).rstrip("/") != url:
        return failed(f"leads to a gateway that calls itself {named}", "Give it this --public-url.")
    remedy, parts = "", urlsplit(url)
    if parts.hostname in LOOPBACK_HOSTS:
        remedy = f"Links to it work on this machine alone. For a phone, see {PHONE_PAGE}."
    elif parts.scheme == "http":
        remedy = f"Tokens travel to it unencrypted. Put TLS in front: see {PHONE_PAGE}."
    return [Finding("public URL", True, f"{url} leads to the gateway", remedy)]


async def readiness_of_up(url: str) -> list[Finding]:
    """It alone knows of an agent that has never got as far as connecting."""
    try:
        problems = (await _get(url, trust_env=False)).json()["problems"]
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, LookupError, TypeError):
        return [Finding("up", False, f"it does not answer at {url}", "Restart `up`.")]
    remedy = "Mend that, and restart `up` if it does not recover. Its log may say more."
    failures = [Finding("up", False, str(problem), remedy) for problem in problems]
    return failures or [Finding("up", True, "it runs, and every part is ready")]


async def _get(url: str, trust_env: bool = True) -> httpx.Response:
    async with httpx.AsyncClient(timeout=SECONDS, trust_env=trust_env) as http:
        return await http.get(url)
