"""The parts of the test rig whose failure could pass for a passing test, or for bad luck."""

import json
import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.paths import ROOT
from tests.support.ports import free_port
from tests.support.processes import COMMAND
from tests.support.redis_server import client_for
from tests.support.shared_redis import shared_redis


class DockerWithoutRegistry(BaseHTTPRequestHandler):
    """Answers like an engine that has no images, and cannot pull one."""

    def do_GET(self):
        if self.path.endswith("/_ping"):
            self.reply(200, "OK")
        elif self.path.endswith("/version"):
            self.reply(200, json.dumps({"ApiVersion": "1.43"}))
        else:
            self.reply(404, json.dumps({"message": "No such image"}))

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "/images/create" in self.path:
            self.reply(500, json.dumps({"message": "the registry is out of reach"}))
        else:
            self.do_GET()

    def reply(self, status, text):
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())


@pytest.fixture
def docker_without_registry(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), DockerWithoutRegistry) as engine:
        threading.Thread(target=engine.serve_forever, daemon=True).start()
        for name in ("TEST_REDIS_SERVER", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{engine.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        # Keeps the developer's own Docker and testcontainers settings out.
        for name in ("HOME", "DOCKER_CONFIG"):
            monkeypatch.setenv(name, str(tmp_path))
        yield
        engine.shutdown()


@pytest.mark.usefixtures("docker_without_registry")
def test_a_docker_that_cannot_pull_gives_way_to_a_local_redis(tmp_path):
    with pytest.warns(UserWarning, match="registry is out of reach"), shared_redis(tmp_path) as url:
        assert client_for(url).config_get("dir") == {"dir": str(tmp_path.resolve())}


@pytest.mark.parametrize("arguments", [["--help"], ["nonsense"], ["feed", "-"]])
def test_a_fork_prints_and_exits_as_a_new_interpreter_does(rig, arguments):
    fork, new = (rig.run(*arguments, stdin=b"{oops\n", command=how) for how in (None, COMMAND))
    assert (fork.returncode, fork.stdout, fork.stderr) == (new.returncode, new.stdout, new.stderr)
    assert fork.stdout or fork.stderr


def test_a_killed_fork_reports_its_signal(rig):
    worker = rig.worker()
    assert worker.process.poll() is None
    assert worker.stop(signal.SIGKILL) == -signal.SIGKILL


def test_two_processes_never_get_the_same_port():
    ours = {free_port() for _ in range(60)}
    code = "from tests.support.ports import free_port; print([free_port() for _ in range(60)])"
    theirs = json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=ROOT))
    assert len(ours | set(theirs)) == 120


@pytest.mark.live
def test_under_ci_a_skip_is_a_failure(tmp_path):
    (tmp_path / "test_one.py").write_text("import pytest\ndef test_it(): pytest.skip('no')")
    (tmp_path / "test_all.py").write_text("import pytest\npytest.importorskip('not_installed')")
    flags = "-p", "tests.conftest", "--continue-on-collection-errors"
    command = [sys.executable, "-m", "pytest", *flags, tmp_path]
    env = os.environ | {"CI": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert "1 failed" in done.stdout
    assert "1 error" in done.stdout
