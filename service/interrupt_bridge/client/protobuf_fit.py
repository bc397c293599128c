"""Puts an agent's free-form JSON into a form that A2A's protobuf messages can carry.

A value that does not fit is given as JSON text, so nothing of it is lost.
"""

import json
from typing import Any

Json = dict[str, Any]

MAX_DEPTH = 20
MAX_VALUES = 5000
"""Protobuf converts each value in Python, and every other caller waits meanwhile."""


def interrupt(original: Json) -> Json:
    details = original.get("details", {})
    if "input" not in details:
        return original
    return original | {"details": details | {"input": _carried(details["input"])}}


def artifact(original: Json) -> Json:
    parts = [
        part | {"data": {name: _carried(value) for name, value in part["data"].items()}}
        if "data" in part
        else part
        for part in original["parts"]
    ]
    return original | {"parts": parts}


def message(original: Json) -> Json:
    """A caller's own message. It may be nested more deeply than a reply can repeat."""

    def fitted(holder: Json) -> Json:
        metadata = {name: _carried(value) for name, value in holder.get("metadata", {}).items()}
        data = {"data": _carried(holder["data"])} if "data" in holder else {}
        return holder | data | ({"metadata": metadata} if metadata else {})

    return fitted(original) | {"parts": list(map(fitted, original["parts"]))}


def update(original: Json) -> Json:
    """A status update or an artifact update, as it was logged."""
    if "artifact" in original:
        return original | {"artifact": artifact(original["artifact"])}
    metadata = original["metadata"]
    shared = metadata["shared"]
    if "interrupt" not in shared:
        return original
    shared = shared | {"interrupt": interrupt(shared["interrupt"])}
    return original | {"metadata": metadata | {"shared": shared}}


def _carried(value: object) -> object:
    return value if _fits(value) else json.dumps(value, ensure_ascii=False)


def _fits(value: object) -> bool:
    """A Struct refuses deep nesting, and would round a large integer."""
    level, count = [value], 0
    for _ in range(MAX_DEPTH + 1):
        count += len(level)
        if count > MAX_VALUES or any(isinstance(v, int) and abs(v) > 2**53 for v in level):
            return False
        nested = [
            v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)
        ]
        if not nested:
            return True
        level = [inner for values in nested for inner in values]
    return False
