"""The lines that an agent adds to a file of its own. A file that cannot be read has none."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


class FileTail:
    def __init__(self, path: str, look_back_bytes: int) -> None:
        self._path = Path(path)
        self._read = 0
        with suppress(OSError, ValueError):
            self._read = max(self._path.stat().st_size - look_back_bytes, 0)

    def new_lines(self) -> Iterator[bytes]:
        """The whole lines since the last call. The very first may lack its start."""
        with suppress(OSError, ValueError), self._path.open("rb") as file:
            file.seek(self._read)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._read += len(line)
                yield line
