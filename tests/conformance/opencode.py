"""The real OpenCode, and `interrupt-bridge opencode`."""

from tests.agents.opencode.server import PASSWORD, OpenCode
from tests.conformance.subject import Subject
from tests.support.agents.model import Model, ask, bash, choice


class OpenCodeSubject(Subject):
    def __init__(self, rig, directory):
        self.server = OpenCode(directory, Model())
        super().__init__(rig, self.server.directory)
        self.running, self.connector = False, None

    def start(self):
        if not self.running:
            self.server.start()
            self.running = True
        if not self.connector:
            env = {"OPENCODE_SERVER_PASSWORD": PASSWORD}
            self.connector = self.rig.start("opencode", "--url", self.server.url, env=env)
            self.connector.wait_ready()

    def want(self, *markers):
        self._begin([bash(f"touch {marker}") for marker in markers])

    def wonder(self):
        self._begin([ask(choice("Database?", "Postgres", "SQLite"))])

    def heard(self):
        return str(self.script.results())

    def reject_elsewhere(self, request_id):
        self.server.request("POST", f"/permission/{request_id}/reply", {"reply": "reject"})

    def cancel(self):
        self.server.request("POST", f"/session/{self.session}/abort")

    def kill_agent(self):
        self.server.kill()
        self.running = False

    def kill_connector(self):
        self.connector.kill()
        self.connector = None

    def close(self):
        if self.running:
            self.server.kill()
        self.server.model.shutdown()

    def _begin(self, step):
        self.script = self.server.model.script(step)
        self.session = self.server.prompt(self.script)
