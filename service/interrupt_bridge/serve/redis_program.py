"""Finds the redis-server for `up`, or says how to install one on this system."""

import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from interrupt_bridge.errors import SettingError

OLDEST = 7
INSTALL = {
    "brew": "brew install redis",
    "apt-get": "sudo apt-get install redis-server",
    "dnf": "sudo dnf install valkey",
    "pacman": "sudo pacman -S valkey",
    "apk": "sudo apk add redis",
    "zypper": "sudo zypper install redis",
}
"""By the package manager that is on PATH."""
ANYWHERE = "conda install -c conda-forge redis-server"


def find(path: str | None = None) -> Path:
    for name in ("redis-server", "valkey-server"):
        if program := shutil.which(name, path=path):
            return Path(program).absolute()
    command = next((line for tool, line in INSTALL.items() if shutil.which(tool)), ANYWHERE)
    raise SettingError(
        f"redis-server is not on PATH: install Redis with `{command}`, or give --redis-url"
    )


def check_version(program: Path) -> None:
    with suppress(OSError, subprocess.SubprocessError):
        printed = subprocess.check_output([program, "--version"], timeout=10)
        if (version := re.search(rb" v=(\d+)", printed)) and int(version[1]) < OLDEST:
            command = "brew upgrade redis" if shutil.which("brew") else ANYWHERE
            raise SettingError(f"{program} is older than {OLDEST}.0: run `{command}`")
