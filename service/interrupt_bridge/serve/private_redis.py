"""The private Redis of `interrupt-bridge up`. `up_address.py` says how the other commands find it.

The server holds a lock on its log, so that two servers never share their data.
"""

import asyncio
import logging
import re
import secrets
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

from interrupt_bridge.errors import BridgeError, RedisUnavailable, SettingError
from interrupt_bridge.jobs import at_most, until
from interrupt_bridge.local import agent_shells, state_files
from interrupt_bridge.local.state_files import StateFile
from interrupt_bridge.local.up_address import READY_FILE, URL_FILE, Address
from interrupt_bridge.serve import redis_program

log = logging.getLogger(__name__)

LOG_FILE = "redis.log"
DATA = "appendonlydir"
CONFIG = """\
bind 127.0.0.1
port {port}
requirepass {password}
appendonly yes
appendfsync always
save ""
maxmemory-policy noeviction
"""
CHECK_SECONDS = 0.5
EXIT_SECONDS = 3.0
GLANCE_SECONDS = 0.5
"""Longer than another command holds a lock, to see whether it is free."""

_LOG_PREFIX = re.compile(r"^\d+:\w .*? [#*-] ")


class PrivateRedis:
    """A persistent redis-server on loopback."""

    def __init__(self, binary: Path, url_file: StateFile, log_file: StateFile) -> None:
        self._binary = binary
        self._directory = url_file.path.parent
        self._url_file = url_file
        self._log_file = log_file
        self._address = Address.parse(url_file.read())
        self._server: subprocess.Popen[bytes] | None = None

    @classmethod
    @asynccontextmanager
    async def running(
        cls, directory: Path, *, new_password: bool = False
    ) -> AsyncIterator["PrivateRedis"]:
        binary = redis_program.find()
        with state_files.opened(directory, URL_FILE) as url_file:
            if not await at_most(GLANCE_SECONDS, until(url_file.lock)):
                place = url_file.path.parent
                raise SettingError(f"`up` already runs in {place}: stop it, or give --state-dir")
            with state_files.opened(directory, LOG_FILE) as log_file:
                redis = cls(binary, url_file, log_file)
                try:
                    await redis._take_over()
                    _check_data(url_file.path.parent)
                    if new_password:
                        redis._address = None
                    await redis._start()
                    yield redis
                finally:
                    redis._stop()

    async def keep_running(self) -> None:
        while self._server and self._address:
            await asyncio.sleep(CHECK_SECONDS)
            if not self._url_file.is_in_place():
                # Redis would go on writing to files that are gone, and nobody could find it.
                raise BridgeError(f"{self._url_file.path} was removed: start `up` again")
            if self._url_file.read() != self._address.url:
                self._url_file.write(self._address.url)
            if (code := self._server.poll()) is not None:
                log.error("the private Redis has stopped: restarting it", extra={"code": code})
                await self._start()

    async def _take_over(self) -> None:
        """A killed `up` leaves its Redis running."""
        # Only this lock shows that the port is that server's. The directory may be a copy, whose
        # URL names the original's Redis.
        if self._address and state_files.read_if_locked(self._directory / READY_FILE) is not None:
            await _shut_down(self._address)
        if not await at_most(EXIT_SECONDS, until(self._log_file.lock)):
            pid = "".join(re.findall(r"^(\d+):M ", self._log_file.read(), re.M)[-1:])
            raise SettingError(
                f"the redis-server of an earlier `up` still runs in {self._directory}: stop it"
                + (f" (process {pid})" if pid else "")
            )
        self._log_file.write("")

    async def _start(self) -> None:
        # A child of the last server may still hold the lock on the file that was there.
        with suppress(OSError):
            (self._directory / READY_FILE).unlink()
        self._address = address = _next_address(self._address)
        self._url_file.write(address.url)
        earlier = self._log_file.size()  # It says why the last server stopped.
        with state_files.opened(self._directory, READY_FILE) as ready:
            self._server = server = self._spawn(address, ready)
            # Asking the port would give the password to any program that took it first.
            while "Ready to accept connections" not in self._log_file.read(earlier):
                if server.poll() is not None:
                    raise RedisUnavailable(self._why_not_started())
                await asyncio.sleep(0.02)
            ready.lock(wait=True)  # Once our descriptor is closed, the server alone holds it.
        if "short read" in self._log_file.read(earlier):
            log.warning("the end of Redis's data was cut off, by a crash or in a copy")

    def _spawn(self, address: Address, ready: StateFile) -> subprocess.Popen[bytes]:
        # The configuration goes through a pipe, to keep the password out of `ps`. A session of its
        # own keeps Ctrl-C from stopping Redis before the worker.
        try:
            server = subprocess.Popen(
                [self._binary, "-"],
                cwd=self._directory,
                # From 7.2 on, Redis does not start under a locale that is not installed.
                env=agent_shells.child_environment() | {"LC_ALL": "C"},
                stdin=subprocess.PIPE,
                stdout=self._log_file.descriptor,
                stderr=self._log_file.descriptor,
                pass_fds=[ready.descriptor],
                start_new_session=True,
                umask=0o077,
            )
        except OSError as error:
            raise RedisUnavailable(f"redis-server did not start: {error}") from None
        assert server.stdin
        with suppress(BrokenPipeError), server.stdin:
            server.stdin.write(CONFIG.format(port=address.port, password=address.password).encode())
        return server

    def _why_not_started(self) -> str:
        lines = self._log_file.read().splitlines()
        words = _LOG_PREFIX.sub("", lines[-1])[:400] if lines else "it gave no reason"
        advice = f"see {self._log_file.path}"
        if re.search(r"AOF|RDB|append.only", words, re.I):
            advice += f"; to start empty, remove {self._directory / DATA}"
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


def _check_data(directory: Path) -> None:
    """Refuse a restored backup that Redis would pass over without a word."""
    data, single = directory / DATA, directory / "appendonly.aof"
    snapshot = next(directory.glob("*.rdb"), None)
    if (data / "appendonly.aof.manifest").exists():
        if single.exists():
            raise SettingError(f"Redis would ignore {single}: to restore it, move {data} away")
    elif any(data.glob("appendonly.aof*")):
        raise SettingError(f"{data} has lost its manifest: restore all of it, or move it away")
    elif snapshot and not single.exists():
        raise SettingError(f"Redis would ignore {snapshot}: to restore it, name it {single.name}")
    for restored in (data, single):
        with suppress(OSError):
            restored.chmod(restored.stat().st_mode & 0o700)


async def _shut_down(address: Address) -> None:
    once = Retry(NoBackoff(), 0)
    with suppress(RedisError):
        async with Redis.from_url(address.url, protocol=2, socket_timeout=2, retry=once) as client:
            await client.shutdown()


def _next_address(last: Address | None) -> Address:
    """The last one again, so that producers keep working, unless its port has been taken.

    Whatever took the port may have been sent the password by such a producer.
    """
    if last:
        with suppress(OSError), socket.create_server(("127.0.0.1", last.port)):
            return last
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return Address(port=probe.getsockname()[1], password=secrets.token_hex(16))
