"""What Claude Code's status file tells of a dialog. No hook runs when a person answers one.

It is not a documented interface. If it is missing or has changed, it tells nothing.
"""

import calendar
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from interrupt_bridge.agents.kit.file_tail import read_end
from interrupt_bridge.agents.kit.json_fields import Json, parse_object, text
from interrupt_contracts.events import MAX_DIRECTORY

WORDS = ("idle", "shell", "busy", "waiting")
MAX_TERMINALS = 1000
START_FIELD = 19
CLOCK_SLACK_SECONDS = 300
"""psutil shifts a start time by as much as the clock has been corrected."""


class Status(NamedTuple):
    word: str
    """One of `WORDS`. It is `waiting` while any dialog of the session is on screen."""
    since: float
    waiting_for: str = ""
    session_id: str = ""

    @property
    def rests(self) -> bool:
        """No turn runs, and no subagent. `shell` says that a background command does."""
        return self.word in ("idle", "shell")


class Terminal(NamedTuple):
    config: Path
    pid: int
    session_id: str
    directory: str
    waits: bool
    prompted: float
    """When it was last given a message."""


def status(config: Path, pid: int | None) -> Status | None:
    record = _record(config / "sessions" / f"{pid}.json")
    since = _seconds(record.get("statusUpdatedAt", 0))
    if since is None or (word := text(record, "status")) not in WORDS:
        return None
    return Status(word, since, text(record, "waitingFor")[:200], text(record, "sessionId"))


def terminals(config: Path) -> Iterator[Terminal]:
    """Those that run now. A program that uses Claude Code's SDK has a status file too."""
    for file in islice(config.glob("sessions/*.json"), MAX_TERMINALS):
        pid = process_id(file.stem)
        record = _record(file) if pid and is_alive(pid) else {}
        session_id = text(record, "sessionId")[:500]
        if pid and session_id and record.get("entrypoint") == "cli" and _is_its_own(pid, record):
            yield Terminal(
                config=config,
                pid=pid,
                session_id=session_id,
                directory=text(record, "cwd")[:MAX_DIRECTORY],
                waits=record.get("status") == "waiting",
                prompted=_seconds(record.get("promptedAt")) or 0,
            )


def process_id(digits: str) -> int | None:
    return int(digits) if digits.isdecimal() and 0 < int(digits) < 2**31 else None


def is_alive(pid: int | None) -> bool:
    if pid is None:
        return True
    try:
        os.kill(pid, 0)
        # Until its parent collects it, a dead process still takes a signal.
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False


def _is_its_own(pid: int, record: Json) -> bool:
    """A crash leaves the file behind, and another process may get the id."""
    recorded = text(record, "procStart")
    with suppress(OSError, ValueError, psutil.Error):
        if recorded.isdecimal():  # Linux: clock ticks since the boot, which psutil does not give.
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
            return fields[START_FIELD].decode() == recorded
        started = calendar.timegm(time.strptime(recorded.strip()))  # macOS: `ps -o lstart`, in UTC.
        return psutil.Process(pid).create_time() < started + CLOCK_SLACK_SECONDS
    return True


def _record(file: Path) -> Json:
    return parse_object(read_end(file)[1])


def _seconds(milliseconds: Any) -> float | None:
    with suppress(TypeError, OverflowError):
        return float(milliseconds / 1000)
    return None
