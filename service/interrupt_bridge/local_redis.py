"""The private Redis of `interrupt-bridge up`, and how the other commands find it.

`up` holds a lock on a file with the URL. The lock dies with the process, so a stale file is
never believed.
"""

import asyncio
import fcntl
import os
import secrets
import shutil
import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from interrupt_bridge.errors import RedisUnavailable, SettingError

URL_FILE = "redis.url"
CONFIG = """\
bind 127.0.0.1
port {port}
requirepass {password}
appendonly yes
save ""
maxmemory-policy noeviction
"""


def running_url(directory: Path) -> str | None:
    try:
        with (directory.expanduser() / URL_FILE).open() as file:
            return None if _lock(file, fcntl.LOCK_SH) else file.read().strip()
    except (OSError, RuntimeError):
        return None


def private_file(path: Path) -> IO[str]:
    """Open or create a file that only its owner can read."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+")
    except OSError as error:
        raise SettingError(f"--state-dir: cannot write {path}: {error.strerror}") from None


@asynccontextmanager
async def private_redis(directory: Path) -> AsyncIterator[str]:
    """Run a persistent redis-server on loopback, and yield its URL."""
    directory = directory.expanduser().absolute()
    binary = shutil.which("redis-server") or shutil.which("valkey-server")
    if binary is None:
        raise SettingError("redis-server is not on PATH: install Redis 7+, or give --redis-url")
    with private_file(directory / URL_FILE) as file:
        if not _lock(file, fcntl.LOCK_EX):
            raise SettingError(f"`up` already runs in {directory}: stop it, or give --state-dir")
        last_url = file.read().strip()
        if last_url:
            await _stop_orphan(last_url)
        # The same port and password as last time, so that producers keep working.
        last = urlsplit(last_url)
        port, password = _free_port(last.port or 0), last.password or secrets.token_hex(16)
        url = f"redis://:{password}@127.0.0.1:{port}"
        file.seek(0)
        file.write(url)
        file.truncate()
        file.flush()
        server = _start(binary, directory, CONFIG.format(port=port, password=password))
        try:
            while not await _answers(url):
                if server.poll() is not None:
                    raise RedisUnavailable(f"redis-server did not start: see {directory}/redis.log")
                await asyncio.sleep(0.02)
            yield url
        finally:
            server.terminate()
            server.wait()


def _start(binary: str, directory: Path, config: str) -> subprocess.Popen[bytes]:
    # The configuration goes through a pipe, to keep the password out of `ps`. A session of its
    # own keeps Ctrl-C from stopping Redis before the worker.
    with (directory / "redis.log").open("w") as log:
        server = subprocess.Popen(
            [binary, "-"],
            cwd=directory,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
            umask=0o077,
        )
    assert server.stdin
    with server.stdin:
        server.stdin.write(config.encode())
    return server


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


def _lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
