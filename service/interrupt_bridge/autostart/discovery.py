"""What `setup` looks for on this machine: agents, a free port, and an address for a phone."""

import json
import shutil
import socket
import subprocess
from contextlib import suppress
from urllib.parse import urlsplit

from interrupt_bridge.agents.kinds import Kind
from interrupt_bridge.errors import SettingError

PORTS = range(8470, 8490)
"""A service that is always on should leave 8000 to the servers that people develop."""


def installed(kind: Kind) -> list[str]:
    return [command for command in kind.programs if shutil.which(command.split()[0])]


def free_port() -> int:
    for port in PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise SettingError(f"ports {PORTS[0]} to {PORTS[-1]} are taken: give --gateway-port")


def has_tailscale() -> bool:
    return shutil.which("tailscale") is not None


def tailscale_address(port: int) -> str | None:
    """Where Tailscale serves this port over HTTPS. This only reads."""
    command = ["tailscale", "serve", "status", "--json"]
    with suppress(OSError, subprocess.SubprocessError, ValueError, LookupError, TypeError):
        served = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=10))
        for place, site in served["Web"].items():
            target = urlsplit(site["Handlers"].get("/", {}).get("Proxy", ""))
            is_ours = target.hostname in ("127.0.0.1", "localhost") and target.port == port
            if is_ours and served["TCP"][place.rpartition(":")[2]].get("HTTPS"):
                return f"https://{place.removesuffix(':443')}"
    return None
