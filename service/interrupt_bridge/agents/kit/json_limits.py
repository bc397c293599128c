"""How much JSON is read from an agent at once. Parsing holds up the event loop, thread or not."""

MAX_BYTES = 16 * 1024 * 1024
MAX_VALUES = 1_000_000
"""A few megabytes of empty lists would take seconds, and twenty times their size in memory."""
LIMITS = "16 MiB or a million values"


def is_too_large(data: bytes, max_bytes: int = MAX_BYTES) -> bool:
    if len(data) <= MAX_VALUES:
        return False
    return len(data) > max_bytes or count_values(data) > MAX_VALUES


def count_values(data: bytes) -> int:
    """Punctuation inside strings counts as values too, which errs on the safe side."""
    return sum(map(data.count, (b",", b"[", b"{")))
