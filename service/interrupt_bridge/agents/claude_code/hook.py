"""hook.py FOLDER [wait]: what Claude Code runs for each hook. It passes the event to the connector.

It runs three times for every tool call, so it imports next to nothing. If anything is amiss it
prints nothing, and the terminal asks as usual. `hook_socket.py` describes what is sent.
"""

import _socket
import posix  # What `os` wraps, without the milliseconds that importing it takes.
import sys

SOCKET = "hooks.sock"
SEND_SECONDS = 0.25
SILENCE_SECONDS = 2.0
"""A connector that has hung must not keep a dialog off the screen."""
VARIABLES = ("CLAUDE_PID", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS")


def main(folder: str, wait: str = "") -> None:
    event = sys.stdin.buffer.read()
    if posix.environ.get(b"CLAUDE_CODE_SESSION_ATTENDED") == b"0":
        return  # Under `-p` there is no dialog, and waiting would stall a script.
    posix.chdir(folder)  # A socket's path may only be about 100 bytes long.
    connector = _socket.socket(_socket.AF_UNIX)
    connector.settimeout(SILENCE_SECONDS if wait else SEND_SECONDS)
    connector.connect(SOCKET)
    values = [posix.environ.get(name.encode(), b"") for name in VARIABLES]
    connector.sendall(b"\0".join([b"%d" % len(event), *values, event]))
    if wait and (decision := _decision(connector)):
        sys.stdout.buffer.write(decision)
        sys.stdout.buffer.flush()
        connector.send(b"!")


def _decision(connector: _socket.socket) -> bytes | None:
    import select

    reply = b""
    while not reply.endswith(b"\0"):
        # Standard output closes when Claude Code is killed, and nothing else ends this process.
        output = select.poll()
        output.register(1, 0)
        if output.poll(0) or not (more := connector.recv(65536)):
            return None
        reply = (reply + more).lstrip(b"\n")
    return reply[:-1]


if __name__ == "__main__":
    try:  # noqa: SIM105, since contextlib takes milliseconds to import
        main(*sys.argv[1:])
    except OSError:
        pass
