"""Reading the value of a setting as people type it. What could mean two things is refused."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from interrupt_bridge.machine import LOOPBACK_HOSTS
from interrupt_bridge.settings.durations import parse_duration

MAX_LENGTH = 32_768
MAX_VALUES = 1000
SMALLEST_BARE_SIZE = 10_000
NOT_UTF8 = "this is not UTF-8 text. If it is Latin-1, convert it with `iconv -f latin1 -t utf8`"


def within_limits(value: object) -> object:
    """Also drops the spaces and line ends that files of variables leave around a value."""
    if isinstance(value, list | tuple):
        if len(value) > MAX_VALUES:
            raise ValueError(f"give at most {MAX_VALUES:,} values")
        return list(map(within_limits, value))
    if isinstance(value, str):
        if len(value) > MAX_LENGTH:
            raise ValueError(f"a value has at most {MAX_LENGTH:,} characters")
        return value.strip()
    return value


def is_garbled(value: object) -> bool:
    """Python keeps each byte of an argument or variable that it cannot decode as a surrogate."""
    if isinstance(value, list | tuple):
        return any(map(is_garbled, value))
    return isinstance(value, str) and re.search("[\ud800-\udfff]", value) is not None


def with_host(url: str | None) -> str | None:
    if url and not urlsplit(url).hostname:
        raise ValueError("this address has no host")
    return url


def server_url(typed: str) -> str:
    """Without a slash at its end. The inbox's address, which people have at hand, will do too."""
    url = urlsplit(typed if "://" in typed else f"https://{typed}")
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("give a URL such as https://bridge.example.com")
    if url.username is not None:
        raise ValueError("give the token as BRIDGE_TOKEN, and not in the URL")
    if url.scheme == "http" and url.hostname not in LOOPBACK_HOSTS:
        raise ValueError("plain http would show the token to the network: use https")
    return f"{url.scheme}://{url.netloc}{url.path.rstrip('/').removesuffix('/inbox')}"


def delay(typed: str | float) -> float:
    """A duration, or none at all. `never` is refused: no delay would be its opposite."""
    if re.fullmatch(r"(?i:off)|0+(\.0*)?\s*[a-zA-LN-Z]*", str(typed).strip()):
        return 0
    return parse_duration(typed)


def period(typed: str | float) -> float:
    """How often something happens, or 0 for never."""
    return 0 if str(typed).strip().lower() == "never" else delay(typed)


def size(typed: object) -> object:
    """Pydantic alone reads as far as it can, and so takes `1,5GB` for one byte."""
    if not isinstance(typed, str):
        return typed
    match = re.fullmatch(r"(\d*\.?\d+) ?([kmgtpe]i?b?|b)?", typed.strip(), re.I | re.ASCII)
    if match is None:
        raise ValueError("give one number and a unit, such as 500MB or 1.5GiB")
    if not match[2] and float(match[1]) < SMALLEST_BARE_SIZE:
        raise ValueError(f"{match[1]} would be bytes: add a unit, as in {match[1]}MB")
    return re.sub(r"(?i)i$", "iB", match[0])


def directory(typed: str | Path) -> Path:
    if not str(typed).strip():
        raise ValueError("it is empty")
    try:
        return Path(typed).expanduser().absolute()
    except RuntimeError:
        raise ValueError(f"cannot find the home directory in {typed}") from None


def key_prefix(stream: str) -> str:
    """What the keys of a stream begin with, so that all hash to its slot on a Cluster."""
    if not stream.isprintable():
        raise ValueError(f"{stream!a} is not printable text")
    if re.fullmatch(r"[^{}]+", stream):
        return f"{{{stream}}}:"
    if re.fullmatch(r"[^{}]*\{[^{}]+\}[^{}]*", stream):
        return f"{stream}:"
    raise ValueError(f"{stream!r} is empty, or has braces that are not one hash tag")


def split_commas(value: object) -> object:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def split_all_commas(value: object) -> object:
    """For names that hold no commas, so that a flag reads as its variable does."""
    text = ",".join(value) if isinstance(value, list | tuple) else value
    if not isinstance(text, str):
        return text
    return [name.strip() for name in text.split(",") if name.strip()]


def split_lines(value: object) -> object:
    """For URLs and commands, which may hold commas."""
    lines = value.splitlines() if isinstance(value, str) else value
    if not isinstance(lines, list | tuple):
        return lines
    return [line.strip() for line in lines if line.strip()]
