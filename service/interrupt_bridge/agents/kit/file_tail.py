"""Reads an agent's own files within a limit. A file that cannot be read has nothing in it."""

import os
import stat
from contextlib import suppress
from pathlib import Path

MAX_READ_BYTES = 1024 * 1024


def read_end(path: str | Path, start: int = 0) -> tuple[int, bytes]:
    """What a regular file holds from `start`, or only the last of that, and where it begins."""
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        if stat.S_ISREG(status.st_mode) and status.st_size > start:
            start = max(start, status.st_size - MAX_READ_BYTES)
            with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                return start, os.pread(file.fileno(), status.st_size - start, start)
    return start, b""


class FileTail:
    def __init__(self, path: str, look_back_bytes: int) -> None:
        self._path = path
        self._read = 0
        with suppress(OSError, ValueError):
            self._read = max(Path(path).stat().st_size - look_back_bytes, 0)

    def new_lines(self, containing: str) -> list[bytes]:
        """The whole lines since the last call that hold this text. The first may lack its start."""
        start, added = read_end(self._path, self._read)
        whole = added[: added.rfind(b"\n") + 1]
        self._read = start + len(whole)
        wanted = containing.encode(errors="replace")
        return [line for line in whole.split(b"\n") if wanted in line] if wanted in whole else []
