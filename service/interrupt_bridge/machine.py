"""The names of this machine, its user and this process, and where the user keeps settings."""

import getpass
import os
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from secrets import token_hex

LOOPBACK_HOSTS = "127.0.0.1", "::1", "localhost"
SCUTIL = "/usr/sbin/scutil"
ETC = Path("/etc")


@cache
def host_name() -> str:
    """The kernel's host name is the last resort: it may come from the network, and change."""
    return (_of_mac() if sys.platform == "darwin" else _of_unnamed_linux()) or socket.gethostname()


def user_name() -> str | None:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return None


def default_name(agent: str) -> str:
    """A runtime's default name: USER-HOST-AGENT."""
    return f"{user_name() or os.getuid()}-{host_name().partition('.')[0]}-{agent}"


def replica_name() -> str:
    """Tells this process from every other, on any machine."""
    return f"{host_name()}-{os.getpid()}-{token_hex(2)}"


def config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser().absolute()


def _of_mac() -> str | None:
    """Unless HostName is set, macOS asks DHCP and DNS before it falls back on LocalHostName."""
    for name in ("HostName", "LocalHostName"):
        with suppress(OSError, subprocess.SubprocessError):
            if value := subprocess.check_output(
                [SCUTIL, "--get", name], stderr=subprocess.DEVNULL, text=True, timeout=5
            ).strip():
                return value
    return None


def _of_unnamed_linux() -> str | None:
    """Linux takes a name from DHCP or DNS only if it has no static one, as Fedora by default."""
    if _text(ETC / "hostname").partition(".")[0] not in ("", "localhost"):
        return None
    if not (machine_id := _text(ETC / "machine-id")):
        return None
    # machine-id(5) asks that the id itself is never shown.
    return sha256(f"interrupt-bridge {machine_id}".encode()).hexdigest()[:8]


def _text(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(errors="replace").strip()
    return ""
