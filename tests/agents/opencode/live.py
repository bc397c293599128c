"""A bridge with a real OpenCode behind it."""

import json

from tests.agents.opencode.server import PASSWORD
from tests.support.model import check_promise
from tests.support.proxy import Proxy
from tests.support.rig import brief
from tests.support.waiting import until

ENDED = ("completed", "failed", "canceled")


class Live:
    def __init__(self, rig, opencode, directory, *connector_flags):
        self.rig, self.opencode, self.directory = rig, opencode, directory
        self.script = opencode.model.script
        self.proxy = Proxy(opencode.port)
        rig.env["OPENCODE_SERVER_PASSWORD"] = PASSWORD
        rig.env["BRIDGE_TEST_LOOKUP_SECONDS"] = 20  # On a busy machine, OpenCode is slow.
        self.worker = rig.start("worker")
        self.connector = self.start_connector(*connector_flags)
        self.worker.wait_ready()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # The next test's connector would find whatever still waits.
        if self.opencode.process.poll() is None:
            for session in self.opencode.request("GET", "/session", directory=self.directory):
                if session["directory"] == str(self.directory):
                    self.opencode.http.post(f"/api/session/{session['id']}/interrupt")
                    self.opencode.http.post(f"/session/{session['id']}/abort")
                    self.opencode.http.delete(f"/session/{session['id']}")
        self.proxy.__exit__()

    def start_connector(self, *flags):
        url = f"http://127.0.0.1:{self.proxy.port}"
        return self.rig.start("opencode", "--url", url, *flags).wait_ready()

    def begin(self, *steps, **options):
        self.latest = self.script(*steps)
        self.session = self.opencode.prompt(self.latest, directory=self.directory, **options)

    def begin_v2(self, *steps):
        self.latest = self.script(*steps)
        where = {"location": {"directory": str(self.directory)}}
        # Until a directory's configuration has loaded, v2 picks a model from its own catalogue.
        query = {"location[directory]": str(self.directory)}
        until(
            lambda: '"providerID":"test"' in self.opencode.http.get("/api/model", params=query).text
        )
        model = {"model": {"providerID": "test", "id": "test"}}
        self.session = self.call("POST", "/api/session", where | model)["data"]["id"]
        prompt = {"prompt": {"text": self.latest.prompt}}
        self.call("POST", f"/api/session/{self.session}/prompt", prompt)

    def call(self, method, path, body=None):
        return self.opencode.request(method, path, body, self.directory)

    def listed(self, count=1):
        """Wait for this many permissions in OpenCode itself."""
        until(lambda: len(self.call("GET", "/permission")) == count, timeout=60)
        return [request["id"] for request in self.call("GET", "/permission")]

    def asked(self, count=1):
        """Wait for this many asked updates, and return the last."""
        return until(lambda: self.rig.interrupts("asked")[count - 1 :], timeout=60)[0]

    def story(self):
        """Wait for the task to end, and tell its status updates without ids."""
        until(lambda: (self.rig.briefs() or [""])[-1] in ENDED, timeout=60)
        check_promise(self.rig.log())
        assert self.rig.dead() == []
        lines = (brief(update).split() for update in self.rig.statuses())
        return [" ".join([words[1], *words[3:]] if words[1:] else words) for words in lines]

    def last_message(self):
        return self.rig.statuses()[-1]["statusUpdate"]["status"]["message"]["parts"][0]["text"]

    def output(self):
        return str([entry for entry in self.rig.log() if "artifactUpdate" in entry])

    def configure(self, **config):
        """For this test's project. It must come before the first request that names it."""
        (self.directory / "opencode.json").write_text(json.dumps(config))

    def cut_events(self):
        self.proxy.refuse = b"/global/event"
        self.proxy.cut(b"/global/event")
        until(lambda: not self.connector.ready())

    def mend_events(self):
        self.proxy.refuse = None

    def ran(self, marker="marker"):
        return (self.directory / marker).exists()
