"""Writes an agent's text so that all of it can be seen, and no two texts look the same."""

import re
import unicodedata
from hashlib import sha256
from itertools import pairwise

TAB = "⇥"
# Python counts these as printable, but they draw nothing: fillers and variation selectors.
_BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
_EMOJI = (
    "\xa9\xae\u203c\u2049\u2122\u2139\u2194-\u21aa\u231a-\u23ff\u24c2\u25aa-\u27bf\u2934\u2935"
    "\u2b05-\u2b55\u3030\u303d\u3297\u3299\U0001f300-\U0001faff"
)
# The inbox's text.js has the same rules, and tests/display/spelling.json holds both to them.
_IN_EMOJI = (
    f"(?<=[{_EMOJI}\U0001f170-\U0001f251])[\ufe0e\ufe0f]|(?<=[0-9#*])\ufe0f(?=\u20e3)"
    f"|(?<=[{_EMOJI}\ufe0f])\u200d(?=[{_EMOJI}])|[\U0001f300-\U0001faff]"
)
_IN_PROSE = "[\xa0\u202f\u3000]|(?<=[\u0620-\u0dff])[\u200c\u200d](?=[\u0620-\u0dff])"
_ORDINARY = {True: re.compile(f"({_IN_EMOJI})"), False: re.compile(f"({_IN_EMOJI}|{_IN_PROSE})")}
"""By `exact`. In a command, a no-break space that passes for a space changes what runs."""
_DIFF_HEADINGS = ("--- ", "+++ ", "@@", "\\", "diff ", "index ", "Index: ", "====")


def is_visible(text: str, *, exact: bool = True) -> bool:
    return text.isprintable() if text.isascii() else spelled(text, exact=exact) == text


def is_plain(text: str) -> bool:
    """Whether it can stand as it is, at the end of a line."""
    is_trim = bool(text) and text[0] != " " != text[-1]
    return is_trim and is_visible(text) and unicodedata.is_normalized("NFC", text)


def spelled(text: str, *, exact: bool = False) -> str:
    r"""One line, in which each character that cannot be seen is spelled out, as `\u202e` is."""
    if _draws(text):
        return text
    pieces = _ORDINARY[exact].split(text)
    pieces[::2] = ["".join(c if _draws(c) else ascii(c)[1:-1] for c in p) for p in pieces[::2]]
    return "".join(pieces)


def _draws(text: str) -> bool:
    return text.isprintable() and (text.isascii() or not _BLANKS.search(text))


def field(label: str, text: str, indent: str = "", *, exact: bool = True) -> str:
    """`label: text`, or the label and then a block, if the text is not one plain line."""
    # The first test is a quicker form of the second, for the usual text.
    if (text and text.isascii() and text.isprintable() and text.strip() is text) or is_plain(text):
        return f"{indent}{label}: {text}"
    return block(label, text, indent, exact=exact)


def block(label: str, text: str, indent: str = "", *, exact: bool = True) -> str:
    """Each line has a mark in the margin, so that none can pass for a field of its own."""
    if not exact and _has_only_crlf(text):
        label, text = f"{label} (lines end with CRLF)", text.replace("\r\n", "\n")
    lines = (_marked(line, exact) for line in text.split("\n"))
    return f"\n{indent}  ".join([f"{indent}{label}:", *lines])


def _has_only_crlf(text: str) -> bool:
    """Where line ends are mixed, each is spelled out, since they may be what a diff changes."""
    return "\r\n" in text and all(
        line.endswith("\r") or line.startswith(_DIFF_HEADINGS) or following.startswith("\\")
        for line, following in pairwise(text.split("\n"))
    )


def _marked(line: str, exact: bool) -> str:
    r"""After `|` a line is literal. After `\`, each backslash begins an escape."""
    exact = exact or line[-1:].isspace()  # At a line's end, no kind of space can be seen.
    shown = line.replace("\t", f"{TAB}   ")
    # A lone space is an unchanged empty line in a diff.
    if is_visible(shown, exact=exact) and TAB not in line and (line[-1:] != " " or line == " "):
        return f"| {shown}" if line else "|"
    escaped = spelled(line.replace("\\", "\\\\"), exact=exact)
    return f"\\ {escaped[:-1]}\\x20" if escaped[-1] == " " else f"\\ {escaped}"


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def first_bytes(whole: bytes, limit: int) -> str:
    return whole[:limit].decode(errors="ignore")


def digest(whole: bytes) -> str:
    return sha256(whole).hexdigest()


def ending(text: str, most: int) -> str:
    """Like `shorten`, but it keeps the end."""
    return text if len(text) <= most else "…" + text[1 - most :]
