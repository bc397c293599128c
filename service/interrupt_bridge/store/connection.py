"""One way to reach a single Redis, a Sentinel set-up or a Cluster."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha1
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.retry import Retry
from redis.backoff import ExponentialBackoff
from redis.exceptions import NoScriptError, RedisClusterException, RedisError, ResponseError

from interrupt_bridge.errors import RedisUnavailable, SettingError

SOCKET_TIMEOUT = 5
BLOCK_MS = 2000
"""How long a read may block. It must stay under the socket timeout."""
MAX_CALLS = 32
FAILURES = (RedisError, RedisClusterException, OSError)
OPTIONS = r"db|client_name|(sentinel_)?(username|password)|ssl_\w+"
BAD_URL = (
    "--redis-url (BRIDGE_REDIS_URL): expected redis://[user:password@]host:port[/db], rediss://…"
    " or redis+sentinel://host:port,host:port/master, with special characters percent-encoded"
)


class RedisRefused(RedisUnavailable):
    """Redis answered with an error, so it is known that the command was not carried out."""


class Script:
    """A file of store/lua, with the helpers of common.lua after its first line."""

    def __init__(self, name: str) -> None:
        folder = files(__package__) / "lua"
        flags, _, body = (folder / f"{name}.lua").read_text("utf-8").partition("\n")
        self.source = "\n".join((flags, (folder / "common.lua").read_text("utf-8"), body))
        self.sha = sha1(self.source.encode(), usedforsecurity=False).hexdigest()


class Connection:
    """A Redis client whose failures are `RedisUnavailable`, with no password in them."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._sentinel: Sentinel | None = None
        # Bounds the connections that a burst of calls can open.
        self._calls = asyncio.Semaphore(MAX_CALLS)
        try:
            parts = urlsplit(url)
            if "@" in parts.path + parts.query + parts.fragment:
                raise ValueError  # Part of the password would pass for the host.
            self.address = parts.netloc.rpartition("@")[2] or parts.path
            query = parse_qs(parts.query)
            if unknown := [name for name in query if not re.fullmatch(OPTIONS, name)]:
                raise SettingError(f"--redis-url: the option {unknown[0]!r} is not supported")
            self._secrets = [unquote(parts.password or ""), *query.get("password", ())]
            self._secrets += query.get("sentinel_password", ())
            self.redis: Any = self._via_sentinel() if "+" in parts.scheme else self._direct(Redis)
        except ValueError:
            raise SettingError(BAD_URL) from None

    async def open(self) -> None:
        try:
            with self.failures():
                hello = await self.redis.execute_command("HELLO")
                server = dict(zip(hello[::2], hello[1::2], strict=True))
                if int(server[b"version"].split(b".")[0]) < 7:
                    raise RedisError(f"version {server[b'version'].decode()} is older than 7.0")
                if server[b"mode"] == b"cluster":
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
            for secret in filter(None, self._secrets):
                cause = cause.replace(secret, "***")
            kind = RedisRefused if isinstance(error, ResponseError) else RedisUnavailable
            raise kind(f"Redis at {self.address}: {cause}") from None

    async def call(self, *command: Any, **options: Any) -> Any:
        async with self._calls:
            with self.failures():
                return await self.redis.execute_command(*command, **options)

    async def run(self, script: Script, keys: Sequence[str], *arguments: Any) -> Any:
        async with self._calls:
            with self.failures():
                try:
                    return await self.redis.evalsha(script.sha, len(keys), *keys, *arguments)
                except NoScriptError:
                    return await self.redis.eval(script.source, len(keys), *keys, *arguments)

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

    def _direct(self, kind: Any) -> Any:
        return kind.from_url(self._url, **_options())

    def _via_sentinel(self) -> Any:
        parts = urlsplit(self._url)
        master, _, database = parts.path.strip("/").partition("/")
        if parts.scheme not in ("redis+sentinel", "rediss+sentinel") or not master:
            raise ValueError
        addresses = [urlsplit(f"//{address}") for address in self.address.split(",")]
        query = {name: values[0] for name, values in parse_qs(parts.query).items()}
        shared: dict[str, Any] = _options() | {"ssl": parts.scheme.startswith("rediss")}
        shared |= {name: value for name, value in query.items() if name.startswith("ssl_")}
        self._sentinel = Sentinel(
            [(address.hostname or "", address.port or 26379) for address in addresses],
            sentinel_kwargs=shared
            | {name: query.get(f"sentinel_{name}") for name in ("username", "password")},
        )
        return self._sentinel.master_for(
            unquote(master),
            username=unquote(parts.username or "") or None,
            password=unquote(parts.password or "") or None,
            db=int(database or 0),
            **shared,
        )


def _options() -> dict[str, Any]:
    return {
        "protocol": 2,
        "socket_timeout": SOCKET_TIMEOUT,
        "socket_connect_timeout": SOCKET_TIMEOUT,
        # One retry replaces a connection that died while idle. Longer waits are the caller's.
        "retry": Retry(ExponentialBackoff(cap=0.1, base=0.02), 1),
        "max_connections": 10_000,
    }
