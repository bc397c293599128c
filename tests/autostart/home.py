"""A user's home, whose PATH has only stand-ins: no real agent, and no real service manager."""

import fcntl
import json
import os
import shlex
import shutil
import signal
import sys
from contextlib import chdir, suppress
from pathlib import Path

from tests.support.ports import free_port
from tests.support.processes import run

MANAGERS = {"systemd": ("systemctl", "loginctl"), "launchd": ("launchctl",)}


class Home:
    def __init__(self, folder, manager="systemd"):
        self.path, self.bin, self.manager = (folder / n for n in ("A 100% $home", "bin", "manager"))
        for each in (self.path, self.bin, self.manager):
            each.mkdir()
        self.state = self.path / ".local/state/interrupt-bridge"
        self.env_file = self.path / ".config/interrupt-bridge/service.env"
        self.claude_settings = self.path / ".claude/settings.json"
        self.port = free_port()
        # An empty variable counts as unset.
        self.env = {name: "" for name in os.environ if name.startswith("XDG_")}
        self.env |= {"HOME": self.path, "PATH": self.bin, "LOGNAME": "ada"}
        self.env |= {"CLAUDE_CONFIG_DIR": "", "CODEX_HOME": ""}
        for name in MANAGERS.get(manager, ()):
            script = Path(__file__).with_name("manager.py")
            self.program(name, sys.executable, "-I", "-S", script, self.manager, name)
        # Debian's unpacked Redis starts by a script, which needs the usual tools.
        redis = shutil.which(os.environ.get("TEST_REDIS_SERVER", "redis-server"))
        self.program("redis-server", "/usr/bin/env", f"PATH={os.defpath}", redis)

    def program(self, name, *command):
        (self.bin / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        (self.bin / name).chmod(0o755)

    def printing(self, name, text):
        self.program(name, "/bin/sh", "-c", 'echo "$0"', text)

    def run(self, *arguments, code=0, typed="", directory=None, **env):
        with chdir(directory or self.path):
            done = run(*arguments, env=self.env | env, stdin=typed.encode())
        assert done.returncode == code, done.stdout + done.stderr + self.log()
        assert "Traceback" not in done.stderr
        return done

    def status(self):
        done = run("service", "status", "--json", env=self.env)
        return json.loads(done.stdout)

    def log(self):
        files = self.state / "service.log", self.manager / "journal"
        return "".join(file.read_text() for file in files if file.exists())

    def files(self):
        """All but the data."""
        found = (each for each in self.path.rglob("*") if each.is_file())
        return {each: each.read_bytes() for each in found if not each.is_relative_to(self.state)}

    def close(self):
        with suppress(FileNotFoundError):
            os.kill(int((self.manager / "pid").read_text()), signal.SIGTERM)
        with (self.manager / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
