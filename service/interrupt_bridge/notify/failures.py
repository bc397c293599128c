"""Why a target did not take a message, and whether another try could help."""

from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from time import time

from interrupt_bridge.errors import BridgeError

GONE = 410
TEMPORARY = 408, 425, 429
"""The statuses below 500 that another try may change."""


class SendFailure(BridgeError):
    """The target did not take a message. The text never quotes its URL."""

    def __init__(
        self, cause: str, *, status: int = 0, retry_after: float = 0, final: bool = False
    ) -> None:
        super().__init__(cause)
        self.status = status
        self.retry_after = retry_after
        self.final = final
        """The message is not tried again: it would be refused again, or may have arrived."""


def refusal(status: int, retry_after: str) -> SendFailure:
    """For a reply with this status and `Retry-After` header."""
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        if retry_after.strip().isdigit():
            seconds = float(retry_after)
        else:
            date = parsedate_to_datetime(retry_after)
            # The asctime form names no zone, and every date in HTTP is GMT.
            seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time()
    return SendFailure(f"HTTP {status}", status=status, retry_after=seconds)
