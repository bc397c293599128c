"""The real Codex, in a terminal, on its shared app server."""

from tests.agents.model import choice
from tests.agents.real import Codex
from tests.codex.real import CodexTerminal
from tests.conformance.subject import Subject
from tests.support.waiting import until

DIALOG = "Would you like to"


class CodexSubject(Subject):
    holds_prompts = asks_again = cancel_rejects = True
    connector = None

    def __init__(self, rig, directory, **options):
        super().__init__(rig, directory)
        self.codex = CodexTerminal(directory.parent / "home", directory, **options)

    @property
    def terminal(self):
        return self.codex.terminal

    def start(self):
        self.connect()
        if not self.terminal:
            before = self.connector.logged("joined")
            self.codex.start()
            until(lambda: self.connector.logged("joined") != before)

    def connect(self, *more):
        if not self.connector:
            flags = "--runtime", "codex", "--codex-home", self.codex.config
            self.connector = self.rig.start("codex", *flags, *more).wait_ready()

    def say(self, *steps):
        self.script = self.codex.say(*steps)

    def want(self, *markers):
        self.say([Codex.touch(marker) for marker in markers])

    def wonder(self):
        self.say([Codex.question(choice("Database?", "Postgres", "SQLite"))])

    def heard(self):
        return str(self.script.results())

    def choose(self, *keys, dialog=DIALOG):
        self.terminal.sees(dialog)
        self.terminal.press(*keys)

    def reject_elsewhere(self, request_id=None):
        """The terminal's only "No" also ends the turn."""
        self.choose("Escape")
        self.terminal.sees("interrupted")

    after_deadline = cancel = reject_elsewhere

    def kill_agent(self):
        self.codex.kill()

    def kill_connector(self):
        self.connector.kill()
        self.connector = None

    def close(self):
        self.codex.close()
