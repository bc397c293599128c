"""The files in `up`'s state directory. They may hold anything, and a failure is one line."""

import fcntl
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
SHORTEST_TOKEN = 20


@dataclass(frozen=True)
class StateFile:
    path: Path
    descriptor: int

    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def read(self, after: int = 0) -> str:
        """Its text after so many bytes, or the end of that."""
        with _explained(self.path):
            start = max(self.size() - MOST_BYTES, after)
            return os.pread(self.descriptor, MOST_BYTES, start).decode(errors="replace").strip()

    def write(self, text: str) -> None:
        with _explained(self.path):
            os.ftruncate(self.descriptor, 0)
            os.write(self.descriptor, text.encode())
            os.fsync(self.descriptor)

    def lock(self, *, wait: bool = False) -> bool:
        """It lasts until every copy of the descriptor is closed, a child's too."""
        return _lock(self.descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))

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
        _make_directory(path.parent)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
    try:
        with _explained(path):
            os.fchmod(descriptor, 0o600)  # A restored copy may have lost its mode.
            _sync_name(path)
        yield StateFile(path, descriptor)
    finally:
        os.close(descriptor)


def read_if_locked(path: Path) -> str | None:
    """The text of a file that a living process has locked."""
    try:
        with path.open("rb") as file:
            if _lock(file.fileno(), fcntl.LOCK_SH | fcntl.LOCK_NB):
                return None
            return file.read(MOST_BYTES).decode(errors="replace").strip()
    except OSError:
        return None


def kept_token(directory: Path, *, new: bool = False) -> str:
    """The same at each start, so that clients keep working."""
    with opened(directory, TOKEN_FILE) as file:
        if new:
            file.write("")
        if not re.fullmatch(rf"[!-~]{{{SHORTEST_TOKEN},4096}}", token := file.read()):
            if token:
                log.warning("%s held no usable token, and has been given a new one", file.path)
            token = token_urlsafe(24)
            file.write(token)
    return token


def _make_directory(path: Path) -> None:
    if not path.is_dir():
        _make_directory(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        _sync_name(path)


def _sync_name(path: Path) -> None:
    """A new file survives a crash of the host only once its directory is on disk too."""
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:  # The latter is for a `~user` who does not exist.
        cause = getattr(error, "strerror", error)
        raise SettingError(f"--state-dir: cannot write {path}: {cause}") from None
