"""Runs an agent, and ends it and all that it has started once the connector is gone.

    python child_guard.py LIFELINE COMMAND...

LIFELINE is a pipe that only the connector holds open, so it closes even on SIGKILL. This runs as a
program of its own, and imports nothing of the bridge.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

GRACE_SECONDS = 1.0
PR_SET_CHILD_SUBREAPER = 36


def main(lifeline: int, command: list[str]) -> int:
    if sys.platform == "linux":
        # Agents detach their shells. As those lose their parents, they become our children.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        agent = subprocess.Popen(command, start_new_session=True)
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    # Otherwise our copies would hide the end of these streams from the agent and the connector.
    for descriptor in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)

    def stop_agent() -> None:
        os.read(lifeline, 1)
        _signal(-agent.pid, signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        _signal(-agent.pid, signal.SIGKILL)

    threading.Thread(target=stop_agent, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: _signal(-agent.pid, signal.SIGKILL))
    while (ended := os.wait())[0] != agent.pid:
        pass
    _signal(-agent.pid, signal.SIGKILL)
    while orphans := _children():
        for pid in orphans:
            _signal(pid, signal.SIGKILL)
        os.wait()
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def _children() -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(status.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(status.parent.name))
    return found


def _signal(target: int, number: int) -> None:
    with suppress(OSError):
        os.kill(target, number)


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), sys.argv[2:]))
