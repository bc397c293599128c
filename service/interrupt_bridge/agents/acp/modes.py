"""Which of a session's settings decide whether the agent asks, and which of their values do ask."""

import re

from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_bridge.agents.runtime import Rejected

KNOWN = {
    "reasonix": {"tool_approval": "read-only"},
    "gemini": {"mode": "default"},
    "qwen": {"mode": "default"},
    "codex": {"mode": "read-only"},
    "claude": {"mode": "default"},
    "copilot": {
        "mode": "https://agentclientprotocol.com/protocol/session-modes#agent",
        "allow_all": "off",
    },
}
"""By a word in the name that the agent gives itself."""
ASKING = (
    "manual",
    "always-ask",
    "ask-always",
    "approve",
    "default",
    "ask",
    "read-only",
    "untrusted",
)
"""For any other agent, the best first."""
STRICTER = ("plan",)
"""An agent may enter these by itself, but they are no mode to work in."""
MAX_LISTED = 100

_ABOUT_ASKING = re.compile(r"(?<![a-z])mode(?![a-z])|approv|permission|autonomy|confirm")
_SKIPS_ASKING = re.compile(r"yolo|bypass|allow.?all|auto.?(approv|accept|run)|skip.?(perm|confirm)")
_DOES_NOT_ASK = re.compile(
    r"yolo|bypass|full access|auto\w*[ -](approv|accept|appl|run|allow)|(approv|accept)\w* all"
    r"|(never|without|not|n't|no) (ask|prompt|confirm|approv|permission)"
)
_OTHER_CATEGORIES = ("model", "model_config", "thought_level", "collaboration_mode")


def family(agent_name: str) -> str:
    """The known agent that it is, or nothing."""
    return next((word for word in KNOWN if word in agent_name.lower()), "")


def wanted(agent_name: str, opened: Json, user_options: dict[str, str]) -> dict[str, str]:
    """The options to set on a session. Raises `Rejected` if one has no value known to ask."""
    options = KNOWN.get(family(agent_name), {}) | user_options
    for name, values in _choices(opened).items():
        # Reasonix's modes are ways of working. Each asks as `tool_approval` says.
        if name in options or (name == "mode" and family(agent_name) == "reasonix"):
            continue
        safe = ("false", "off") if _SKIPS_ASKING.search(_plain(name)) else ASKING
        asking = {_plain(v): v for v, about in values.items() if not _DOES_NOT_ASK.search(about)}
        if not (best := next((asking[each] for each in safe if each in asking), None)):
            raise Rejected(
                f"No value of the agent's option {name} is known to ask before it acts, so nothing"
                f" ran. Choose one with --option {name}=VALUE: {', '.join(values)[:1000]}"
            )
        options[name] = best
    return options


def guarded(opened: Json, options: dict[str, str]) -> dict[str, str]:
    """Those of the options that decide whether the agent asks."""
    names = {"mode", "tool_approval", *_choices(opened)}
    return {name: value for name, value in options.items() if name in names}


def is_cautious(value: str) -> bool:
    return _plain(value.rpartition("#")[2]) in (*ASKING, *STRICTER)


def reported(news: Json, agent_name: str) -> dict[str, str]:
    """The values that a session's update, or the reply that opens one, gives its settings."""
    listed = objects(news, "configOptions")[:MAX_LISTED]
    settings = {text(each, "id")[:200]: _as_text(each.get("currentValue")) for each in listed}
    mode = text(news, "currentModeId") or text(member(news, "modes"), "currentModeId")
    if family(agent_name) == "gemini" and news.get("sessionUpdate") == "agent_message_chunk":
        # Gemini CLI has no other way of saying so.
        said = re.fullmatch(r"\[MODE_UPDATE\] (\w+)", text(member(news, "content"), "text"))
        mode = said[1] if said else ""
    if mode:
        settings["mode"] = mode[:200]
    return settings


def values_of(option: Json) -> list[Json]:
    """An agent may put them in groups."""
    return [v for each in objects(option, "options") for v in objects(each, "options") or [each]]


def _choices(opened: Json) -> dict[str, dict[str, str]]:
    """For each setting that is about asking: its values, each with the agent's words for it."""
    choices = {}
    if modes := objects(member(opened, "modes"), "availableModes"):
        choices["mode"] = {text(each, "id"): _about(each) for each in modes[:MAX_LISTED]}
    for option in objects(opened, "configOptions")[:MAX_LISTED]:
        name, category = text(option, "id"), option.get("category")
        named = _ABOUT_ASKING.search(_plain(name)) or _SKIPS_ASKING.search(_plain(name))
        if category != "mode" and (not named or category in _OTHER_CATEGORIES):
            continue
        choices[name] = {
            text(each, "value"): _about(each) for each in values_of(option)[:MAX_LISTED]
        }
        if option.get("type") == "boolean":
            choices[name] = {"true": "", "false": ""}
        # An agent may list its modes twice: as modes, and as an option under any id.
        if name != "mode" and choices[name].keys() == choices.get("mode", {}).keys():
            del choices["mode"]
    return choices


def _about(value: Json) -> str:
    return f"{text(value, 'name')[:200]} {text(value, 'description')[:500]}".lower()


def _plain(name: str) -> str:
    """`always-ask` for `alwaysAsk` or `ALWAYS_ASK`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_ ]", "-", name[:200]).lower()


def _as_text(value: object) -> str:
    return value[:200] if isinstance(value, str) else str(value).lower()[:200]
