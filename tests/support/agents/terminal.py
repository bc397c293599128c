"""A program in a real terminal, as a person runs it. Each has a tmux server of its own."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress

from tests.support.waiting import until


class Terminal:
    def __init__(self, command, directory):
        assert shutil.which("tmux"), "these tests need tmux"
        self._folder = tempfile.TemporaryDirectory()
        size = "-x", "160", "-y", "60"
        started = self._tmux("new", "-dP", "-F", "#{pane_pid}", *size, "-c", directory, *command)
        self.pid = int(started)

    def screen(self):
        return self._tmux("capture-pane", "-p")

    def sees(self, words, timeout=60):
        try:
            until(lambda: words in self.screen(), timeout)
        except AssertionError:
            raise AssertionError(f"{words!r} is not on this screen:\n{self.screen()}") from None

    def press(self, *keys):
        self._tmux("send-keys", *keys)

    def type(self, text):
        self._tmux("send-keys", "-l", text)
        self.sees(text)

    def kill(self):
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)

    def close(self):
        self._tmux("kill-server")
        self._folder.cleanup()

    def _tmux(self, *arguments):
        server = ["tmux", "-u", "-f", os.devnull, "-S", f"{self._folder.name}/tmux"]
        return subprocess.run([*server, *arguments], capture_output=True, text=True).stdout
