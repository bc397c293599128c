"""How a process finds the private Redis of `up`, and knows that the port is still that Redis's.

Any program can take a port that is free. So two locks say when the password may be sent, and each
dies with its holder: `up` locks the file with the URL, and the server holds a lock on the file
`redis.ready` from when it listens.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from interrupt_bridge.local import state_files

URL_FILE = "redis.url"
READY_FILE = "redis.ready"
NOTES_FILE = "up.json"
SCHEME = "up:"
"""`up:DIRECTORY` stands for a Redis URL: that of whichever `up` runs there at the time."""

# Nothing else is believed, since the password goes into a configuration.
_URL = re.compile(r"redis://:([\w.~-]{16,})@127\.0\.0\.1:(\d{1,5})", re.ASCII)


@dataclass(frozen=True)
class Address:
    port: int
    password: str

    @classmethod
    def parse(cls, url: str) -> "Address | None":
        match = _URL.fullmatch(url)
        if match is None or not 0 < int(match[2]) < 2**16:
            return None
        return cls(port=int(match[2]), password=match[1])

    @property
    def url(self) -> str:
        return f"redis://:{self.password}@127.0.0.1:{self.port}"


def reference(directory: Path) -> str:
    return SCHEME + quote(bytes(directory))


def directory_of(reference: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(reference.removeprefix(SCHEME))))


def has_run(directory: Path) -> bool:
    return os.access(directory / URL_FILE, os.F_OK)


def current(directory: Path) -> Address | None:
    """None unless `up` runs in this directory, and its Redis listens."""
    if state_files.read_if_locked(directory / READY_FILE) is None:
        return None
    return Address.parse(state_files.read_if_locked(directory / URL_FILE) or "")


@contextmanager
def noting(directory: Path, notes: dict[str, str]) -> Iterator[None]:
    """For as long as `up` runs, `doctor` can read what it would otherwise have to be told."""
    with state_files.opened(directory, NOTES_FILE) as file:
        file.write(json.dumps(notes))
        file.lock(wait=True)
        yield


def notes(directory: Path) -> dict[str, str]:
    with suppress(ValueError, TypeError):
        return dict(json.loads(state_files.read_if_locked(directory / NOTES_FILE) or "{}"))
    return {}
