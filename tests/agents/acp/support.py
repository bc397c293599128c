"""The scripted agent, and an editor that is played by the test."""

import json
import sys
import threading
from itertools import count
from pathlib import Path

import psutil

from tests.agents.acp.scripted_agent import OPTIONS
from tests.support.processes import piped
from tests.support.waiting import until

PERMISSION, FORM = "session/request_permission", "elicitation/create"
DATABASE = {
    "type": "string",
    "title": "Database?",
    "oneOf": [{"const": "Postgres"}, {"const": "SQLite"}],
}
QUESTION = {
    "mode": "form",
    "message": "Database?",
    "requestedSchema": {"type": "object", "properties": {"db": DATABASE}, "required": ["db"]},
}


def scripted(folder, *arguments):
    return [
        sys.executable,
        str(Path(__file__).with_name("scripted_agent.py")),
        str(folder),
        *arguments,
    ]


def received(folder):
    return [json.loads(line) for line in (folder / "received").read_bytes().split(b"\n")[:-1]]


def writing(path):
    call = {"toolCallId": "w", "kind": "edit", "rawInput": {"path": str(path), "content": "new"}}
    return {"toolCall": call, "options": OPTIONS}


def approve_after_a_change(rig, path):
    """The approval of the prompt that shows a new file is refused, and that of the next taken."""
    (stale,) = until(lambda: rig.interrupts("asked"))
    path.write_text("work\n" * 50)
    assert rig.run("answer", stale["request_id"], "once").returncode == 1
    (true,) = until(lambda: rig.interrupts("asked")[1:])
    assert "Replaces a file of 50 lines" in true["details"]["files"][0]["note"]
    assert until(lambda: rig.interrupts("resolved"))[0]["reason"] == "changed"
    assert rig.run("answer", true["request_id"], "once").returncode == 0


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def child_of(pid):
    """The first child of a process that the test has started."""
    return psutil.Process(pid).children()[0].pid


class Editor:
    def __init__(self, env, agent, directory):
        self.process = piped("acp-proxy", "--", *agent, env=env, directory=directory)
        self.lines, self.directory, self._ids = [], directory, count(100)
        threading.Thread(
            target=lambda: [self.lines.append(x) for x in self.process.stdout], daemon=True
        ).start()

    def open(self, **options):
        self.call("initialize", protocolVersion=1, clientCapabilities={"elicitation": {"form": {}}})
        self.session = self.call("session/new", cwd=str(self.directory), mcpServers=[])["sessionId"]
        for name, value in options.items():
            self.call(
                "session/set_config_option", sessionId=self.session, configId=name, value=value
            )
        return self

    def close(self):
        self.process.terminate()
        self.process.wait(timeout=30)

    @property
    def messages(self):
        return [json.loads(line) for line in self.lines if line.startswith(b"{")]

    def write(self, line):
        self.process.stdin.write(line)
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def start(self, method, **params):
        self.send(id=(number := next(self._ids)), method=method, params=params)
        return number

    def reply_to(self, number):
        found = until(
            lambda: [m for m in self.messages if "method" not in m and m["id"] == number], 90
        )
        return found[0]["result"]

    def call(self, method, **params):
        return self.reply_to(self.start(method, **params))

    def prompt(self, text):
        return self.start(
            "session/prompt", sessionId=self.session, prompt=[{"type": "text", "text": text}]
        )

    def heard(self, method):
        return until(lambda: [m for m in self.messages if m.get("method") == method], 90)

    def choose(self, request, kind):
        (option,) = (each for each in request["params"]["options"] if each["kind"] == kind)
        self.send(
            id=request["id"],
            result={"outcome": {"outcome": "selected", "optionId": option["optionId"]}},
        )
