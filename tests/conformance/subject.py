"""What the conformance suite needs from a connector and its agent."""

from abc import ABC, abstractmethod

from tests.support.promise import check_promise
from tests.support.waiting import until

ENDED = ("completed", "failed", "canceled")
# Short enough to wait out, for the tests that kill a connector.
SHORT_LEASE = {"BRIDGE_TEST_LEASE_SECONDS": 2}
SOON_LOST = {"BRIDGE_TEST_LOST_SECONDS": 2}


class Subject(ABC):
    """Each permission is for the command `touch MARKER`, in `directory`."""

    holds_prompts = False
    """Its prompts die with the connector's process."""
    asks_again = False
    """True for an agent that repeats what still waits to the connector's next process."""
    asks_at_once = True
    """False for an agent that asks for a step's calls one after the other."""
    cancel_rejects = False
    """True for an agent that records a cancel in its dialog as the person's no."""

    def __init__(self, rig, directory):
        self.rig, self.directory = rig, directory

    @abstractmethod
    def start(self):
        """Start the agent and its connector, or start again whichever has been killed."""

    @abstractmethod
    def want(self, *markers):
        """Begin a turn that asks for all of these in one step."""

    @abstractmethod
    def wonder(self):
        """Begin a turn that asks "Database?", with the options Postgres and SQLite."""

    @abstractmethod
    def heard(self):
        """What the agent was told, as text."""

    @abstractmethod
    def cancel(self):
        """Abort the turn, on the agent's side if it has one."""

    @abstractmethod
    def kill_agent(self): ...

    @abstractmethod
    def kill_connector(self): ...

    def reject_elsewhere(self, request_id):
        """In the agent's own dialog. Without one, the other side is another person."""
        assert self.rig.run("answer", request_id, "reject").returncode == 0

    def after_deadline(self):  # noqa: B027
        """Where the agent has a dialog of its own, that is still open: reject there."""

    def close(self):  # noqa: B027
        """End what the rig did not start."""

    def asked(self, about=""):
        """Wait for a prompt that shows these words, and return its request id."""

        def shown():
            return [each for each in self.rig.interrupts("asked") if about in str(each["details"])]

        return until(shown, timeout=90)[0]["request_id"]

    def connected(self):
        return '"connected": true' in self.rig.run("status", "--json").stdout

    def outcome(self):
        """Wait for the task's end and check the promise. Returns resolutions and effects."""
        until(lambda: self.rig.briefs()[-1] in ENDED, timeout=90)
        check_promise(self.rig.log())
        assert self.rig.dead() == []
        resolved = {each["request_id"]: each for each in self.rig.interrupts("resolved")}
        ends = [resolved[each["request_id"]] for each in self.rig.interrupts("asked")]
        said = [each.get("reply") or each.get("reason") or each["resolution"] for each in ends]
        return said, {path.name for path in self.directory.glob("marker*")}
