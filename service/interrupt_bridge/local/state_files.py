"""The files in `up`'s state directory. They may hold anything, and a failure is one line."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from secrets import token_urlsafe

from interrupt_bridge.errors import SettingError

log = logging.getLogger(__name__)

TOKEN_FILE = "gateway.token"
MOST_BYTES = 8192


@dataclass(frozen=True)
class StateFile:
    path: Path
    descriptor: int

    def read(self) -> str:
        """Its text, or the end of it."""
        with _explained(self.path):
            start = max(os.fstat(self.descriptor).st_size - MOST_BYTES, 0)
            return os.pread(self.descriptor, MOST_BYTES, start).decode(errors="replace").strip()

    def write(self, text: str) -> None:
        with _explained(self.path):
            os.ftruncate(self.descriptor, 0)
            os.write(self.descriptor, text.encode())

    def is_in_place(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self.descriptor), self.path.stat())
        except OSError:
            return False


@contextmanager
def opened(directory: Path, name: str) -> Iterator[StateFile]:
    """Open or create a file that only its owner can read."""
    with _explained(directory / name):
        path = directory.expanduser().absolute() / name
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
    try:
        yield StateFile(path, descriptor)
    finally:
        os.close(descriptor)


def kept_token(directory: Path) -> str:
    """The same at each start, so that clients keep working."""
    with opened(directory, TOKEN_FILE) as file:
        if not re.fullmatch(r"[!-~]{1,4096}", token := file.read()):
            if token:
                log.warning("%s held no usable token, and has been given a new one", file.path)
            file.write(token := token_urlsafe(24))
    return token


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:  # The latter is for a `~user` who does not exist.
        cause = getattr(error, "strerror", error)
        raise SettingError(f"--state-dir: cannot write {path}: {cause}") from None
