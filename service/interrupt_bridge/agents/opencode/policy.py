"""Keeps tools from OpenCode's subagents, through the rules of their parent's session.

A session's rules outrank its agent's, the last match wins, and a child inherits the denials
alone. So a denial followed by the agent's own rules leaves the parent as it was.
"""

import asyncio
import json
import logging
from collections.abc import Sequence
from fnmatch import fnmatchcase
from importlib.resources import files
from string import Template
from typing import Any, Literal
from weakref import WeakValueDictionary

from interrupt_bridge.errors import ToolRefused
from interrupt_bridge.runtimes.base import Rejected
from interrupt_bridge.runtimes.opencode.api import Api
from interrupt_bridge.subagents import PROFILES, subagent_tools
from interrupt_contracts.commands import SubagentPolicy

log = logging.getLogger(__name__)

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


def foreign_rules(session_rules: Sequence[Rule]) -> list[Rule]:
    """Those that someone else gave the session. The bridge's own lie between two markers."""
    found, ours = [], False
    for rule in session_rules:
        if rule["permission"] == MARKER:
            ours = rule["pattern"] == "begin"
        elif not ours:
            found.append(rule)
    return found


class Policy:
    """A copy of an agent's rules would widen a stricter agent or a later configuration.

    So a session has the copy only for a turn that the bridge begins, and otherwise the denial.
    """

    def __init__(self, api: Api, hide: Sequence[str]) -> None:
        self._api = api
        offered = [{"name": name} for name in (*sorted(PROFILES["opencode"].dispatch), *hide)]
        self._hidden = list(subagent_tools(offered, profile="opencode", hide=hide).removed)
        self._tasks: dict[str, str] = {}
        """By session, the task for which this process gave the copy."""
        self._starting: set[str] = set()
        """Sessions in which an idle may still be a repeat from the turn before."""
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def before_turn(self, session: dict[str, Any], task_id: str) -> str:
        """Returns the agent that must run the turn."""
        agents = await self._primary_agents(session["directory"])
        name = session["agent"] if session.get("agent") in agents else next(iter(agents))
        operators = [*agents[name], *foreign_rules(session.get("permission", []))]
        copied = [rule for tool in self._hidden for rule in own_rules(tool, operators)]
        async with self._locks.setdefault(session["id"], asyncio.Lock()):
            self._tasks[session["id"]] = task_id
            self._starting.add(session["id"])
            await self._deny(session["id"], *copied)
        return str(name)

    def under_way(self, session_id: str) -> None:
        self._starting.discard(session_id)

    def reconnected(self) -> None:
        """Meanwhile, turns may have begun and ended under another replica."""
        self._tasks.clear()
        self._starting.clear()

    async def after_turn(self, session_id: str, task_id: str | None = None) -> None:
        """Withdraw the copy, whichever replica gave it, unless a newer turn has it."""
        async with self._locks.setdefault(session_id, asyncio.Lock()):
            if task_id is None and session_id in self._starting:
                return
            if task_id is not None and self._tasks.get(session_id, task_id) != task_id:
                return
            self._starting.discard(session_id)
            try:
                if self._tasks.pop(session_id, None) or await self._holds_copy(session_id):
                    await self._deny(session_id)
            except Rejected as error:
                # A project with a broken configuration must not keep its task from ending.
                about = {"session": session_id, "cause": str(error)}
                log.warning("could not withdraw a turn's rules", extra=about)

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

    async def _holds_copy(self, session_id: str) -> bool:
        """Whether the bridge's latest rules do more than deny."""
        rules = (await self._api.get("session", session_id) or {}).get("permission", [])
        marks = [place for place, rule in enumerate(rules) if rule["permission"] == MARKER]
        latest = rules[marks[-2] + 1 : marks[-1]] if marks[1:] else ()
        return any(rule["action"] != "deny" for rule in latest)

    async def _deny(self, session_id: str, *then: Rule) -> None:
        # Rules can only be appended. The new ones override the old.
        denials = [_rule(tool, "*", "deny") for tool in self._hidden]
        rules = [_rule(MARKER, "begin", "ask"), *denials, *then, _rule(MARKER, "end", "ask")]
        await self._api.patch("session", session_id, body={"permission": rules})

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
