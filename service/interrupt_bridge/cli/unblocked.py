"""Standard output and error that never hold up a server, whatever becomes of their reader."""

import io
import logging
import os
import select
import stat
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from interrupt_bridge import logs

log = logging.getLogger(__name__)

MAX_BYTES = 4 * 1024 * 1024
EXIT_SECONDS = 0.5
STDERR = 2


class _Outlet(io.RawIOBase):
    """A thread does the writing. What it cannot keep up with is dropped, and counted."""

    def __init__(self, descriptor: int, name: str, tell_of_gap: Callable[[str], str]) -> None:
        self._descriptor = descriptor
        self.name = name
        self._tell_of_gap = tell_of_gap
        self._queue: deque[bytes] = deque()
        self._bytes = 0
        self._dropped_lines = 0
        self._changed = threading.Condition()
        self.failed = False
        # A file has no reader to wait for, and should have its last lines even after a SIGKILL.
        self._direct = stat.S_ISREG(os.fstat(descriptor).st_mode)
        if not self._direct:
            threading.Thread(target=self._run, name=name, daemon=True).start()

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def write(self, data: Any) -> int:
        whole = bytes(data)
        if self._direct:
            self._send(whole)
            return len(whole)
        with self._changed:
            # Until the reader has caught up, so that there is one gap and not many.
            gap_begins = not self._dropped_lines and self._bytes > MAX_BYTES
            if gap_begins or self._dropped_lines:
                self._dropped_lines += max(whole.count(b"\n"), 1)
            else:
                self._add(whole)
        if gap_begins and self._descriptor != STDERR:
            log.warning(f"nothing reads {self.name}, so lines are left out")
        return len(whole)

    def drained(self, seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._queue, seconds)

    def _add(self, data: bytes) -> None:
        self._queue.append(data)
        self._bytes += len(data)
        self._changed.notify_all()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue)
                # All at once, since each turn of this thread waits for the interpreter's lock.
                count, data = len(self._queue), b"".join(self._queue)
            self._send(data)
            with self._changed:
                for _ in range(count):
                    self._bytes -= len(self._queue.popleft())
                if self._dropped_lines and not self._queue:
                    lines, self._dropped_lines = self._dropped_lines, 0
                    gap = f"{lines:,} lines are left out, since nothing was reading {self.name}"
                    self._add(f"{self._tell_of_gap(gap)}\n".encode())
                self._changed.notify_all()

    def _send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self._descriptor, rest) :]
            except BlockingIOError:  # Another program on this terminal has made it non-blocking.
                select.select([], [self._descriptor], [])
            except OSError as error:
                if not self.failed:
                    self.failed = True
                    log.warning(f"going on without {self.name}", extra={"cause": error.strerror})
                return


def fill_closed_streams() -> None:
    """Before anything is opened. It would get a closed stream's number, and be printed to."""
    for attribute, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, attribute) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, attribute, os.fdopen(descriptor, mode))


@contextmanager
def unblocked_output() -> Iterator[None]:
    with (
        _unblocked("stderr", "standard error", logs.warning_line),
        _unblocked("stdout", "standard output", str),
    ):
        yield


@contextmanager
def _unblocked(attribute: str, name: str, tell_of_gap: Callable[[str], str]) -> Iterator[None]:
    original = getattr(sys, attribute)
    outlet = _Outlet(original.fileno(), name, tell_of_gap)
    text = io.TextIOWrapper(outlet, original.encoding, "backslashreplace", line_buffering=True)
    setattr(sys, attribute, text)
    try:
        yield
    finally:
        text.flush()
        # Otherwise it stays, or the process's last words would block or raise.
        if outlet.drained(EXIT_SECONDS) and not outlet.failed:
            setattr(sys, attribute, original)
