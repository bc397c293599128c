"""What the agents that a person runs in a terminal have in common."""

import json
import re
import threading
import time
from contextlib import suppress

from redis import RedisError

from tests.conformance.subject import Subject
from tests.support.rig import brief
from tests.support.waiting import until

SILENT_SECONDS = 5
DIALOG_WORDS = re.compile(
    r"Do you want to|Would you like to|in the sandbox\?|Implement this plan\?|Question \d/\d"
    r"|[Ee]sc to c(ancel|lose)"
)


class TerminalSubject(Subject):
    """`agent` has a `model`, a `terminal` once it has started, and `close`.

    Every test with one also holds this rule: while the connector runs, a dialog that has been on
    screen for 5 s is listed, unless its deadline has passed.
    """

    holds_prompts = cancel_rejects = True
    connector = None

    def __init__(self, rig, directory, agent):
        super().__init__(rig, directory)
        self.agent = agent
        self._unlisted = []
        self._closing = threading.Event()
        self._watcher = threading.Thread(target=self._watch_screen)
        self._watcher.start()

    @property
    def terminal(self):
        return self.agent.terminal

    def say(self, *steps):
        self.script = self.agent.model.script(*steps)
        self.send(self.script.prompt)

    def want(self, *markers):
        self.say([self.touch(marker) for marker in markers])

    def session(self, **expected):
        """The newest session that has these values, once there is one."""

        def matching():
            listed = map(json.loads, self.rig.run("sessions", "--json").stdout.splitlines())
            return [each for each in listed if expected.items() <= each.items()]

        return until(matching, timeout=60)[0]

    def reply(self, session, *steps):
        """Send a message that has these replies. Returns the script, and the command's result."""
        script = self.agent.model.script(*steps)
        where = "--context", session["context_id"], "--no-wait"
        return script, self.rig.run("send", script.prompt, *where)

    def stop(self):
        """Cancel the running task from the bridge."""
        session = self.session(state="working")
        command = json.dumps({"version": 1, "kind": "cancel", "task_id": session["task_id"]})
        self.rig.redis.xadd(self.rig.key(f"commands:{session['runtime']}"), {"command": command})
        self.session(session_id=session["session_id"], state="idle")

    def until_away(self):
        """Wait until the connector knows that Away is on, if that matters to it."""

    def send(self, words):
        self.terminal.type(words)
        self.terminal.press("Enter")

    def listed(self, words, terminal_only=False):
        """Once the screen shows these words, `pending` has 5 s. Returns that prompt's details."""

        def pending():
            lines = self.rig.run("pending", "--json").stdout.splitlines()
            shared = (json.loads(line)["statusUpdate"]["metadata"]["shared"] for line in lines)
            prompts = [each["interrupt"]["details"] for each in shared]
            return [each for each in prompts if not terminal_only or each.get("answer_in")]

        self.terminal.sees(words)
        (prompt,) = until(pending, SILENT_SECONDS)
        return prompt

    def heard(self):
        return str(self.script.results())

    def details(self, number=0):
        return until(lambda: self.rig.interrupts("asked")[number:], timeout=60)[0]["details"]

    def kill_connector(self):
        self.connector.kill()
        self.connector = None

    def close(self):
        self._closing.set()
        self._watcher.join()
        self.agent.close()
        assert not self._unlisted, f"nothing was listed for this screen:\n{self._unlisted[0]}"

    def _watch_screen(self):
        since, before = time.monotonic(), None
        while not self._closing.wait(0.5):
            terminal = self.terminal
            screen = terminal.screen() if terminal and self.connector else ""
            lines = self._prompt_lines() if DIALOG_WORDS.search(screen) else None
            if lines is None or lines != before or _account_for_a_dialog(lines):
                since, before = time.monotonic(), lines
            elif time.monotonic() - since > SILENT_SECONDS:
                self._unlisted.append(screen)

    def _prompt_lines(self):
        with suppress(RedisError):
            # Not `rig.briefs`, whose cache is the test's own thread's.
            lines = [brief(update) for update in self.rig.log() if "statusUpdate" in update]
            return [line for line in lines if " asked " in line or " resolved " in line]
        return None


def _account_for_a_dialog(lines):
    waiting = sum((" asked " in line) - (" resolved " in line) for line in lines)
    return waiting > 0 or "".join(lines[-1:]).endswith("expired deadline")
