"""The runtimes that `up` was given, each with a name of its own."""

import re
import shlex
from dataclasses import dataclass
from typing import Literal

from interrupt_bridge.errors import SettingError
from interrupt_bridge.runtimes import children
from interrupt_bridge.settings import UpSettings
from interrupt_contracts.events import RUNTIME_NAME

_NAMED = re.compile(r"([^\s=/:]+)\s*=\s*(.*)", re.DOTALL)


@dataclass(frozen=True)
class WantedRuntime:
    kind: Literal["opencode", "acp", "claude-code", "codex"]
    name: str
    words: list[str]
    """A URL or a command, if it has one."""


def wanted_by(given: UpSettings) -> list[WantedRuntime]:
    found: list[WantedRuntime] = []

    def default_name(agent: str) -> str:
        first_is_named = not found and "runtime" in given.model_fields_set
        return given.runtime if first_is_named else children.default_name(agent)

    for value in given.opencode:
        name, url = _split(value)
        # The first keeps the name that it has when it is alone.
        number = "" if given.runtime not in (each.name for each in found) else f"-{len(found) + 1}"
        found.append(WantedRuntime("opencode", name or given.runtime + number, [url]))
    for value in given.acp:
        name, line = _split(value)
        try:
            command = shlex.split(line)
        except ValueError as error:
            raise SettingError(f"--acp: {error}") from None
        children.check_runnable(command)
        found.append(
            WantedRuntime("acp", name or default_name(children.program_name(command)), command)
        )
    if given.claude_code:
        found.append(WantedRuntime("claude-code", default_name("claude-code"), []))
    if given.codex:
        found.append(WantedRuntime("codex", default_name("codex"), []))
    names = [each.name for each in found]
    for name in names:
        if names.count(name) > 1 or not re.fullmatch(RUNTIME_NAME, name):
            raise SettingError(
                f"give each runtime a name of its own, as NAME=…: {name!r} will not do"
            )
    return found


def _split(value: str) -> tuple[str | None, str]:
    named = _NAMED.fullmatch(value)
    return (named[1], named[2]) if named else (None, value)
