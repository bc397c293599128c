"""The real `interrupt-bridge` command, as a user runs it.

Under pytest it is forked from a process that has done the imports, and sweeps more often. Give
`command=COMMAND` for a new interpreter. The benchmarks always get that, and the real periods.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support import fork_server
from tests.support.ports import LOCAL, free_port
from tests.support.waiting import until

COMMAND = [sys.executable, "-m", "interrupt_bridge"]
FORK_SERVER = "TEST_FORK_SERVER"
"""The variable by which pytest's workers learn the address."""
# Leases keep their real length, since a busy machine would lose a short one. A test that waits
# for one to run out gives `BRIDGE_TEST_LEASE_SECONDS` to the process that it kills.
PERIODS = {"BRIDGE_TEST_SWEEP_SECONDS": 0.2, "BRIDGE_TEST_REST_SECONDS": 2}
_http = httpx.Client(**LOCAL, timeout=30)


@contextmanager
def sped_up():
    """Within this, commands are forked and get `PERIODS`, in child processes too."""
    with fork_server.serving(environment(PERIODS)) as os.environ[FORK_SERVER]:
        try:
            yield
        finally:
            del os.environ[FORK_SERVER]


def environment(variables):
    outer = {name: value for name, value in os.environ.items() if not name.startswith("BRIDGE_")}
    periods = PERIODS if FORK_SERVER in os.environ else {}
    return outer | {name: str(value) for name, value in (periods | variables).items()}


def _start(command, arguments, variables, **streams):
    """`command` is None for the bridge, a `Path` for a Python script, or a program's words."""
    arguments, env = list(map(str, arguments)), environment(variables)
    script = str(command) if isinstance(command, Path) else None
    if FORK_SERVER in os.environ and (script or not command):
        return fork_server.Fork(os.environ[FORK_SERVER], script, arguments, env, **streams)
    program = [sys.executable, script] if script else command or COMMAND
    return subprocess.Popen([*program, *arguments], env=env, **streams)


def run(*arguments, env, stdin=b"", command=None):
    """Run a command to its end. `stdin` reaches it through a pipe."""
    reading, writing = os.pipe()
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        with os.fdopen(reading, "rb") as pipe:
            process = _start(command, arguments, env, stdin=pipe, stdout=out, stderr=err)
        threading.Thread(target=_write, args=(writing, stdin), daemon=True).start()
        try:
            code = process.wait(timeout=60)
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, code, _text(out), _text(err))


def piped(*arguments, env, directory):
    """Start a command in that directory. Its `stdin` and `stdout` are pipes, as with `Popen`."""
    (reads, to_it), (from_it, writes) = os.pipe(), os.pipe()
    with os.fdopen(reads, "rb") as stdin, os.fdopen(writes, "wb") as stdout, chdir(directory):
        process = _start(None, arguments, env, stdin=stdin, stdout=stdout, stderr=sys.__stderr__)
    process.stdin, process.stdout = os.fdopen(to_it, "wb"), os.fdopen(from_it, "rb")
    return process


def _write(descriptor, data):
    with suppress(BrokenPipeError), os.fdopen(descriptor, "wb") as pipe:
        pipe.write(data)


def _text(file):
    file.seek(0)
    return file.read().decode()


class Process:
    """A long-running command, with its output in files."""

    def __init__(self, *arguments, env, command=None):
        self.port = int(env.get("BRIDGE_HTTP_PORT") or free_port())
        self.url = f"http://127.0.0.1:{self.port}"
        self._folder = tempfile.TemporaryDirectory()
        self._out, self._err = (Path(self._folder.name, name) for name in ("out", "err"))
        env = {"BRIDGE_HTTP_PORT": self.port} | env
        with (
            Path(os.devnull).open("rb") as nothing,
            self._out.open("wb") as out,
            self._err.open("wb") as err,
        ):
            self.process = _start(command, arguments, env, stdin=nothing, stdout=out, stderr=err)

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

    def request(self, verb, path, **options):
        return _http.request(verb, self.url + path, **options)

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

    def pause(self):
        self.send(signal.SIGSTOP)

    def resume(self):
        self.send(signal.SIGCONT)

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
