import json

import pytest

from tests.agents.acp.support import received, scripted
from tests.agents.acp.talk import Talk
from tests.support.promise import check_promise
from tests.support.waiting import until


class Connected:
    """A worker, and the scripted agent under `interrupt-bridge acp`."""

    def __init__(self, rig, folder):
        self.rig, self.folder = rig, folder
        rig.worker()

    def start(self, *flags, agent=()):
        self.connector = self.rig.start(
            "acp", "--runtime", "agent", *flags, *scripted(self.folder, *agent)
        )
        until(self.connector.ready)
        return self

    def send(self, *steps, context="talk", flags=()):
        place = "--directory", self.folder, "--context", context
        return self.rig.run("send", json.dumps(steps), *place, *flags)

    def begin(self, *steps, **options):
        done = self.send(*steps, flags=["--no-wait"], **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def asked(self, count=1):
        return until(lambda: self.rig.interrupts("asked")[count - 1 :])[0]

    def ended(self, count=1):
        ends = until(
            lambda: [b for b in self.rig.briefs() if b in ("completed", "failed", "canceled")][
                count - 1 :
            ]
        )
        check_promise(self.rig.log())
        return ends[0]

    def replies(self):
        return [m.get("result") or m["error"] for m in received(self.folder) if "method" not in m]

    def methods(self):
        return [each["method"] for each in received(self.folder) if "method" in each]


@pytest.fixture
def unstarted(rig, tmp_path):
    return Connected(rig, tmp_path)


@pytest.fixture
def agent(unstarted):
    return unstarted.start()


@pytest.fixture
def talk(rig, tmp_path):
    yield (talk := Talk(rig, tmp_path))
    talk.model.shutdown()
