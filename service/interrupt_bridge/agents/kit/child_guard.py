"""Runs an agent, and ends it and all that it has started once the connector is gone.

    python child_guard.py LIFELINE COMMAND...

LIFELINE is a pipe that only the connector holds open, so it closes even on SIGKILL. This runs as a
program of its own, and imports nothing of the bridge.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

GRACE_SECONDS = 1.0
LOOK_SECONDS = 2.0
PR_SET_CHILD_SUBREAPER = 36


def main(lifeline: int, command: list[str], adopts: bool = sys.platform == "linux") -> int:
    """Agents detach their shells. Linux makes those our children as they lose their parents.

    macOS cannot, so there they are noted while they still descend from the agent.
    """
    if adopts:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        agent = subprocess.Popen(command, start_new_session=True)
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    # Otherwise our copies would hide the end of these streams from the agent and the connector.
    for descriptor in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)

    noted: set[psutil.Process] = set()

    def stop_agent() -> None:
        nonlocal noted
        closed = select.poll()
        closed.register(lifeline, select.POLLIN)
        while not closed.poll(None if adopts else LOOK_SECONDS * 1000):
            noted = _with_descendants(noted)
        noted = _with_descendants(noted)
        _signal(-agent.pid, signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        _signal(-agent.pid, signal.SIGKILL)

    threading.Thread(target=stop_agent, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: _signal(-agent.pid, signal.SIGKILL))
    while (ended := os.wait())[0] != agent.pid:
        pass
    _signal(-agent.pid, signal.SIGKILL)
    _kill(noted)
    while orphans := psutil.Process().children():
        _kill(orphans)
        os.wait()
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def _with_descendants(earlier: set[psutil.Process]) -> set[psutil.Process]:
    return {*psutil.Process().children(recursive=True), *filter(psutil.Process.is_running, earlier)}


def _kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()  # It refuses if the id has gone to another process.


def _signal(target: int, number: int) -> None:
    with suppress(OSError):
        os.kill(target, number)


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), sys.argv[2:]))
