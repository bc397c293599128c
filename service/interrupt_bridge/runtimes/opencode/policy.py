"""Keeps tools from OpenCode's subagents, through the rules of their parent's session.

A session's rules outrank its agent's, the last match wins, and a child inherits the denials
alone. So a denial followed by the agent's own rules leaves the parent as it was.
"""

import json
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from importlib.resources import files
from string import Template
from typing import Any, Literal

from interrupt_bridge.errors import ToolRefused
from interrupt_bridge.runtimes.opencode.api import Api, Rejected
from interrupt_bridge.subagents import PROFILES, subagent_tools
from interrupt_contracts.commands import SubagentPolicy

Rule = dict[str, str]

MARKER = "interrupt-bridge-subagents"
"""Names the plugin, and marks the sessions whose rules the bridge keeps."""


def plugin_source() -> str:
    surface = subagent_tools([], profile="opencode")
    values = {"MARKER": MARKER, "SHELL": surface.profile.shell}
    try:
        surface.check_call(surface.profile.shell, {"run_in_background": True})
    except ToolRefused as refusal:
        values["REFUSAL"] = str(refusal)
    template = Template((files(__package__) / "plugin.js").read_text("utf-8"))
    return template.substitute({name: json.dumps(value) for name, value in values.items()})


def own_rules(tool: str, agent_rules: Sequence[Rule]) -> list[Rule]:
    """The agent's rules for one tool, without those that a later one overrides whole."""
    rules = [_rule(tool, "*", "ask")]  # What OpenCode does when no rule matches.
    for rule in agent_rules:
        # Its wildcards are `*` and `?` alone.
        if fnmatchcase(tool, rule["permission"].replace("[", "[[]")):
            rules = [] if rule["pattern"] == "*" else rules
            rules.append(_rule(tool, rule["pattern"], rule["action"]))
    return rules


def strictest(choices: Sequence[list[Rule]]) -> list[Rule]:
    """Rules that allow nothing more than any of these results of `own_rules`."""
    if all(rules == choices[0] for rules in choices):
        return choices[0]

    def severity(rule: Rule) -> int:
        return ("allow", "ask", "deny").index(rule["action"])

    base = max((rules[0] for rules in choices), key=severity)
    stricter = [rule for rules in choices for rule in rules[1:] if severity(rule) > severity(base)]
    return [base, *sorted(stricter, key=severity)]


class Policy:
    """A copy of one agent's rules would widen a stricter agent's, should a person switch to it.

    So a session has the copy only for a turn that the bridge begins, and otherwise the strictest
    rules of all primary agents.
    """

    def __init__(self, api: Api, hide: Sequence[str]) -> None:
        self._api = api
        offered = [{"name": name} for name in (*sorted(PROFILES["opencode"].dispatch), *hide)]
        self._hidden = list(subagent_tools(offered, profile="opencode", hide=hide).removed)

    async def before_turn(self, session: dict[str, Any]) -> str | None:
        """Returns the agent that must run the turn, if the session is one of the bridge's."""
        if not is_marked(session):
            return None
        agents = await self._primary_agents(session["directory"])
        name = session["agent"] if session.get("agent") in agents else next(iter(agents))
        await self._set(session, [agents[name]])
        return str(name)

    async def after_turn(self, session_id: str) -> None:
        if session := await self._api.get("session", session_id):
            await self._set(session, (await self._primary_agents(session["directory"])).values())

    async def describe(self) -> SubagentPolicy:
        """How far the rule holds, in the server's own directory."""
        config = await self._api.get("config") or {}
        agent_rules = next(iter((await self._primary_agents(None)).values()))
        primary_only = (config.get("experimental") or {}).get("primary_tools") or ()
        gaps = [
            f"subagents see {tool}, though it is blocked: list it in experimental.primary_tools"
            for tool in self._hidden
            if tool not in primary_only
            and any(rule["action"] == "deny" for rule in own_rules(tool, agent_rules)[1:])
        ]
        if MARKER not in (config.get("agent") or {}):
            gaps.append("background calls get no error: run `install-opencode-plugin`")
        state: Literal["partial", "enforced"] = "partial" if gaps else "enforced"
        return SubagentPolicy(state=state, hidden=self._hidden, gaps=gaps)

    async def _set(self, session: dict[str, Any], agents: Collection[list[Rule]]) -> None:
        rules = []
        for tool in self._hidden:
            rules += [_rule(tool, "*", "deny"), *strictest([own_rules(tool, a) for a in agents])]
        # Rules can only be appended. The new ones override the old.
        if session.get("permission", [])[-len(rules) :] != rules:
            await self._api.patch("session", session["id"], body={"permission": rules})

    async def _primary_agents(self, directory: str | None) -> dict[str, list[Rule]]:
        """Their rules by name. OpenCode lists the default agent first."""
        agents = await self._api.get("agent", directory=directory) or []
        primary = [a for a in agents if a["mode"] != "subagent" and not a.get("hidden")]
        if not primary:
            raise Rejected("OpenCode has no primary agent")
        return {agent["name"]: agent["permission"] for agent in primary}


def is_marked(session: dict[str, Any]) -> bool:
    return MARKER in (session.get("metadata") or {})


def _rule(tool: str, pattern: str, action: str) -> Rule:
    return {"permission": tool, "pattern": pattern, "action": action}
