"""A session's options. Several agents start in a mode in which they never ask."""

from interrupt_bridge.runtimes.acp.messages import Json, member, objects, text
from interrupt_bridge.runtimes.acp.process import AgentProcess
from interrupt_bridge.runtimes.base import Rejected, RuntimeFailure

ASKING = {
    "reasonix": {"tool_approval": "read-only"},
    "gemini": {"mode": "default"},
    "codex": {"mode": "read-only"},
    "claude": {"mode": "default"},
}
"""By a word in the name that the agent gives itself."""


def defaults_for(agent_name: str) -> dict[str, str]:
    return next((found for word, found in ASKING.items() if word in agent_name.lower()), {})


async def apply(agent: AgentProcess, session_id: str, opened: Json, wanted: dict[str, str]) -> None:
    """`opened` is the agent's reply to `session/new`, `load` or `resume`."""
    listed = {text(each, "id"): each for each in objects(opened, "configOptions")}
    for name, value in wanted.items():
        try:
            if name == "mode" and name not in listed:
                modes = [text(m, "id") for m in objects(member(opened, "modes"), "availableModes")]
                if modes and value not in modes:
                    raise Rejected(f"its modes are {', '.join(modes)}")
                await agent.call("session/set_mode", sessionId=session_id, modeId=value)
            else:
                await _set(agent, session_id, name, value, listed.get(name, {}))
        except RuntimeFailure as error:
            raise Rejected(
                f"The option {name}={value} could not be set, so nothing ran: {error}"
            ) from None


async def _set(agent: AgentProcess, session_id: str, name: str, value: str, option: Json) -> None:
    setting: Json = {"value": value}
    if option.get("type") == "boolean":
        setting = {"type": "boolean", "value": value.lower() in ("true", "on", "yes", "1")}
    result = await agent.call(
        "session/set_config_option", sessionId=session_id, configId=name, **setting
    )
    now = {text(each, "id"): each.get("currentValue") for each in objects(result, "configOptions")}
    if now and now.get(name) != setting["value"]:
        raise Rejected(
            f"the agent reports {now[name]!r}" if name in now else "there is no such option"
        )
