"""One HTTP POST, with a time limit. It follows no redirect, and reads no body."""

import asyncio
from contextlib import suppress

import httpx

from interrupt_bridge.notify.failures import SendFailure, refusal
from interrupt_bridge.timing import SEND_SECONDS


class BrokenOff(SendFailure):
    """The receiver hung up without a reply, as some do when a body is too large."""


def new_client() -> httpx.AsyncClient:
    # A target that hangs must not use up a pool that the others wait for.
    limits = httpx.Limits(max_connections=None)
    return httpx.AsyncClient(
        timeout=None, limits=limits, trust_env=False, verify=httpx.create_ssl_context()
    )


def web_url(text: str) -> httpx.URL | None:
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(text)
        if (
            url.scheme in ("http", "https")
            and url.host
            and " " not in text
            and (url.port or 1) < 65536
        ):
            return url
    return None


async def post(http: httpx.AsyncClient, url: str, body: bytes, headers: dict[str, str]) -> bool:
    reply, failure = None, SendFailure(f"no answer within {SEND_SECONDS:g} s")
    try:
        async with (
            asyncio.timeout(SEND_SECONDS),
            http.stream("POST", url, content=body, headers=headers) as reply,
        ):
            size = reply.headers.get("content-length", "")
            if reply.status_code == 204 or (size.isdigit() and len(size) < 5):
                async for _ in reply.aiter_raw():  # Reading a short one keeps the connection.
                    pass
    except TimeoutError:
        pass
    except (httpx.HTTPError, OSError) as error:  # httpx lets a late TLS error through as it is.
        kind = SendFailure if isinstance(error, httpx.ConnectError) else BrokenOff
        failure = kind(f"no connection ({type(error).__name__})")
    # A status counts even if the body then breaks off.
    if reply is None:
        raise failure
    if not reply.is_success:
        raise refusal(reply.status_code, reply.headers.get("retry-after", ""))
    return True
