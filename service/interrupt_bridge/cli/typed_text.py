"""Bytes that a person has typed or piped in, as text. Nothing is guessed, and nothing garbled."""

import json
import sys
from contextlib import suppress

from interrupt_bridge.errors import SettingError
from interrupt_bridge.settings.values import NOT_UTF8


def decoded(raw: bytes, what: str) -> str:
    """UTF-8, UTF-16 as PowerShell writes it, or else the locale's own encoding."""
    for encoding in (json.detect_encoding(raw), sys.stdin.encoding):
        with suppress(UnicodeDecodeError):
            return raw.decode(encoding)
    raise SettingError(f"{what}: {NOT_UTF8}")
