"""Prompts in the form that the page shows."""

import re
from typing import Any

import msgspec

from interrupt_bridge.client.policies import Notes
from interrupt_bridge.client.requests import is_mcp_form
from interrupt_bridge.gateway.api import markdown
from interrupt_bridge.heavy import in_background
from interrupt_contracts.events import DURABLE_ASK
from interrupt_contracts.updates import StatusUpdate

Json = dict[str, Any]

# Any tool may have an argument called `plan`. Only these ask to approve one.
_APPROVES_PLAN = re.compile(r"exit_?plan_?mode|switch_mode|plan|think|other", re.IGNORECASE)


def of_update(update: Json) -> Json:
    """Of an asked or a resolved update."""
    shared, route = update["metadata"]["shared"], update["metadata"]["bridge"]
    card: Json = shared["interrupt"] | {
        "stream": route["stream"],
        "runtime": route["runtime"],
        "task_id": update["taskId"],
        "session_id": shared["session"]["id"],
        "at": update["status"]["timestamp"],
    }
    if shared["session"]["provider"] == DURABLE_ASK:
        card["durable"] = True  # It takes an answer with no connector.
    if "details" in card:
        card["details"] = for_page(card["details"])
    return card


async def without_blocking(update: Json) -> Json:
    """`of_update`, beside the event loop if there is Markdown to parse."""
    details = update["metadata"]["shared"]["interrupt"].get("details", {})
    if _plan(details) or "reason_given" in details:
        return await in_background(lambda: of_update(update))
    return of_update(update)


async def of_asked(update: Json, notes: Notes) -> Json:
    """With what the policy says to this caller."""
    card = await without_blocking(update)
    if (await notes.policy(card["stream"])).is_empty:
        return card
    if note := await notes.of(StatusUpdate.model_validate(update)):
        card["policy"] = note.model_dump()
    return card


def for_page(details: Json) -> Json:
    """The arguments go as text, since a browser would round a large number."""
    shown = {k: v for k, v in details.items() if k not in ("input", "display_message")}
    if plan := _plan(details):
        shown["plan"] = prose(plan)
    if reason := details.get("reason_given"):
        shown["reason"] = prose(reason)
    if is_mcp_form(details.get("input")):
        shown["passes_messages"] = False
    shown["arguments"] = [
        {
            "name": name,
            "text": value if isinstance(value, str) else _json(value),
            "json": not isinstance(value, str),
        }
        for name, value in _arguments(details).items()
        if not (name == "command" and value == details.get("command") is not None)
        and not (name == "plan" and plan)
    ]
    return shown


def prose(text: str) -> Json:
    return {"text": text, "tree": markdown.tree(text)}


def texts(details: Json) -> list[str]:
    """What a card shows of the agent's text. search.js has the same list for waiting prompts."""
    names = "permission", "command", "diff", "directory", "session_title", "reason_given"
    texts = [*map(details.get, names), *details.get("patterns", ())]
    for file in details.get("files", ()):
        texts += file["path"], file.get("to")
    for question in details.get("questions", ()):
        texts += question["question"], question["header"]
        texts += [text for option in question["options"] for text in option.values()]
    for name, value in _arguments(details).items():
        texts += name, value if isinstance(value, str) else _json(value)
    return [each for each in texts if each]


def _arguments(details: Json) -> Json:
    call_input = details.get("input")
    if call_input is None:
        return {}
    return call_input if isinstance(call_input, dict) else {"": call_input}


def _plan(details: Json) -> str | None:
    plan = _arguments(details).get("plan")
    is_plan = "questions" in details or _APPROVES_PLAN.fullmatch(details.get("permission", ""))
    return plan if is_plan and isinstance(plan, str) and plan.strip() else None


def _json(value: object) -> str:
    text = msgspec.json.encode(value)
    return (msgspec.json.format(text, indent=2) if len(text) > 60 else text).decode()
