"""Runs the installed hooks as Claude Code does, for tests that play its part."""

import asyncio
import json
import os
import signal
import subprocess
import time
from contextlib import suppress

from tests.support.waiting import until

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
            with suppress(BrokenPipeError), hook.stdin:  # A broken hook may have ended already.
                hook.stdin.write(json.dumps(event).encode())
            return hook
        return None

    def set_status(self, pid, word, since, **more):
        status = json.dumps({"status": word, "statusUpdatedAt": since * 1000} | more)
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


def asked(rig, count=1):
    until(lambda: sum(" asked " in line for line in rig.briefs()) == count)
    return [line.split()[-1] for line in rig.briefs() if " asked " in line]


def tell(hooks, kind, pid="", **fields):
    assert (
        printed(hooks.start(ASK | {"hook_event_name": kind} | fields, CLAUDE_PID=str(pid))) is None
    )


async def approve(rig, hooks, request, hook):
    """The dialog closes as the hook prints, and nothing else shows that the tool runs."""

    def close_dialog():
        assert printed(hook)["hookSpecificOutput"]["decision"] == {"behavior": "allow"}
        hooks.set_status(os.getpid(), "busy", time.time())

    async with rig.client() as bridge:
        answering = bridge.answer(request, "once", answered_by="ada", timeout=30)
        await asyncio.gather(answering, asyncio.to_thread(close_dialog))
