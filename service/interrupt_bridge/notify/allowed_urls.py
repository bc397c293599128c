"""Which URLs a caller may have us post to. They are compared by their parts, with no look-up."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

import httpx

from interrupt_bridge.errors import SettingError
from interrupt_bridge.notify.posting import web_url
from interrupt_bridge.settings import flag, variable

_Parts = tuple[str, str, int, list[str]]


class AllowedUrls:
    def __init__(self, prefixes: Sequence[str], setting: str = "push_allow") -> None:
        parts = [None if "?" in prefix else _parts(prefix) for prefix in prefixes]
        if None in parts:
            raise SettingError(
                f"{flag(setting)} ({variable(setting)}): expected https://host[:port][/path]"
            )
        self._prefixes = list(filter(None, parts))

    def __contains__(self, url: str) -> bool:
        parts = _parts(url)
        return parts is not None and any(
            parts[:3] == prefix[:3] and parts[3][: len(prefix[3])] == prefix[3]
            for prefix in self._prefixes
        )


def _parts(text: str) -> _Parts | None:
    # Parsed by the library that will send to it, so that the two cannot read it differently.
    url: httpx.URL | None = web_url(text)
    if url is None or url.userinfo or "#" in text or "\\" in text:
        return None
    segments = url.raw_path.decode().partition("?")[0].rstrip("/").split("/")[1:]
    # A server may decode these into a way out of the prefix.
    if any(re.search(r"^\.\.?(;|$)|[/\\%\x00-\x1f]", unquote(each)) for each in segments):
        return None
    return url.scheme, url.host, url.port or {"http": 80, "https": 443}[url.scheme], segments
