"""The real Codex in a terminal: offline, with an empty environment and a home of its own.

The test starts the shared app server itself. One that a terminal starts would outlive the test.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.agents import mcp_server
from tests.support.agents.model import Model, call
from tests.support.agents.real import Codex, confined, installed
from tests.support.agents.terminal import Terminal
from tests.support.waiting import until

BINARY = "codex/node_modules/@openai/codex-*/vendor/*/bin/codex"
READY = "f2 to view"
"""The footer gets a warning about the test model once the thread is set up."""
FEATURES = "daemon_auto_start = false, daemon_updates = false, request_permissions_tool = true"
# Even if pytest is killed.
WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []


def patch(*lines):
    body = "\n".join(["*** Begin Patch", *lines, "*** End Patch"])
    return [call("exec_command", cmd=f"apply_patch <<'END'\n{body}\nEND")]


def _has_a_thread(process):
    """Whichever process runs a thread holds that thread's lock."""
    paths = (Path(file.path) for file in psutil.Process(process.pid).open_files())
    return any(path.match("thread-writer-locks/[!.]*.lock") for path in paths)


class CodexTerminal:
    def __init__(self, home, directory, model_name="test"):
        self.home, self.directory = home, directory
        self.config = home / "codex"
        self.socket = self.config / "app-server-control/app-server-control.sock"
        self.model = Model()
        self.server = self.terminal = None
        self._ready = READY if model_name == "test" else " default · "  # No warning about others.
        self._variables = Codex.configure(home, self.model) | {"TERM": "xterm-256color"}
        settings = (file := self.config / "config.toml").read_text()
        settings = settings.replace("features = {", f"features = {{ {FEATURES},")
        settings = settings.replace('model = "test"', f'model = "{model_name}"')
        file.write_text(f"""
            approval_policy = "on-request"
            sandbox_mode = "read-only"
            disable_paste_burst = true
            suppress_unstable_features_warning = true
            {settings}
            [projects.{json.dumps(str(directory))}]
            trust_level = "trusted"
        """)

    def add_mcp_server(self):
        arguments = json.dumps([mcp_server.__file__, "red", "blue"])
        with (self.config / "config.toml").open("a") as file:
            file.write(f"[mcp_servers.shop]\ncommand = {json.dumps(sys.executable)}\n")
            file.write(f"args = {arguments}\nrequired = true\n")

    def start(self, *arguments):
        command = self._command("app-server", "--listen", "unix://")
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self.server = subprocess.Popen(command, cwd=self.directory, start_new_session=True, **quiet)
        until(self.socket.exists, timeout=60)
        # A terminal gives the shared server 50 ms to connect, and else runs one of its own.
        for _ in range(5):
            self.terminal = Terminal(self._command(*arguments), self.directory)
            until(lambda: _has_a_thread(self.server) or _has_a_thread(self.terminal), timeout=60)
            if not _has_a_thread(self.terminal):
                break
            self.terminal.kill()
            self.terminal.close()
        self.terminal.sees(self._ready)

    def kill(self):
        if self.terminal:
            self.terminal.kill()
            self.terminal.close()
        if self.server:
            with suppress(ProcessLookupError):
                os.killpg(self.server.pid, signal.SIGKILL)
            self.server.wait()
            self.socket.resolve().unlink(missing_ok=True)  # It is outside the home.
        self.server = self.terminal = None

    def close(self):
        self.kill()
        self.model.shutdown()

    def _command(self, *arguments):
        command = [*WITH_PARENT, installed(BINARY), *arguments]
        return confined(command, self.home, self.model, **self._variables)
