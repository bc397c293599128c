"""One HTTP POST, with a time limit. It follows no redirect, and reads no body."""

import asyncio
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import time

import httpx

from interrupt_bridge.notify.follower import SendFailure
from interrupt_bridge.timing import SEND_SECONDS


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
        raise SendFailure(f"no answer within {SEND_SECONDS:g} s") from None
    except httpx.HTTPError as error:
        raise SendFailure(f"no connection ({type(error).__name__})") from None
    if not reply.is_success:
        raise refusal(reply.status_code, reply.headers.get("retry-after", ""))
    return True


def refusal(status: int, retry_after: str) -> SendFailure:
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        seconds = (
            int(retry_after)
            if retry_after.isdigit()
            else parsedate_to_datetime(retry_after).timestamp() - time()
        )
    return SendFailure(f"HTTP {status}", seconds)
