"""`Agent`, in a process of its own. That process is both the agent and the connector."""

import signal
from pathlib import Path

from tests.conformance.subject import Subject
from tests.support.waiting import until

PROGRAM = Path(__file__).with_name("own_program.py")


class OwnAgent(Subject):
    holds_prompts = True

    def start(self):
        """The program is started for a turn, and nothing starts it again."""

    def want(self, *markers):
        self.process = self.rig.start(self.directory, *markers, command=PROGRAM)

    def wonder(self):
        self.want()

    def heard(self):
        return until(lambda: self.process.stdout)

    def cancel(self):
        self.process.send(signal.SIGUSR1)
        until(lambda: "over" in self.process.stdout)

    def kill_agent(self):
        self.process.kill()

    kill_connector = kill_agent
