"""A WebSocket connection that survives a message of any size.

The library's only answer to a message over its limit is to close. One connection carries all of a
user's threads, so one huge patch would end every other thread's prompts, and again on each return.
"""

from typing import Any

from websockets.asyncio.client import ClientConnection

MAX_MESSAGE_BYTES = 8 * 1024 * 1024
KEPT_BYTES = 1024
CUT = b"\0"
"""Begins a message of which only the start is left. No JSON begins so."""
_WHOLE_BINARY_FRAME, _TWO_BYTE_LENGTH, _EIGHT_BYTE_LENGTH = 0x82, 126, 127


class CuttingConnection(ClientConnection):
    """Replaces each frame over the limit with its start. Codex sends a message as one frame."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._frames = FrameCutter()

    def data_received(self, data: bytes) -> None:
        # Codex sends no frame until it has been spoken to, so none comes with the handshake.
        super().data_received(data if self.response is None else self._frames.feed(data))


class FrameCutter:
    def __init__(self) -> None:
        self._header = b""
        self._to_pass = 0
        self._to_drop = 0

    def feed(self, data: bytes) -> bytes:
        passed, rest = [], memoryview(data)
        while rest:
            if self._to_pass:
                count = min(self._to_pass, len(rest))
                passed.append(bytes(rest[:count]))
                self._to_pass -= count
            elif self._to_drop:
                count = min(self._to_drop, len(rest))
                self._to_drop -= count
            else:
                count = 1
                self._header += rest[:1]
                passed.append(self._finish_header())
            rest = rest[count:]
        return b"".join(passed)

    def _finish_header(self) -> bytes:
        """What to pass on in its place. Nothing, until it is whole."""
        header = self._header
        if len(header) < 2:
            return b""
        extended = {_TWO_BYTE_LENGTH: 2, _EIGHT_BYTE_LENGTH: 8}.get(header[1], 0)
        if len(header) < 2 + extended:
            return b""
        self._header, length = b"", int.from_bytes(header[2:] or header[1:])
        if length <= MAX_MESSAGE_BYTES:
            self._to_pass = length
            return header
        self._to_pass, self._to_drop = KEPT_BYTES, length - KEPT_BYTES
        short = (len(CUT) + KEPT_BYTES).to_bytes(2)
        return bytes([_WHOLE_BINARY_FRAME, _TWO_BYTE_LENGTH]) + short + CUT
