"""A pairing code, its link and its QR code. A person may also have to type the code."""

import re
from ipaddress import ip_address
from secrets import choice
from urllib.parse import unquote, urlsplit

SECONDS = 600
ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
"""Crockford's base 32, which has no two characters that look alike."""
LENGTH = 20

_MISREAD = str.maketrans("OIL", "011")


def new() -> str:
    characters = "".join(choice(ALPHABET) for _ in range(LENGTH))
    return "-".join(re.findall("....", characters))


def normalized(typed: str) -> str | None:
    """From a code or its link. None if this is neither."""
    code = unquote(typed).rpartition("#pair=")[2]
    code = re.sub(r"[\s\u2010-\u2015-]", "", code).upper().translate(_MISREAD)
    return code if re.fullmatch(f"[{ALPHABET}]{{{LENGTH}}}", code) else None


def link(gateway_url: str, code: str) -> str:
    """A fragment is never sent to a server, so a link's preview cannot use the code up."""
    return f"{gateway_url.rstrip('/').removesuffix('/inbox')}/inbox#pair={code}"


def qr_rows(text: str) -> list[str]:
    """A character for each square, `1` for a dark one, with the margin that a scanner needs."""
    import segno  # Few commands need it.

    return ["".join(map(str, row)) for row in segno.make_qr(text, error="m").matrix_iter()]


def is_local(url: str) -> bool:
    """Whether the address means something else on a phone."""
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
