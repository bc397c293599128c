"""What a check of `doctor` finds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    check: str
    """What was checked, in a word or two."""
    ok: bool
    text: str
    remedy: str = ""
    """What to do about it. Each failure has one. With `ok`, it makes the finding a note."""
