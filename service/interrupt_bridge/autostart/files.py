"""Where a service's files are, and what the commands and the running service tell each other."""

import sys
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Literal

import msgspec

import interrupt_bridge
from interrupt_bridge.autostart import env_file
from interrupt_bridge.autostart.managers import NAME
from interrupt_bridge.autostart.variables import Command, Variables
from interrupt_bridge.errors import BridgeError
from interrupt_bridge.local import state_files
from interrupt_bridge.machine import config_home

LOG_FILE = "service.log"
OLDER_LOG_FILE = "service.log.1"
STATUS_FILE = "service.status"


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """What is installed. The last three are set only if `remove` has that to undo."""

    command: Command
    directory: str
    state_dir: str
    linger: bool = False
    hooks: frozenset[str] = frozenset()
    plugins: frozenset[str] = frozenset()

    @property
    def log(self) -> Path:
        return Path(self.state_dir, LOG_FILE)


class Status(msgspec.Struct, frozen=True, kw_only=True):
    """The service writes it to a file that it holds locked."""

    state: Literal["starting", "running", "failed", "stopped"]
    pid: int | None = None
    error: str | None = None
    inbox: str | None = None
    ready_url: str | None = None
    fingerprint: str | None = None


def status_of(record: Record) -> Status:
    text = state_files.read_if_locked(Path(record.state_dir, STATUS_FILE))
    if text is None:
        return Status(state="stopped")
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(text, type=Status)
    return Status(state="starting")  # It is being written.


def fingerprint(record: Record, variables: Variables) -> str:
    """It changes when the service needs a restart: with its settings, and with an upgrade."""
    sources = Path(interrupt_bridge.__file__).parent.rglob("*.py")
    installed_at = max(file.stat().st_mtime_ns for file in sources)
    parts = record.command, record.directory, sys.prefix, installed_at, sorted(variables.items())
    return sha256(ascii(parts).encode()).hexdigest()


@dataclass(frozen=True)
class Config:
    folder: Path

    @classmethod
    def of_user(cls) -> "Config":
        return cls(config_home() / NAME)

    @property
    def env_file(self) -> Path:
        return self.folder / "service.env"

    @property
    def record_file(self) -> Path:
        return self.folder / "service.json"

    def variables(self) -> Variables:
        return env_file.read(self.env_file)

    def record(self) -> Record | None:
        with suppress(OSError, ValueError, msgspec.DecodeError):
            return msgspec.json.decode(self.record_file.read_bytes(), type=Record)
        return None

    def installed(self) -> Record:
        if record := self.record():
            return record
        raise BridgeError("no service is installed: run `setup`, or `service install -- up`")

    def save_record(self, record: Record) -> None:
        env_file.write_private(self.record_file, msgspec.json.encode(record))
