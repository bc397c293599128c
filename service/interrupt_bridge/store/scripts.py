"""The Lua scripts of store/lua, called with their parameters by name.

A script names its parameters once, in two lines of its header:

    -- KEYS: input, connectors
    -- ARGV: runtime, owner, ...

Each name becomes a local variable. After `...` any number of values follow, from `ARGV[REST]` on.
"""

import re
from hashlib import sha1
from importlib.resources import files
from typing import Any

from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.keys import Keys


def lua(name: str) -> str:
    return (files(__package__) / "lua" / f"{name}.lua").read_text("utf-8")


class Script:
    def __init__(self, name: str, *, helpers: str = "", allow_oom: bool = False) -> None:
        """The script begins with common.lua, and then with the Lua in `helpers`."""
        flags, _, body = lua(name).partition("\n")
        self.keys, self.arguments = _declared("KEYS", body), _declared("ARGV", body)
        parts = (
            flags + " flags=allow-oom" * allow_oom,
            lua("common"),
            helpers,
            _bound("KEYS", self.keys),
            _bound("ARGV", self.arguments),
            f"local REST = {len(self.arguments) + 1}",
            body,
        )
        self.source = "\n".join(parts)
        self.sha = sha1(self.source.encode(), usedforsecurity=False).hexdigest()


class StreamKeys:
    """One stream's keys on one Redis."""

    def __init__(self, connection: Connection, stream: str) -> None:
        self.connection = connection
        self.stream = stream
        self.keys = Keys(stream)

    async def run(self, script: Script, /, *rest: Any, **named: Any) -> Any:
        """A key that is not among `named` is the attribute of `keys` with the same name."""
        keys = [named.pop(name, None) or getattr(self.keys, name) for name in script.keys]
        if named.keys() != set(script.arguments):
            raise TypeError(f"the script takes {script.arguments}, and not {list(named)}")
        arguments = (named[name] for name in script.arguments)
        return await self.connection.run(script.sha, script.source, keys, *arguments, *rest)


def _declared(table: str, body: str) -> list[str]:
    """The list goes on in the next line after a comma."""
    match = re.search(rf"^-- {table}: ((?:.*,\n--)*.*)", body, re.MULTILINE)
    return re.findall(r"\w+", match[1]) if match else []


def _bound(table: str, names: list[str]) -> str:
    return f"local {', '.join(names)} = unpack({table}, 1, {len(names)})" if names else ""
