"""Which of a parent's tools a subagent can really use. This module is public and does no I/O."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from interrupt_bridge.errors import MalformedTools, SettingError, ToolRefused

__all__ = ["PROFILES", "Profile", "ToolSurface", "subagent_tools"]

log = logging.getLogger(__name__)

Tool = dict[str, Any]

_BACKGROUND = "run_in_background"
_SCHEMAS = (
    "parameters",
    "input_schema",
    "inputSchema",
    "parametersJsonSchema",
    "parameters_json_schema",
)
_GROUPS = ("functionDeclarations", "function_declarations")
"""Gemini lists its tools inside a tool, under one of these."""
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
    background: frozenset[str] = frozenset({_BACKGROUND})
    """The shell's parameters that let a process outlive its call."""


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
    "reasonix": Profile(
        _DEFAULT.dispatch | {"read_only_task", "read_only_skill"},
        _DEFAULT.jobs | {"job_output", "job_kill"},
        background=frozenset({_BACKGROUND, "preserve_background_processes"}),
    ),
    "claude-code": Profile(
        frozenset({"Task", "Agent", "Skill"}),
        frozenset({"BashOutput", "KillShell", "TaskOutput", "TaskStop"}),
        shell="Bash",
        task="Agent",
    ),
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

    matched: list[str] = field(default_factory=list)
    """The tools that the profile knows by name. None suggests that it is the wrong profile."""

    def check_call(self, name: str, arguments: Mapping[str, Any]) -> None:
        """Raise `ToolRefused`, in words for the model, if a subagent may not make this call."""
        if name in self.removed:
            raise ToolRefused(f"{name} is not available to a subagent: {self.removed[name]}.")
        for parameter in sorted(self.profile.background) if name == self.profile.shell else ():
            if str(arguments.get(parameter)).lower() in ("true", "1"):
                raise ToolRefused(
                    f"A subagent cannot use {parameter}. Run the command in the foreground, or"
                    " have the parent agent start the job."
                )


def subagent_tools(
    tools: Sequence[Mapping[str, Any]],
    *,
    profile: Profile | str = "default",
    allow: Iterable[str] = (),
    hide: Iterable[str] = (),
) -> ToolSurface:
    """Turn a parent's tools, in OpenAI, Anthropic, Gemini or MCP form, into a subagent's.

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
    surface.tools[:], surface.parent_tools[:] = _sort(tools, "tools", surface, hidden, allowed)
    if tools and not surface.matched:
        log.warning("no tool has a name that this profile knows, so it changed nothing")
    return surface


def _sort(
    tools: Sequence[Any],
    where: str,
    surface: ToolSurface,
    hidden: dict[str, str],
    allowed: set[str],
) -> tuple[list[Tool], list[Tool]]:
    """The subagent's definitions and the parent's. What is removed is noted in `surface`."""
    profile, ours, theirs = surface.profile, list[Tool](), list[Tool]()
    for number, tool in enumerate(tools):
        place = f"{where}[{number}]"
        if isinstance(tool, Mapping) and (key := next((k for k in _GROUPS if k in tool), None)):
            _expect(tool, key, list, place)
            kept, noted = _sort(tool[key] or [], f"{place}.{key}", surface, hidden, allowed)
            rest = {name: value for name, value in tool.items() if name != key}
            ours += filter(None, [deepcopy(rest) | ({key: kept} if kept else {})])
            theirs.append(deepcopy(rest) | {key: noted})
            continue
        name = _checked_name(tool, place)
        theirs.append(deepcopy(dict(tool)))
        if name == profile.task or (name == "Task" and name in profile.dispatch):
            _add_note(_body(theirs[-1]), _PARENT_NOTE)
        if name in (*profile.dispatch, *profile.jobs, profile.shell):
            surface.matched.append(name)
        if name in hidden or (allowed and name not in allowed):
            surface.removed[name] = hidden.get(name, "it is not on the allow-list")
            continue
        ours.append(deepcopy(dict(tool)))
        if name == profile.shell:
            _make_foreground(ours[-1], profile.background)
    return ours, theirs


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
    if (
        name is None
        and len(tool) == 1
        and all(isinstance(v, Mapping) for v in tool.values())
        and body is tool
        and not tool.keys() & set(_SCHEMAS)
    ):
        name = next(iter(tool))  # One of Gemini's own, such as `{"googleSearch": {}}`.
    if not name or not isinstance(name, str):
        raise MalformedTools(f"{place}.name: missing, or not a string")
    _expect(body, "description", str, place)
    for key in _SCHEMAS:
        _expect(body, key, dict, place)
        if (body.get(key) or {}).get("properties") != []:  # PHP writes an empty object so.
            _expect(body.get(key) or {}, "properties", dict, f"{place}.{key}")
        _expect(body.get(key) or {}, "required", list, f"{place}.{key}")
    return name


def _expect(holder: Mapping[str, Any], key: str, kind: type, place: str) -> None:
    if holder.get(key) is not None and not isinstance(holder[key], kind):
        wanted = {"str": "a string", "dict": "an object", "list": "a list"}[kind.__name__]
        raise MalformedTools(f"{place}.{key}: expected {wanted}")


def _make_foreground(tool: Tool, background: frozenset[str]) -> None:
    body = _body(tool)
    for schema in filter(None, map(body.get, _SCHEMAS)):
        for name in background:
            (schema.get("properties") or {}).pop(name, None)
        if schema.get("required"):
            schema["required"] = [name for name in schema["required"] if name not in background]
    if description := body.get("description"):
        # Advice to use the parameter would be a promise that the schema no longer keeps.
        sentences = _SENTENCE.split(description)
        body["description"] = "".join(
            each for each in sentences if not any(name in each for name in background)
        )
    _add_note(body, _FOREGROUND_NOTE)


def _add_note(body: Tool, note: str) -> None:
    description = (body.get("description") or "").rstrip()
    built_in = "type" in body and not any(key in body for key in ("description", *_SCHEMAS))
    # A provider refuses a description on a tool that it defines itself.
    if note not in description and not built_in:
        body["description"] = f"{description}\n\n{note}".lstrip()
