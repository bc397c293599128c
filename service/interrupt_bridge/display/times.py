"""Times are stored as Unix milliseconds, and shown as dates."""

from datetime import UTC, datetime


def from_milliseconds(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)
