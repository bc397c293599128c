"""Writes an agent's text so that all of it can be seen, and no two texts look the same."""

import re
import unicodedata
from hashlib import sha256

TAB = "⇥"
# Python counts these as printable, but they draw nothing: fillers and variation selectors.
_BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)


def is_visible(text: str) -> bool:
    if text.isascii():
        return text.isprintable()
    # A letter followed by an accent would look like the accented letter.
    return (
        text.isprintable() and not _BLANKS.search(text) and unicodedata.is_normalized("NFC", text)
    )


def is_plain(text: str) -> bool:
    """Whether it can stand as it is, at the end of a line."""
    return bool(text) and text[0] != " " != text[-1] and is_visible(text)


def spelled(text: str) -> str:
    r"""One line, in which each character that cannot be seen is spelled out, as `\u202e` is."""
    if is_visible(text):
        return text
    if not unicodedata.is_normalized("NFC", text):
        return "".join(c if " " <= c <= "~" else ascii(c)[1:-1] for c in text)
    return "".join(c if is_visible(c) else ascii(c)[1:-1] for c in text)


def field(label: str, text: str, indent: str = "") -> str:
    """`label: text`, or the label and then a block, if the text is not one plain line."""
    # The first test is a quicker form of the second, for the usual text.
    if (text and text.isascii() and text.isprintable() and text.strip() is text) or is_plain(text):
        return f"{indent}{label}: {text}"
    return block(label, text, indent)


def block(label: str, text: str, indent: str = "") -> str:
    """Each line has a mark in the margin, so that none can pass for a field of its own."""
    return f"\n{indent}  ".join([f"{indent}{label}:", *map(_marked, text.split("\n"))])


def _marked(line: str) -> str:
    r"""After `|` a line is literal. After `\`, each backslash begins an escape."""
    shown = line.replace("\t", f"{TAB}   ")
    # A lone space is an unchanged empty line in a diff.
    if is_visible(shown) and TAB not in line and (line[-1:] != " " or line == " "):
        return f"| {shown}" if line else "|"
    escaped = spelled(line.replace("\\", "\\\\"))
    return f"\\ {escaped[:-1]}\\x20" if escaped[-1] == " " else f"\\ {escaped}"


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def first_bytes(whole: bytes, limit: int) -> str:
    return whole[:limit].decode(errors="ignore")


def digest(whole: bytes) -> str:
    return sha256(whole).hexdigest()
