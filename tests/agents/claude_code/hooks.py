"""Runs the installed hooks as Claude Code does, for tests that play its part."""

import json
import os
import signal
import subprocess
from contextlib import suppress

ASK = {"hook_event_name": "PermissionRequest", "session_id": "s", "tool_name": "Bash"}
ASK |= {"tool_input": {"command": "ls"}}


class Hooks:
    def __init__(self, rig, folder):
        self.rig, self.config = rig, folder / "config"
        self.state = "--state-dir", folder / "state"
        settings = self.config / "settings.json"
        assert not rig.run("install-claude-code-hooks", "--settings", settings, *self.state).stderr
        self._installed = json.loads(settings.read_text())["hooks"]
        (self.config / "sessions").mkdir()

    def connector(self, *flags, **options):
        return self.rig.start(
            "claude-code", "--runtime", "claude", *self.state, *flags, **options
        ).wait_ready()

    def start(self, event, **variables):
        """The hook's process, or None if no hook is installed for this event."""
        for group in self._installed.get(event["hook_event_name"], []):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            env = {"CLAUDE_CONFIG_DIR": str(self.config)} | variables
            command = group["hooks"][0]["command"]
            hook = subprocess.Popen(command, shell=True, env=env, start_new_session=True, **pipes)
            with hook.stdin:
                hook.stdin.write(json.dumps(event).encode())
            return hook
        return None

    def set_status(self, pid, word, since):
        status = json.dumps({"status": word, "statusUpdatedAt": since * 1000})
        (new := self.config / "sessions" / f"{pid}.new").write_text(status)
        new.replace(new.with_suffix(".json"))


def printed(hook):
    """Wait for its end. However it goes, it must neither fail nor complain."""
    with hook:
        assert (hook.wait(30), hook.stderr.read()) == (0, b"")
        return json.loads(hook.stdout.read() or "null")


def end(hook):
    with suppress(ProcessLookupError), hook:
        os.killpg(hook.pid, signal.SIGTERM)
