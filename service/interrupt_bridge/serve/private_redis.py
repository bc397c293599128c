"""The private Redis of `interrupt-bridge up`, and how the other commands find it.

`up` holds a lock on a file with the URL. The lock dies with the process, so a stale file is
never believed. The server holds one on its log, so that two servers never share their data.
"""

import asyncio
import fcntl
import logging
import re
import secrets
import shutil
import signal
import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from interrupt_bridge import state_files
from interrupt_bridge.errors import BridgeError, RedisUnavailable, SettingError
from interrupt_bridge.jobs import polls
from interrupt_bridge.state_files import StateFile

log = logging.getLogger(__name__)

URL_FILE = "redis.url"
LOG_FILE = "redis.log"
CONFIG = """\
bind 127.0.0.1
port {port}
requirepass {password}
appendonly yes
save ""
maxmemory-policy noeviction
"""
CHECK_SECONDS = 0.5
EXIT_SECONDS = 3.0

# Nothing else is believed: the password goes into a configuration, and the server is shut down.
_OUR_URL = re.compile(r"redis://:([\w.~-]+)@127\.0\.0\.1:(\d{1,5})", re.ASCII)
_LOG_PREFIX = re.compile(r"^\d+:\w .*? [#*-] ")


def running_url(directory: Path) -> str | None:
    try:
        with (directory.expanduser() / URL_FILE).open(errors="replace") as file:
            return None if _lock(file.fileno(), fcntl.LOCK_SH) else file.read().strip()
    except (OSError, RuntimeError):
        return None


class PrivateRedis:
    """A persistent redis-server on loopback."""

    def __init__(self, binary: Path, url_file: StateFile, log_file: StateFile) -> None:
        self.url = ""
        self._binary = binary
        self._directory = url_file.path.parent
        self._url_file = url_file
        self._log_file = log_file
        self._config = ""
        self._server: subprocess.Popen[bytes] | None = None

    @classmethod
    @asynccontextmanager
    async def running(cls, directory: Path) -> AsyncIterator["PrivateRedis"]:
        binary = shutil.which("redis-server") or shutil.which("valkey-server")
        if binary is None:
            raise SettingError("redis-server is not on PATH: install Redis 7+, or give --redis-url")
        with state_files.opened(directory, URL_FILE) as url_file:
            if not _lock(url_file.descriptor, fcntl.LOCK_EX):
                place = url_file.path.parent
                raise SettingError(f"`up` already runs in {place}: stop it, or give --state-dir")
            with state_files.opened(directory, LOG_FILE) as log_file:
                redis = cls(Path(binary).absolute(), url_file, log_file)
                try:
                    await redis._take_over()
                    await redis._start()
                    yield redis
                finally:
                    redis._stop()

    async def keep_running(self) -> None:
        while self._server:
            await asyncio.sleep(CHECK_SECONDS)
            if not self._url_file.is_in_place():
                # Redis would go on writing to files that are gone, and nobody could find it.
                raise BridgeError(f"{self._url_file.path} was removed: start `up` again")
            if self._url_file.read() != self.url:
                self._url_file.write(self.url)
            if (code := self._server.poll()) is not None:
                log.error("the private Redis has stopped: restarting it", extra={"code": code})
                await self._start()

    async def _take_over(self) -> None:
        last = _OUR_URL.fullmatch(self._url_file.read())
        port, password = 0, secrets.token_hex(16)
        if last and int(last[2]) < 2**16:
            await _stop_orphan(last[0])
            # The same port and password as last time, so that producers keep working.
            port, password = int(last[2]), last[1]
        try:
            async with asyncio.timeout(EXIT_SECONDS):
                async for _ in polls():
                    if _lock(self._log_file.descriptor, fcntl.LOCK_EX):
                        break
        except TimeoutError:
            pid = "".join(re.findall(r"^(\d+):M ", self._log_file.read(), re.M)[-1:])
            raise SettingError(
                f"the redis-server of an earlier `up` still runs in {self._directory}: stop it"
                + (f" (process {pid})" if pid else "")
            ) from None
        port = _free_port(port)
        self.url = f"redis://:{password}@127.0.0.1:{port}"
        self._config = CONFIG.format(port=port, password=password)
        self._url_file.write(self.url)
        self._log_file.write("")

    async def _start(self) -> None:
        # The configuration goes through a pipe, to keep the password out of `ps`. A session of its
        # own keeps Ctrl-C from stopping Redis before the worker.
        try:
            self._server = server = subprocess.Popen(
                [self._binary, "-"],
                cwd=self._directory,
                stdin=subprocess.PIPE,
                stdout=self._log_file.descriptor,
                stderr=self._log_file.descriptor,
                start_new_session=True,
                umask=0o077,
            )
        except OSError as error:
            raise RedisUnavailable(f"redis-server did not start: {error}") from None
        assert server.stdin
        with suppress(BrokenPipeError), server.stdin:
            server.stdin.write(self._config.encode())
        while not await _answers(self.url):
            if server.poll() is not None:
                raise RedisUnavailable(self._why_not_started())
            await asyncio.sleep(0.02)

    def _why_not_started(self) -> str:
        lines = self._log_file.read().splitlines()
        words = _LOG_PREFIX.sub("", lines[-1])[:400] if lines else "it gave no reason"
        advice = f"see {self._log_file.path}"
        if re.search(r"AOF|RDB|append.only", words, re.I):
            advice += f"; to start empty, remove {self._directory / 'appendonlydir'}"
        return f"redis-server did not start: {words} ({advice})"

    def _stop(self) -> None:
        if server := self._server:
            server.terminate()
            server.send_signal(signal.SIGCONT)
            try:
                server.wait(EXIT_SECONDS)
            except subprocess.TimeoutExpired:
                log.warning("the private Redis did not stop, and is killed")
                server.kill()
                with suppress(subprocess.TimeoutExpired):  # A dead disk can hold even that up.
                    server.wait(EXIT_SECONDS)


def _client(url: str) -> Redis:
    client: Redis = Redis.from_url(url, protocol=2, socket_timeout=2, retry=Retry(NoBackoff(), 0))
    return client


async def _answers(url: str) -> bool:
    with suppress(RedisError):
        async with _client(url) as client:
            return bool(await client.ping())
    return False


async def _stop_orphan(url: str) -> None:
    """A killed `up` leaves its Redis running. Only that server knows this password."""
    if await _answers(url):
        with suppress(RedisError):
            async with _client(url) as client:
                await client.shutdown()


def _free_port(preferred: int) -> int:
    try:
        with socket.create_server(("127.0.0.1", preferred)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        if not preferred:
            raise
        return _free_port(0)


def _lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
