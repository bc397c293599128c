"""Reads an agent's JSON so that no shape of it can raise an error."""

import json
from typing import Any

Json = dict[str, Any]


def member(holder: Json, *path: str) -> Json:
    for name in path:
        value = holder.get(name)
        holder = value if isinstance(value, dict) else {}
    return holder


def text(holder: Json, name: str) -> str:
    return value if isinstance(value := holder.get(name), str) else ""


def objects(holder: Json, name: str) -> list[Json]:
    value = holder.get(name)
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def parse_object(data: bytes) -> Json:
    """Empty unless the data is a JSON object."""
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
