"""What the agents that a person runs in a terminal have in common."""

from tests.conformance.subject import Subject
from tests.support.waiting import until


class TerminalSubject(Subject):
    """`agent` has a `model`, a `terminal` once it has started, and `close`."""

    holds_prompts = cancel_rejects = True
    connector = None

    def __init__(self, rig, directory, agent):
        super().__init__(rig, directory)
        self.agent = agent

    @property
    def terminal(self):
        return self.agent.terminal

    def say(self, *steps):
        self.script = self.agent.model.script(*steps)
        self.terminal.type(self.script.prompt)
        self.terminal.press("Enter")

    def heard(self):
        return str(self.script.results())

    def details(self, number=0):
        return until(lambda: self.rig.interrupts("asked")[number:], timeout=60)[0]["details"]

    def kill_connector(self):
        self.connector.kill()
        self.connector = None

    def close(self):
        self.agent.close()
