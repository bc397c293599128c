"""Whether the person has left this machine, and whether a key shows that they are back."""

import os
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from time import time

from interrupt_bridge.agents.claude_code.hook import AWAY

REWIND_SECONDS = 16


class Away:
    """It is kept as a file, which tells the hooks to wait and outlasts the connector."""

    def __init__(self, folder: Path, takes_messages: bool) -> None:
        self.folder = folder
        self._takes_messages = takes_messages
        self.on = (folder / AWAY).exists()

    @property
    def takes_replies(self) -> bool:
        return self.on and self._takes_messages

    def set(self, on: bool) -> None:
        if on:
            (self.folder / AWAY).touch()
        else:
            (self.folder / AWAY).unlink(missing_ok=True)
        self.on = on


class KeyWatch:
    """A terminal's access time moves when its program reads a key."""

    def __init__(self, pid: int | None) -> None:
        self._terminal = _terminal_of(pid)
        self._before = float("inf")
        with suppress(OSError):
            status = self._terminal.stat()
            if stat.S_ISCHR(status.st_mode):
                self._before = status.st_atime
                # Linux leaves a time from the last 8 s as it is, and a key would go unseen.
                if status.st_atime > (earlier := int(time()) - REWIND_SECONDS):
                    os.utime(self._terminal, (earlier, status.st_mtime))
                    self._before = earlier

    def pressed(self) -> bool:
        with suppress(OSError):
            return self._terminal.stat().st_atime > self._before
        return False


def _terminal_of(pid: int | None) -> Path:
    """Not by psutil, which knows only the terminals that existed when it was first asked."""
    if sys.platform == "darwin":
        with suppress(OSError, subprocess.SubprocessError):
            command = "/bin/ps", "-o", "tty=", "-p", str(pid)
            return Path("/dev", subprocess.check_output(command, text=True, timeout=2).strip())
    return Path(f"/proc/{pid}/fd/0")
