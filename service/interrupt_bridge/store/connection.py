"""One way to reach a single Redis, a Sentinel set-up or a Cluster."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.retry import Retry
from redis.backoff import ExponentialBackoff
from redis.exceptions import (
    NoPermissionError,
    NoScriptError,
    OutOfMemoryError,
    ReadOnlyError,
    RedisClusterException,
    RedisError,
    ResponseError,
)

from interrupt_bridge.errors import RedisUnavailable, SettingError
from interrupt_bridge.local import up_address
from interrupt_bridge.store import pipelining, slow_links, up_connection
from interrupt_bridge.store.redis_url import BAD_URL, RedisUrl, Sentinels

BLOCK_MS = 3000
"""How long a read may block. It must stay under `slow_links.SILENCE_SECONDS`."""
MAX_CALLS = 32
FAILURES = (RedisError, RedisClusterException, OSError)
ADVICE: dict[type, str] = {
    OutOfMemoryError: " Redis is full: raise maxmemory, or shorten the retentions.",
    ReadOnlyError: " Point --redis-url at the primary, or at its Sentinels.",
}


class RedisRefused(RedisUnavailable):
    """Redis answered with an error, so it is known that the command was not carried out."""


class RedisFull(RedisRefused):
    """It has reached `maxmemory`."""


class NotPermitted(RedisRefused):
    """The user's ACL forbids the command, or one of its keys."""


KINDS: dict[type, type[RedisRefused]] = {
    OutOfMemoryError: RedisFull,
    NoPermissionError: NotPermitted,
}


class Connection:
    """A Redis client whose failures are `RedisUnavailable`, with no password in them."""

    def __init__(self, url: str) -> None:
        self.may_script = True
        """False once Redis has refused a script that has a stand-in, as a subscriber's ACL does."""
        self._sentinel: Sentinel | None = None
        # Bounds the connections that a burst of calls can open.
        self._calls = asyncio.Semaphore(MAX_CALLS)
        self._pipeliner = pipelining.Pipeliner(self._calls)
        self.redis: Any
        self._secrets: list[str] = []
        if url.startswith(up_address.SCHEME):
            self.address = str(up_address.directory_of(url))
            self.redis = slow_links.tolerate(up_connection.client(Path(self.address), **_options()))
            return
        self._url = RedisUrl(url)
        self.address, self._secrets = self._url.address, self._url.secrets
        try:
            sentinels = self._url.sentinels
            self.redis = self._via(sentinels) if sentinels else self._direct(Redis)
        except ValueError:
            raise SettingError(BAD_URL) from None

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def open(self) -> None:
        try:
            with self.failures():
                version, mode = await self._version_and_mode()
                if version and int(version.split(".")[0]) < 7:
                    raise RedisError(f"version {version} is older than 7.0")
                if mode == "cluster":
                    await self.redis.aclose()
                    self.redis = self._direct(RedisCluster)
                    await self.redis.initialize()
        except TypeError:
            raise SettingError("--redis-url (BRIDGE_REDIS_URL): unknown option after ?") from None
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        await self.redis.aclose()
        for sentinel in self._sentinel.sentinels if self._sentinel else ():
            await sentinel.aclose()

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except FAILURES as error:
            # Sentinel's errors go on to list its connection settings.
            cause = str(error).partition(" : <")[0] or type(error).__name__
            for secret in self._secrets:
                cause = cause.replace(secret, "***")
            kind = RedisRefused if isinstance(error, ResponseError) else RedisUnavailable
            text = f"Redis at {self.address}: {cause}{ADVICE.get(type(error), '')}"
            raise KINDS.get(type(error), kind)(text) from None

    async def call(self, *command: Any, **options: Any) -> Any:
        with self.failures():
            return await self._execute(*command, **options)

    async def run(self, sha: str, source: str, keys: Sequence[str], *arguments: Any) -> Any:
        with self.failures():
            try:
                return await self._execute("EVALSHA", sha, len(keys), *keys, *arguments)
            except NoScriptError:
                return await self._execute("EVAL", source, len(keys), *keys, *arguments)

    async def read(
        self, key: str, after: str, count: int
    ) -> list[tuple[bytes, dict[bytes, bytes]]]:
        """Entries of a stream after an id, waiting up to `BLOCK_MS` for the first."""
        with self.failures():
            reply = await self.redis.xread({key: after}, count=count, block=BLOCK_MS)
        return list(reply[0][1]) if reply else []

    async def info(self, key: str) -> dict[str, Any]:
        """INFO of the server that holds this key."""
        if isinstance(self.redis, RedisCluster):
            return dict(await self.call("INFO", target_nodes=self.redis.get_node_from_key(key)))
        return dict(await self.call("INFO"))

    async def risks(self, key: str) -> list[tuple[str, str]]:
        """How the server that holds this key could lose data, each with its remedy."""
        info, risks = await self.info(key), []
        if info.get("maxmemory_policy", "noeviction") != "noeviction":
            risks.append(("Redis may evict the bridge's keys", "set maxmemory-policy noeviction"))
        if not info.get("aof_enabled", 1):
            risks.append(("a restart of Redis loses prompts", "set appendonly yes"))
        return risks

    async def _execute(self, *command: Any, **options: Any) -> Any:
        try:
            return await self._send(*command, **options)
        except ReadOnlyError:
            if isinstance(self.redis, RedisCluster):
                raise
        # A failover has demoted this server, and its address may lead to the new primary by now.
        await self.redis.connection_pool.update_active_connections_for_reconnect()
        await self.redis.connection_pool.disconnect(inuse_connections=False)
        return await self._send(*command, **options)

    async def _send(self, *command: Any, **options: Any) -> Any:
        # In a Cluster's pipeline, one master that is down would fail the others' streams too.
        if pipelining.is_on.get() and not isinstance(self.redis, RedisCluster):
            return await self._pipeliner.call(self.redis, *command, **options)
        async with self._calls:
            return await self.redis.execute_command(*command, **options)

    async def _version_and_mode(self) -> tuple[str, str]:
        """HELLO comes first, as every ACL allows it. Proxies may lack it, and INFO too."""
        with suppress(ResponseError):
            hello = await self.redis.execute_command("HELLO")
            server = dict(zip(hello[::2], hello[1::2], strict=True))
            return server[b"version"].decode(), server[b"mode"].decode()
        with suppress(ResponseError):
            info = await self.redis.info("server")
            return str(info.get("redis_version", "")), info.get("redis_mode", "")
        return "", ""

    def _direct(self, kind: Any) -> Any:
        return slow_links.tolerate(kind.from_url(self._url.text, **_options()))

    def _via(self, sentinels: Sentinels) -> Any:
        self._sentinel = Sentinel(
            sentinels.addresses, sentinel_kwargs=_options() | sentinels.own_options
        )
        client = self._sentinel.master_for(
            sentinels.master, **_options(), **sentinels.master_options
        )
        return slow_links.tolerate(client)


def _options() -> dict[str, Any]:
    return {
        "protocol": 2,
        "socket_timeout": slow_links.SILENCE_SECONDS,
        "socket_connect_timeout": slow_links.SILENCE_SECONDS,
        # One retry replaces a connection that died while idle. Longer waits are the caller's.
        "retry": Retry(ExponentialBackoff(cap=0.1, base=0.02), 1),
        "max_connections": 10_000,
    }
