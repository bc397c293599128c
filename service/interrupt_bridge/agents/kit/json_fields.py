"""Reads an agent's JSON so that no shape of it can raise an error."""

from typing import Any

Json = dict[str, Any]


def member(holder: Json, *path: str) -> Json:
    for name in path:
        found = holder.get(name)
        holder = found if isinstance(found, dict) else {}
    return holder


def text(holder: Json, name: str) -> str:
    return found if isinstance(found := holder.get(name), str) else ""


def objects(holder: Json, name: str) -> list[Json]:
    found = holder.get(name)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []
