"""The real Codex, in a terminal, on its shared app server."""

from tests.agents.codex.real import CodexTerminal
from tests.conformance.in_terminal import TerminalSubject
from tests.support.agents.model import choice
from tests.support.agents.real import Codex
from tests.support.waiting import until

DIALOG = "Would you like to"


class CodexSubject(TerminalSubject):
    asks_again = True
    touch = staticmethod(Codex.touch)

    def __init__(self, rig, directory, *flags, **options):
        self._flags = flags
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
            self.connector = self.rig.start("codex", *flags, *self._flags, *more).wait_ready()

    def send(self, words):
        """Codex drops the key Enter while it sets up a thread or a mode."""

        def has_left():
            return not self.terminal.screen().rpartition("\u203a ")[2].startswith(words)

        super().send(words)
        try:
            until(has_left, timeout=5)
        except AssertionError:
            self.terminal.press("Enter")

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
