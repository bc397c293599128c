"""The real `interrupt-bridge` command, as a user runs it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import free_port, until

COMMAND = [sys.executable, "-m", "interrupt_bridge"]
_http = httpx.Client(trust_env=False, timeout=30)


def environment(variables):
    outer = {name: value for name, value in os.environ.items() if not name.startswith("BRIDGE_")}
    return outer | {name: str(value) for name, value in variables.items()}


def run(*arguments, env, stdin=b""):
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(
        command, env=environment(env), input=stdin, capture_output=True, timeout=60
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    return done


class Process:
    """A long-running command, with its output in files."""

    def __init__(self, *arguments, env, command=COMMAND):
        self.port = int(env.get("BRIDGE_HTTP_PORT") or free_port())
        self.url = f"http://127.0.0.1:{self.port}"
        self._folder = tempfile.TemporaryDirectory()
        self._out, self._err = (Path(self._folder.name, name) for name in ("out", "err"))
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.process = subprocess.Popen(
                [*command, *map(str, arguments)],
                env=environment({"BRIDGE_HTTP_PORT": self.port} | env),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def stderr(self):
        return self._err.read_text()

    def logged(self, words):
        lines = [json.loads(line) for line in self.stderr.split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if words in line["message"]]

    def get(self, path, **options):
        return _http.get(self.url + path, **options)

    def post(self, path, **options):
        return _http.post(self.url + path, **options)

    def ready(self):
        assert self.process.poll() is None, self.stderr
        try:
            return self.get("/readyz").status_code == 200
        except httpx.TransportError:
            return False

    def wait_ready(self):
        until(self.ready)
        return self

    def metric(self, name, headers=None, **labels):
        families = text_string_to_metric_families(self.get("/metrics", headers=headers).text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def send(self, number):
        self.process.send_signal(number)

    def stop(self, number=signal.SIGTERM):
        self.send(number)
        return self.process.wait(timeout=5)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        """End it for good, letting it stop what it has started."""
        try:
            self.send(signal.SIGCONT)
            self.stop()
        except subprocess.TimeoutExpired:
            self.kill()
        sys.stderr.write(self.stderr[-5000:])  # Shown if the test has failed.
        self._folder.cleanup()
