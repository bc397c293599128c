"""The sandbox's question "Allow HOST in the sandbox?", for which no hook runs.

A blocked command's result says that the person will be asked. The question then stays under the
ended turn, one host after the other, while the status reads idle.
"""

import re

from interrupt_bridge.agents.claude_code.session_files import Status
from interrupt_bridge.events.builders import Ask, Permission

MAX_HOSTS = 100
_BLOCKED = re.compile(r"^deny network-outbound (\S{1,300}):\d+ \(.{0,200}The user is asked", re.M)
_ALLOWED = re.compile(r'The network filter now allows (?:"(.{1,300}?)")?')


def is_notice(message: str) -> bool:
    """Claude Code begins a turn with such a message when the person allows a host."""
    return bool(_ALLOWED.match(message))


class SandboxQuestion:
    def __init__(self) -> None:
        self.hosts: list[str] = []
        self._rest: Status | None = None

    def call_ended(self, result: str) -> None:
        self.hosts = list(dict.fromkeys([*self.hosts, *_BLOCKED.findall(result)]))[-MAX_HOSTS:]

    def message_sent(self, message: str) -> None:
        """A message of the person's own closes the question."""
        if allowed := _ALLOWED.match(message):
            # The latest is asked first, and an address or a local port is reworded.
            named = allowed[1] if allowed[1] in self.hosts else "".join(self.hosts[-1:])
            self.hosts = [host for host in self.hosts if host != named]
        elif not message.startswith("<"):
            self.hosts = []

    def turn_ended(self) -> None:
        self._rest = None

    def ask(self, status: Status | None) -> Ask | None:
        rest = status if status and status.rests else None
        # Denying the last host writes the same status again, with a new time.
        if rest and self._rest and rest.word == self._rest.word and rest != self._rest:
            self.hosts = []
        self._rest = rest
        return Permission("sandbox network", patterns=self.hosts) if rest and self.hosts else None
