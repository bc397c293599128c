"""An agent works only in a mode that asks, unless the user chose another."""

import pytest

from interrupt_bridge.agents.acp import modes
from interrupt_bridge.agents.runtime import Rejected


def with_modes(*names, **described):
    listed = [{"id": name, "description": described.get(name, "")} for name in names]
    return {"modes": {"currentModeId": names[0], "availableModes": listed}}


def with_option(name, *values, **more):
    option = {"id": name, "options": [{"value": value} for value in values], **more}
    return {"configOptions": [option]}


@pytest.mark.parametrize(
    ("opened", "wanted"),
    [
        (with_modes("auto", "plan", "default", "yolo"), {"mode": "default"}),
        (with_modes("yolo", "alwaysAsk"), {"mode": "alwaysAsk"}),
        (with_modes("default", "ask", default="Runs tools without asking"), {"mode": "ask"}),
        (with_option("style", "auto", "approve", category="mode"), {"style": "approve"}),
        (with_option("permissionMode", "bypass", "manual"), {"permissionMode": "manual"}),
        (with_option("allow_all", "on", "off"), {"allow_all": "off"}),
        (with_option("autoApprove", type="boolean"), {"autoApprove": "false"}),
        (
            with_modes("auto", "ask") | with_option("m", "auto", "ask", category="mode"),
            {"m": "ask"},
        ),
        (with_option("model", "small", "large"), {}),
        (with_option("collaboration_mode", "plan", "default", category="collaboration_mode"), {}),
        (with_option("thinking_mode", "low", "high", category="thought_level"), {}),
    ],
)
def test_any_agent_gets_a_value_that_asks(opened, wanted):
    assert modes.wanted("newcomer", opened, {}) == wanted


def test_unknown_modes_are_listed_for_the_user_to_choose():
    opened = with_modes("build", "plan")
    with pytest.raises(Rejected, match="--option mode=VALUE: build, plan"):
        modes.wanted("newcomer", opened, {})
    assert modes.wanted("newcomer", opened, {"mode": "build"}) == {"mode": "build"}


@pytest.mark.live
def test_a_switch_by_the_agent_is_set_back_or_ends_the_turn(agent):
    assert agent.send(["switch_silently", "workspace-write"]).returncode == 0
    agent.begin(["touch", "first"], ["switch", "workspace-write"], ["touch", "second"])
    for count in (1, 2):
        agent.rig.run("answer", agent.asked(count)["request_id"], "reject")
    assert agent.ended(2) == "completed"
    assert not (agent.folder / "first").exists()
    assert not (agent.folder / "second").exists()

    stuck = agent.send(["switch", "workspace-write", True])
    assert (stuck.returncode, "could not be set back" in stuck.stderr) == (1, True)
    assert "could not be set" in agent.send(["touch", "third"]).stderr
    assert "session/cancel" in agent.methods()
    assert not (agent.folder / "third").exists()


def test_a_mode_that_the_user_chose_stands(unstarted):
    agent = unstarted.start("--option", "tool_approval=workspace-write")
    assert agent.send(["touch", "marker"]).returncode == 0
    assert (agent.folder / "marker").exists()
