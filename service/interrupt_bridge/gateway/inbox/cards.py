"""Prompts in the form that the page shows."""

from typing import Any

import msgspec

Json = dict[str, Any]


def of_update(update: Json) -> Json:
    """Of an asked or a resolved update."""
    shared, route = update["metadata"]["shared"], update["metadata"]["bridge"]
    card: Json = shared["interrupt"] | {
        "stream": route["stream"],
        "runtime": route["runtime"],
        "task_id": update["taskId"],
        "at": update["status"]["timestamp"],
    }
    if "details" in card:
        card["details"] = for_page(card["details"])
    return card


def for_page(details: Json) -> Json:
    """The arguments go as text, since a browser would round a large number."""
    shown = {k: v for k, v in details.items() if k not in ("input", "display_message")}
    given = details.get("input")
    arguments = given if isinstance(given, dict) else {} if given is None else {"": given}
    return shown | {
        "arguments": [
            {
                "name": name,
                "text": value if isinstance(value, str) else _json(value),
                "json": not isinstance(value, str),
            }
            for name, value in arguments.items()
            if name != "command" or value != details.get("command")
        ]
    }


def _json(value: object) -> str:
    text = msgspec.json.encode(value)
    return (msgspec.json.format(text, indent=2) if len(text) > 60 else text).decode()
