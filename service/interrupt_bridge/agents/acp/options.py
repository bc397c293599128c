"""Sets a session's options and its model."""

from interrupt_bridge.agents.acp.modes import values_of
from interrupt_bridge.agents.acp.process import AgentProcess
from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_bridge.agents.runtime import Rejected, RuntimeFailure
from interrupt_contracts.commands import ModelChoice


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


def offers_models(opened: Json) -> bool:
    return bool(_model_option(opened) or member(opened, "models"))


async def choose_model(
    agent: AgentProcess, session_id: str, opened: Json, wanted: ModelChoice
) -> None:
    if option := _model_option(opened):
        offered = [text(each, "value") for each in values_of(option)]
    else:
        offered = [text(m, "modelId") for m in objects(member(opened, "models"), "availableModels")]
    # An agent with one provider leaves it out of its models' names.
    names = f"{wanted.provider}/{wanted.name}", wanted.name
    if not (name := next((each for each in names if each in offered), None)):
        has = ", ".join(offered)[:1000] or "no choice of model"
        raise Rejected(f"The model {names[0]} cannot be chosen: the agent offers {has}")
    if option:
        await _set(agent, session_id, text(option, "id"), name, option)
    else:
        await agent.call("session/set_model", sessionId=session_id, modelId=name)


def _model_option(opened: Json) -> Json:
    listed = objects(opened, "configOptions")
    return next((each for each in listed if "model" in (each.get("category"), each.get("id"))), {})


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
