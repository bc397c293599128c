"""A conversation with a real ACP agent under `interrupt-bridge acp`."""

from tests.support.agents.model import Model
from tests.support.output import texts_of
from tests.support.waiting import until


class Talk:
    def __init__(self, rig, folder):
        self.rig, self.model, self.home = rig, Model(), folder / "home"
        (work := folder / "work").mkdir()
        self.work, self.seen, self.turns = work, 0, 0
        for name in "abc":
            (work / name).write_text("secret\n" * 500)

    def start(self, agent):
        self.run(agent.command(self.home, self.model))

    def run(self, command):
        self.rig.worker()
        until(self.rig.start("acp", "--", *command).ready, timeout=90)

    def say(self, *steps):
        script = self.model.script(*([s] if isinstance(s, dict) else s for s in steps))
        place = "--directory", self.work, "--context", "talk"
        assert self.rig.run("send", script.prompt, "--no-wait", *place).returncode == 0
        self.turns += 1
        return script

    def answer(self, reply):
        """Answer the next prompt, and return what it showed."""
        asked = until(lambda: self.rig.interrupts("asked")[self.seen :], timeout=90)[0]
        self.seen += 1
        done = self.rig.run("answer", asked["request_id"], reply)
        assert done.returncode == 0, done.stderr
        return asked["details"]

    def ends_unasked(self):
        until(lambda: self.rig.briefs().count("completed") == self.turns, timeout=90)
        assert len(self.rig.interrupts("asked")) == self.seen

    def last_text(self):
        return texts_of(self.rig)[-1]

    def files(self):
        return "".join(sorted(path.name for path in self.work.glob("[a-z]")))
