"""Real Redis servers on loopback. TEST_REDIS_SERVER picks the binary."""

import os
import re
import shutil
import subprocess

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.paths import ROOT
from tests.support.ports import free_port
from tests.support.waiting import until


def client_for(url):
    return redis.Redis.from_url(url, protocol=2, socket_timeout=60, retry=Retry(NoBackoff(), 0))


def documented_users():
    """Lines for Redis's configuration."""
    return re.findall(r"^user .*", (ROOT / "docs/how-to/redis-users.md").read_text(), re.MULTILINE)


class RedisServer:
    def __init__(self, directory, *config, sentinel=False, env=None):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = client_for(self.url)
        self._env = os.environ | (env or {})
        self._mode = ["--sentinel"] if sentinel else []
        lines = ["bind 127.0.0.1", f"port {self.port}", *([] if sentinel else ['save ""']), *config]
        (directory / "redis.conf").write_text("\n".join(lines) + "\n")
        self.start()

    def start(self, timeout=30):
        binary = shutil.which(os.environ.get("TEST_REDIS_SERVER", "redis-server"))
        assert binary, "redis-server is not on PATH: `make setup` installs it"
        with (self.directory / "redis.log").open("a") as log:
            command = [binary, "./redis.conf", *self._mode]
            self.process = subprocess.Popen(
                command, cwd=self.directory, env=self._env, stdout=log, stderr=log
            )
        until(self._answers, timeout)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        assert self.process.poll() is None, (self.directory / "redis.log").read_text()
        try:
            return self.client.ping()
        except redis.RedisError:
            return False
