"""ACP agents, scripted and real, under `interrupt-bridge acp` and behind `acp-proxy`."""

import json
import os
import signal

from tests.agents.acp.support import (
    FORM,
    PERMISSION,
    QUESTION,
    Editor,
    child_of,
    received,
    scripted,
)
from tests.conformance.subject import Subject
from tests.support.agents import real
from tests.support.agents.model import Model, choice
from tests.support.waiting import until


class Scripted(Subject):
    """The agent's half of a subject."""

    holds_prompts = True
    asking = ("tool_approval", "read-only")

    def command(self):
        return scripted(self.directory.parent)

    def want(self, *markers):
        self.say(json.dumps([["touch", *markers]]))

    def wonder(self):
        self.say(json.dumps([["request", FORM, QUESTION]]))

    def heard(self):
        return str([each for each in received(self.directory.parent) if "method" not in each])


class Real(Subject):
    holds_prompts = True
    asks_at_once = False
    model = None

    def command(self):
        self.model = self.model or Model()
        return self.agent.command(self.directory.parent / "home", self.model)

    def want(self, *markers):
        self.script = self.model.script([self.agent.touch(marker) for marker in markers])
        self.say(self.script.prompt)

    def wonder(self):
        self.script = self.model.script(
            [self.agent.question(choice("Database?", "Postgres", "SQLite"))]
        )
        self.say(self.script.prompt)

    def heard(self):
        return str(self.script.results())

    def close(self):
        super().close()
        self.model.shutdown()


class UnderConnector(Subject):
    """The bridge's half."""

    connector = None

    def start(self):
        if not self.connector:
            self.connector = self.rig.start("acp", "--runtime", "agent", "--", *self.command())
            until(self.connector.ready, timeout=90)

    def say(self, text):
        sent = self.rig.run("send", text, "--no-wait", "--directory", self.directory)
        assert sent.returncode == 0, sent.stderr
        self.task = sent.stdout.strip()

    def cancel(self):
        command = json.dumps({"version": 1, "kind": "cancel", "task_id": self.task})
        self.rig.redis.xadd(self.rig.key("commands:agent"), {"command": command})

    def kill_agent(self):
        os.kill(child_of(child_of(self.connector.process.pid)), signal.SIGKILL)

    def kill_connector(self):
        self.connector.kill()
        self.connector = None


class BehindProxy(Subject):
    editor = None

    def start(self):
        if not self.editor:
            self.editor = Editor(self.rig.env, self.command(), self.directory).open(
                **dict([self.asking])
            )
            until(self.connected)

    def say(self, text):
        self.editor.prompt(text)

    def reject_elsewhere(self, request_id):
        self.editor.choose(self.editor.heard(PERMISSION)[0], "reject_once")
        until(lambda: self.rig.interrupts("resolved"))

    def after_deadline(self):
        assert not any(each.get("method") == "$/cancel_request" for each in self.editor.messages)
        self.editor.choose(self.editor.heard(PERMISSION)[0], "reject_once")

    def cancel(self):
        self.editor.send(method="session/cancel", params={"sessionId": self.editor.session})
        request = self.editor.heard(PERMISSION)[0]
        self.editor.send(id=request["id"], result={"outcome": {"outcome": "cancelled"}})
        until(lambda: self.rig.interrupts("resolved"))

    def kill_agent(self):
        os.kill(child_of(child_of(self.editor.process.pid)), signal.SIGKILL)

    def kill_connector(self):
        self.editor.process.kill()

    def close(self):
        self.editor.close()


class ScriptedAgent(Scripted, UnderConnector):
    pass


class ScriptedProxy(Scripted, BehindProxy):
    pass


class Reasonix(Real, UnderConnector):
    agent = real.Reasonix


class Gemini(Real, UnderConnector):
    agent = real.Gemini


class Codex(Real, UnderConnector):
    agent = real.Codex


class Qwen(Real, UnderConnector):
    agent = real.Qwen


class Copilot(Real, UnderConnector):
    agent = real.Copilot


class CodexProxy(Real, BehindProxy):
    agent = real.Codex
    asking = ("mode", "read-only")
