"""The real Codex, in a terminal, on its shared app server."""

from tests.agents.model import choice
from tests.agents.real import Codex
from tests.codex.real import CodexTerminal
from tests.conformance.in_terminal import TerminalSubject
from tests.support.waiting import until

DIALOG = "Would you like to"


class CodexSubject(TerminalSubject):
    asks_again = True

    def __init__(self, rig, directory, **options):
        codex = CodexTerminal(directory.parent / "home", directory, **options)
        super().__init__(rig, directory, codex)

    def start(self):
        self.connect()
        if not self.terminal:
            before = self.connector.logged("joined")
            self.agent.start()
            until(lambda: self.connector.logged("joined") != before)

    def connect(self, *more):
        if not self.connector:
            flags = "--runtime", "codex", "--codex-home", self.agent.config
            self.connector = self.rig.start("codex", *flags, *more).wait_ready()

    def want(self, *markers):
        self.say([Codex.touch(marker) for marker in markers])

    def wonder(self):
        self.say([Codex.question(choice("Database?", "Postgres", "SQLite"))])

    def choose(self, *keys, dialog=DIALOG):
        self.terminal.sees(dialog)
        self.terminal.press(*keys)

    def reject_elsewhere(self, request_id=None):
        """The terminal's only "No" also ends the turn."""
        self.choose("Escape")
        self.terminal.sees("interrupted")

    after_deadline = cancel = reject_elsewhere

    def kill_agent(self):
        self.agent.kill()
