"""The real Claude Code, in a terminal, with our hooks."""

import re

from tests.agents.claude_code.real import ClaudeCode
from tests.conformance.in_terminal import TerminalSubject
from tests.support.agents.model import call
from tests.support.waiting import until

DIALOG = "Do you want to"
OPTIONS = [{"label": label, "description": "A database"} for label in ("Postgres", "SQLite")]
DATABASE = {"question": "Database?", "header": "Choose", "options": OPTIONS, "multiSelect": False}


class ClaudeCodeSubject(TerminalSubject):
    asks_again = True
    asks_at_once = False

    def __init__(self, rig, directory, *flags, **options):
        super().__init__(rig, directory, ClaudeCode(directory.parent / "home", directory))
        self._state = "--state-dir", directory.parent / "state"
        self._flags, self._options = flags, options

    def start(self):
        if not self.connector:
            flags = "--runtime", "claude", *self._state, *self._flags
            self.connector = self.rig.start("claude-code", *flags).wait_ready()
        if not self.terminal:
            where = "--settings", self.agent.settings, *self._state
            assert self.rig.run("install-claude-code-hooks", *where).returncode == 0
            self.agent.start(**self._options)

    @staticmethod
    def touch(marker):
        return call("Bash", command=f"touch {marker}")

    def leave(self):
        assert self.rig.run("away", "on").returncode == 0
        self.until_away()

    def until_away(self):
        until((self._state[1] / "claude-code/away").exists)

    def wonder(self):
        self.say([call("AskUserQuestion", questions=[DATABASE])])

    def insist(self, key, dialog):
        """Press a key until the dialog leaves. It ignores keys in its first moments."""
        self.terminal.sees(dialog)
        until(lambda: self._shows_after(key, lambda screen: dialog not in screen))

    def at_no(self, key):
        self.terminal.sees(DIALOG)
        until(lambda: self._shows_after("Up", re.compile(r"\u276f \d\. No").search))
        self.terminal.press(key)

    def reject_elsewhere(self, request_id=None):
        self.at_no("Tab")
        self.terminal.sees("No, ")
        self.terminal.type("not that")
        self.insist("Enter", DIALOG)
        until(lambda: "not that" in self.heard())

    after_deadline = reject_elsewhere

    def cancel(self):
        self.at_no("Escape")
        self.terminal.sees("Interrupted")

    def kill_agent(self):
        self.terminal.kill()

    def _shows_after(self, key, wanted):
        self.terminal.press(key)
        try:
            return until(lambda: wanted(self.terminal.screen()), timeout=2)
        except AssertionError:
            return False
