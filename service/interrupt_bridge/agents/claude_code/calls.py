"""A session's tool calls that have not ended. A request for permission does not name its call."""

import json
from dataclasses import dataclass

from interrupt_bridge.agents.claude_code.hook_socket import Hook
from interrupt_bridge.agents.kit.json_fields import Json, text

MAX_CALLS = 1000


@dataclass
class _Call:
    subagent: str
    tool: str
    arguments_hash: int
    lost_before: int
    paired: bool = False


class Calls:
    def __init__(self) -> None:
        self._by_id: dict[str, _Call] = {}

    def __bool__(self) -> bool:
        return bool(self._by_id)

    def began(self, hook: Hook) -> None:
        self._by_id[text(hook.event, "tool_use_id")] = _Call(
            subagent=text(hook.event, "agent_id"),
            tool=text(hook.event, "tool_name"),
            arguments_hash=_arguments_hash(hook.event),
            lost_before=hook.lost_before,
        )
        if len(self._by_id) > MAX_CALLS:
            del self._by_id[next(iter(self._by_id))]

    def ended(self, call_id: str) -> None:
        self._by_id.pop(call_id, None)

    def keep_only_subagents(self) -> None:
        self._by_id = {name: call for name, call in self._by_id.items() if call.subagent}

    def is_paired(self, call_id: str) -> bool:
        return call_id in self._by_id and self._by_id[call_id].paired

    def pair(self, request: Hook) -> str | None:
        """The id of the request's call, if only one can be it."""
        event = request.event
        asker, arguments = (
            (text(event, "agent_id"), text(event, "tool_name")),
            _arguments_hash(event),
        )
        calls = {
            name: call
            for name, call in self._by_id.items()
            if (call.subagent, call.tool) == asker and not call.paired
        }
        names = [name for name, call in calls.items() if call.arguments_hash == arguments]
        if not names and all(call.lost_before == request.lost_before for call in calls.values()):
            names = list(calls)  # Another `PreToolUse` hook has rewritten the arguments.
        if len(names) != 1:
            return None
        calls[names[0]].paired = True
        return names[0]

    def of_form(self, event: Json) -> str | None:
        prefix = f"mcp__{text(event, 'mcp_server_name')}__"
        names = [name for name, call in self._by_id.items() if call.tool.startswith(prefix)]
        return names[0] if len(names) == 1 else None


def is_same_call(one: Json, other: Json) -> bool:
    return all(one.get(name) == other.get(name) for name in ("agent_id", "tool_name", "tool_input"))


def _arguments_hash(event: Json) -> int:
    return hash(json.dumps(event.get("tool_input"), sort_keys=True))
