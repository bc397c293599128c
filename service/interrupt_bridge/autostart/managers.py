"""systemd and launchd. Each starts one command, and again whenever it ends."""

import os
import plistlib
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from interrupt_bridge.errors import BridgeError, SettingError
from interrupt_bridge.machine import config_home

NAME = "interrupt-bridge"
STOP_SECONDS = 15
CALL_SECONDS = 60
WITHOUT = "Without one, run `interrupt-bridge up` or `connect` yourself, for instance in tmux"

UNIT = """\
# Written by `interrupt-bridge service install`. The settings are in service.env.

[Unit]
Description=Interrupt bridge
# A gateway or a port may be out of reach for any length of time.
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart={command}
Restart=always
RestartSec=2
# Only the bridge gets SIGTERM, so that it can end its prompts before its agents and Redis go.
KillMode=mixed
TimeoutStopSec={stop_seconds}
# An agent's command that runs out of memory must not take the bridge with it.
OOMPolicy=continue

[Install]
WantedBy=default.target
"""


class Manager(Protocol):
    name: str
    file: Path

    def check(self) -> None:
        """Raise unless it can run a service for this user."""

    def definition(self, command: Sequence[str], log: Path) -> bytes:
        """What goes into `file`."""

    def start(self) -> None:
        """Now, and from now on."""

    def stop(self) -> None: ...

    def remove(self) -> None: ...

    def needs_linger(self) -> bool:
        """Whether `set_linger` would make it start at boot, and outlast a logout."""

    def set_linger(self, on: bool) -> bool:
        """Return whether that worked."""


def of_this_system() -> Manager:
    if shutil.which("launchctl"):
        return Launchd()
    if shutil.which("systemctl"):
        return Systemd()
    raise SettingError(f"a service needs systemd or launchd, and neither is on PATH. {WITHOUT}")


class Systemd:
    name = "systemd"
    _unit = f"{NAME}.service"

    def __init__(self) -> None:
        self.file = config_home() / "systemd/user" / self._unit

    def check(self) -> None:
        if (done := _run("systemctl", "--user", "show", "--property=Version")).returncode:
            raise SettingError(f"systemd has no manager for this user: {_cause(done)}. {WITHOUT}")

    def definition(self, command: Sequence[str], log: Path) -> bytes:
        program, *arguments = command
        if re.search(r"""["'\\\0-\x1f]""", program):
            raise SettingError(f"systemd runs no program with a quote or a backslash: {program}")
        # Variables are expanded in the arguments alone, and specifiers everywhere.
        words = [program, *(argument.replace("$", "$$") for argument in arguments)]
        line = " ".join(_in_quotes(word.replace("%", "%%")) for word in words)
        return os.fsencode(UNIT.format(command=line, stop_seconds=STOP_SECONDS))

    def start(self) -> None:
        # By its path, since the manager's XDG_CONFIG_HOME need not be this shell's.
        _succeed("systemctl", "--user", "enable", str(self.file))
        _succeed("systemctl", "--user", "daemon-reload")
        _succeed("systemctl", "--user", "start", self._unit)

    def stop(self) -> None:
        _run("systemctl", "--user", "stop", self._unit)  # It fails if the unit is not loaded.

    def remove(self) -> None:
        _run("systemctl", "--user", "disable", self._unit)
        self.file.unlink(missing_ok=True)
        _run("systemctl", "--user", "daemon-reload")
        _run("systemctl", "--user", "reset-failed", self._unit)

    def needs_linger(self) -> bool:
        shown = _run("loginctl", "show-user", str(os.getuid()), "--property=Linger", "--value")
        return shown.stdout.strip() != "yes"

    def set_linger(self, on: bool) -> bool:
        verb = "enable-linger" if on else "disable-linger"
        return not _run("loginctl", "--no-ask-password", verb, str(os.getuid())).returncode


class Launchd:
    name = "launchd"
    _label = f"local.{NAME}"
    _STILL_UNLOADING = 5

    def __init__(self) -> None:
        self.file = Path.home() / "Library/LaunchAgents" / f"{self._label}.plist"
        self._domain = f"gui/{os.getuid()}"

    def check(self) -> None:
        if (done := _run("launchctl", "print", self._domain)).returncode:
            raise SettingError(
                f"launchd runs an agent only for a user who is logged in at the Mac's screen:"
                f" {_cause(done)}"
            )

    def definition(self, command: Sequence[str], log: Path) -> bytes:
        agent = {
            "Label": self._label,
            "ProgramArguments": list(command),
            "RunAtLoad": True,
            "KeepAlive": True,
            "ExitTimeOut": STOP_SECONDS,
            # Any other type has its CPU and disk throttled, and a hook waits only briefly.
            "ProcessType": "Interactive",
            "StandardErrorPath": str(log),
        }
        return plistlib.dumps(agent)

    def start(self) -> None:
        # `bootout` returns before launchd has let go of the label.
        command = "launchctl", "bootstrap", self._domain, str(self.file)
        deadline = time.monotonic() + STOP_SECONDS
        while (done := _run(*command)).returncode == self._STILL_UNLOADING:
            if time.monotonic() > deadline:
                break
            time.sleep(0.5)
        if done.returncode:
            raise BridgeError(
                f"`{shlex.join(command)}` failed: {_cause(done)}. See whether it is turned off in"
                " System Settings, under Login Items"
            )

    def stop(self) -> None:
        _run("launchctl", "bootout", f"{self._domain}/{self._label}")

    def remove(self) -> None:
        self.file.unlink(missing_ok=True)

    def needs_linger(self) -> bool:
        return False

    def set_linger(self, on: bool) -> bool:
        return False


def _in_quotes(word: str) -> str:
    return '"' + re.sub(r'["\\\0-\x1f]', lambda match: f"\\x{ord(match[0]):02x}", word) + '"'


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=CALL_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))


def _succeed(*command: str) -> None:
    if (done := _run(*command)).returncode:
        raise BridgeError(f"`{shlex.join(command)}` failed: {_cause(done)}")


def _cause(done: subprocess.CompletedProcess[str]) -> str:
    return done.stderr.strip().partition("\n")[0].rstrip(".") or f"exit code {done.returncode}"
