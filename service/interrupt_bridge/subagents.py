"""Which of a parent's tools a subagent can really use. This module is public and does no I/O."""

import re
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from interrupt_bridge.errors import MalformedTools, SettingError, ToolRefused

__all__ = ["PROFILES", "Profile", "ToolSurface", "subagent_tools"]

Tool = dict[str, Any]

_BACKGROUND = "run_in_background"
_SCHEMAS = ("parameters", "input_schema", "inputSchema")
_FOREGROUND_NOTE = "Commands run in the foreground only: a subagent cannot start background jobs."
_PARENT_NOTE = (
    "A subagent cannot start further agents or skills, and runs commands in the foreground only."
    " Start any background job yourself."
)
_SENTENCE = re.compile(r"(?<=[.!?]\s)|(?<=\n)")


@dataclass(frozen=True)
class Profile:
    """One runtime's names for its tools."""

    dispatch: frozenset[str]
    """Tools that start agents or skills."""
    jobs: frozenset[str] = frozenset()
    """Tools that manage background jobs."""
    shell: str = "bash"
    task: str = "task"


_DEFAULT = Profile(
    frozenset(
        {"task", "explore", "research", "review", "security_review"}
        | {"run_skill", "read_skill", "install_skill", "install_source"}
    ),
    frozenset({"wait", "bash_output", "kill_shell"}),
)
PROFILES: Mapping[str, Profile] = {
    "default": _DEFAULT,
    "opencode": Profile(frozenset({"task", "skill"})),
    "reasonix": Profile(_DEFAULT.dispatch, _DEFAULT.jobs | {"job_output", "job_kill"}),
}


@dataclass(frozen=True)
class ToolSurface:
    profile: Profile
    tools: list[Tool] = field(default_factory=list)
    """The subagent's definitions, in the order and form that they came in."""
    removed: dict[str, str] = field(default_factory=dict)
    """Why each of the others is hidden."""
    parent_tools: list[Tool] = field(default_factory=list)
    """The parent's definitions, with a note on these limits in its `task` tool."""

    def check_call(self, name: str, arguments: Mapping[str, Any]) -> None:
        """Raise `ToolRefused`, in words for the model, if a subagent may not make this call."""
        if name in self.removed:
            raise ToolRefused(f"{name} is not available to a subagent: {self.removed[name]}.")
        if name == self.profile.shell and arguments.get(_BACKGROUND) in (True, "true"):
            raise ToolRefused(
                f"A subagent cannot use {_BACKGROUND}. Run the command in the foreground, or have"
                " the parent agent start the job."
            )


def subagent_tools(
    tools: Sequence[Mapping[str, Any]],
    *,
    profile: Profile | str = "default",
    allow: Iterable[str] = (),
    hide: Iterable[str] = (),
) -> ToolSurface:
    """Turn a parent's tool definitions, in OpenAI, Anthropic or MCP form, into a subagent's.

    `hide` extends the profile. A non-empty `allow` keeps only its tools, and cannot bring back
    one that is hidden. `tools` is left as it is. Raises `MalformedTools`, naming the place.
    """
    if isinstance(profile, str):
        if profile not in PROFILES:
            raise SettingError(f"no profile is called {profile!r}: use {', '.join(PROFILES)}")
        profile = PROFILES[profile]
    if isinstance(tools, str | bytes) or not isinstance(tools, Sequence):
        raise MalformedTools("tools: expected a list of tool definitions")
    allowed, surface = _names(allow), ToolSurface(profile)
    hidden = {
        **dict.fromkeys(_names(hide), "the operator hides it"),
        **dict.fromkeys(profile.jobs, "it manages background jobs"),
        **dict.fromkeys(profile.dispatch, "it dispatches agents or skills"),
    }
    for number, given in enumerate(tools):
        name = _checked_name(given, f"tools[{number}]")
        surface.parent_tools.append(theirs := deepcopy(dict(given)))
        if name == profile.task:
            _add_note(_body(theirs), _PARENT_NOTE)
        if name in hidden or (allowed and name not in allowed):
            surface.removed[name] = hidden.get(name, "it is not on the allow-list")
            continue
        surface.tools.append(ours := deepcopy(dict(given)))
        if name == profile.shell:
            _make_foreground(ours)
    return surface


def _names(names: Iterable[str]) -> set[str]:
    return {names} if isinstance(names, str) else set(names)


def _body(tool: Any) -> Any:
    """The part with the name. OpenAI's chat form nests it under the tool's type."""
    return next((tool[key] for key in ("function", "custom") if key in tool), tool)


def _checked_name(tool: object, place: str) -> str:
    if not isinstance(tool, Mapping):
        raise MalformedTools(f"{place}: expected an object")
    body = _body(tool)
    if body is not tool:
        place += ".function" if "function" in tool else ".custom"
    if not isinstance(body, Mapping):
        raise MalformedTools(f"{place}: expected an object")
    # A provider's built-in tool may have a type and no name.
    name = body.get(
        "name", None if tool.get("type") in ("function", "custom") else tool.get("type")
    )
    if not name or not isinstance(name, str):
        raise MalformedTools(f"{place}.name: missing, or not a string")
    _expect(body, "description", str, place)
    for key in _SCHEMAS:
        _expect(body, key, dict, place)
        _expect(body.get(key) or {}, "properties", dict, f"{place}.{key}")
        _expect(body.get(key) or {}, "required", list, f"{place}.{key}")
    return name


def _expect(holder: Mapping[str, Any], key: str, kind: type, place: str) -> None:
    if holder.get(key) is not None and not isinstance(holder[key], kind):
        wanted = {"str": "a string", "dict": "an object", "list": "a list"}[kind.__name__]
        raise MalformedTools(f"{place}.{key}: expected {wanted}")


def _make_foreground(tool: Tool) -> None:
    body = _body(tool)
    for schema in filter(None, map(body.get, _SCHEMAS)):
        (schema.get("properties") or {}).pop(_BACKGROUND, None)
        if schema.get("required"):
            schema["required"] = [name for name in schema["required"] if name != _BACKGROUND]
    if description := body.get("description"):
        # Advice to use the parameter would be a promise that the schema no longer keeps.
        sentences = _SENTENCE.split(description)
        body["description"] = "".join(each for each in sentences if _BACKGROUND not in each)
    _add_note(body, _FOREGROUND_NOTE)


def _add_note(body: Tool, note: str) -> None:
    description = (body.get("description") or "").rstrip()
    built_in = "type" in body and not any(key in body for key in ("description", *_SCHEMAS))
    # A provider refuses a description on a tool that it defines itself.
    if note not in description and not built_in:
        body["description"] = f"{description}\n\n{note}".lstrip()
