"""Keeps tools from OpenCode's subagents. The connector marks a session, and the plugin does it.

Rules on the parent's session cannot: they outrank every agent's own and can never be removed, so
a denial would take the tool from the parent too, and an allowance would widen a stricter agent.
"""

import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template

from interrupt_bridge.agents.kit.json_fields import Json, member
from interrupt_bridge.agents.opencode.api import Api
from interrupt_bridge.errors import SettingError, ToolRefused
from interrupt_bridge.machine import config_home
from interrupt_bridge.subagents import PROFILES, subagent_tools
from interrupt_contracts.commands import SubagentPolicy

MARKER = "interrupt-bridge-subagents"
"""Names the plugin, and marks the sessions whose subagents lose tools."""
VERSION = "hides tools"
"""Tells this plugin from an earlier one that is still installed."""
HIDDEN = sorted(PROFILES["opencode"].dispatch)
INSTALL = "run `install-opencode-plugin`, and restart OpenCode"


def plugin_file(config_dir: Path | None) -> Path:
    default = config_home() / "opencode"
    return (config_dir or default).expanduser() / "plugins" / f"{MARKER}.js"


def write_plugin(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(plugin_source(), "utf-8")
    except OSError as error:
        raise SettingError(f"cannot write {path}: {error.strerror}") from None


def plugin_source() -> str:
    surface = subagent_tools([], profile="opencode")
    values = {"MARKER": MARKER, "VERSION": VERSION, "HIDDEN": HIDDEN}
    values["SHELL"] = surface.profile.shell
    try:
        surface.check_call(surface.profile.shell, {"run_in_background": True})
    except ToolRefused as refusal:
        values["REFUSAL"] = str(refusal)
    template = Template((files(__package__) / "plugin.js").read_text("utf-8"))
    return template.substitute({name: json.dumps(value) for name, value in values.items()})


class Policy:
    def __init__(self, api: Api, hide: Sequence[str]) -> None:
        self._api = api
        self._hidden = list(dict.fromkeys([*HIDDEN, *hide]))

    def mark(self) -> Json:
        """The metadata of a new session, which the plugin reads."""
        return {MARKER: {"hide": self._hidden}}

    async def describe(self) -> SubagentPolicy:
        """How far the rule holds, in the server's own directory."""
        config = await self._api.get("config") or {}
        if member(config, "agent", MARKER).get("description") == VERSION:
            return SubagentPolicy(state="enforced", hidden=self._hidden)
        primary_only = member(config, "experimental").get("primary_tools") or ()
        gaps = [f"background calls get no error: {INSTALL}"]
        if visible := [tool for tool in self._hidden if tool not in primary_only]:
            gaps = [f"subagents may see {', '.join(visible)}, and {gaps[0]}"]
        return SubagentPolicy(state="partial", hidden=self._hidden, gaps=gaps)
