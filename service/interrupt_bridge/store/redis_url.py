"""From `--redis-url` to redis-py's options. Each part of a URL is honoured, or refused by name."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, unquote, urlencode, urlsplit

from redis.asyncio.connection import parse_url

from interrupt_bridge.errors import SettingError

OPTIONS = (
    r"db|client_name|(sentinel_)?(username|password)"
    r"|ssl_(keyfile|certfile|password|cert_reqs|ca_certs|ca_data|ca_path|check_hostname|ciphers"
    r"|min_version|include_verify_flags|exclude_verify_flags)"
)
BAD_URL = (
    "--redis-url (BRIDGE_REDIS_URL): expected redis://[user:password@]host:port[/db], rediss://…"
    " or redis+sentinel://host:port,host:port/master, with special characters percent-encoded"
)


@dataclass(frozen=True)
class Sentinels:
    addresses: list[tuple[str, int]]
    master: str
    own_options: dict[str, Any]
    master_options: dict[str, Any]


class RedisUrl:
    """Raises `SettingError`, and never quotes a value: any could be part of a password."""

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            self._parts = parts = urlsplit(text)
            if "@" in parts.path + parts.query + parts.fragment:
                raise ValueError  # Part of the password would pass for the host.
            self.address = parts.netloc.rpartition("@")[2] or parts.path
            self._query = {name: values[0] for name, values in parse_qs(parts.query).items()}
            self._check_options()
            self.sentinels = self._sentinels() if "+" in parts.scheme else None
            if parts.scheme in ("redis", "rediss"):
                self._database(parts.path)
        except ValueError:
            raise SettingError(BAD_URL) from None
        passwords = (value for name, value in self._query.items() if name.endswith("password"))
        self.secrets = list(filter(None, (unquote(parts.password or ""), *passwords)))

    def _check_options(self) -> None:
        scheme = self._parts.scheme
        for name in self._query:
            if not re.fullmatch(OPTIONS, name):
                raise SettingError(f"--redis-url: the option {name!r} is not supported")
            if name.startswith("ssl_") and not scheme.startswith("rediss"):
                raise SettingError(f"--redis-url: the option {name!r} needs rediss://")
            if name.startswith("sentinel_") and "+" not in scheme:
                raise SettingError(f"--redis-url: the option {name!r} needs redis+sentinel://")

    def _database(self, path: str) -> int:
        named = list(filter(None, (path.strip("/"), self._query.get("db"))))
        if not all(number.isascii() and number.isdigit() for number in named):
            raise SettingError("--redis-url: the database, after / or db=, must be a number")
        if len(numbers := set(map(int, named))) > 1:
            raise SettingError("--redis-url: the path and db= name different databases")
        return max(numbers, default=0)

    def _sentinels(self) -> Sentinels:
        parts = self._parts
        master, _, database = parts.path.strip("/").partition("/")
        if parts.scheme not in ("redis+sentinel", "rediss+sentinel") or not master:
            raise ValueError
        # redis-py knows each option's type, such as that `false` is no string.
        options: dict[str, Any] = dict(parse_url(f"redis://?{urlencode(self._query)}"))
        options["ssl"] = parts.scheme.startswith("rediss")
        own = {name: value for name, value in options.items() if name.startswith("ssl")}
        for name, value in (("username", parts.username), ("password", parts.password)):
            own[name] = options.pop(f"sentinel_{name}", None)
            options[name] = unquote(value or "") or options.get(name)
        addresses = [urlsplit(f"//{address}") for address in self.address.split(",")]
        return Sentinels(
            [(address.hostname or "", address.port or 26379) for address in addresses],
            unquote(master),
            own,
            options | {"db": self._database(database)},
        )
