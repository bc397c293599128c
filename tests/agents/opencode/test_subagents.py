"""What the model is really offered, and really told."""

import json
import re

import pytest

from tests.agents.opencode.live import Live
from tests.agents.opencode.server import PASSWORD, OpenCode
from tests.support.a2a import CARD, approve, send, start_gateway
from tests.support.agents.model import bash, delegate
from tests.support.paths import ROOT
from tests.support.processes import run
from tests.support.waiting import until

BOTH = {"task", "skill"}
CONFIG = {
    "permission": {"bash": "ask", "task": "allow"},
    "agent": {
        "auditor": {"mode": "subagent", "description": "Audits", "permission": {"task": "allow"}}
    },
}


@pytest.fixture(scope="module")
def with_plugin(model, tmp_path_factory):
    server = OpenCode(tmp_path_factory.mktemp("opencode"), model, **CONFIG)
    assert (
        run("install-opencode-plugin", env={"HOME": server.home, "XDG_CONFIG_HOME": ""}).returncode
        == 0
    )
    yield server.start()
    server.kill()


@pytest.fixture
def bridged(rig, with_plugin, tmp_path):
    """Starts the bridge, on a project with the configuration given."""
    started = []

    def start(*flags, **config):
        (tmp_path / "opencode.json").write_text(json.dumps(config))
        started.append(live := Live(rig, with_plugin, tmp_path, *flags))
        live.gateway = start_gateway(rig, "--directory", tmp_path)
        return live

    yield start
    for live in started:
        live.__exit__()


def delegated(live, *steps, agent="general", **fields):
    child = live.script(*steps)
    parent = live.script([delegate(child.prompt, agent)])
    assert "task" in send(live.gateway, parent.prompt, **fields)
    return parent, child


def told(rig, gateway):
    """The policy's state, on which `status` and the card must agree."""
    declared = json.loads(rig.run("status", "--json").stdout)["runtimes"]["default"][
        "subagent_policy"
    ]
    assert gateway.get(CARD).json()["capabilities"]["extensions"][-1]["params"] == declared
    return declared


@pytest.mark.parametrize("agent", ["general", "auditor"])
def test_the_parent_has_task_and_skill_and_a_subagent_has_neither(bridged, agent):
    live = bridged("--subagent-hide", "glob")
    parent, child = delegated(live, agent=agent)
    assert live.story() == ["working", "completed"]
    assert parent.tools().keys() >= BOTH | {"glob"}
    assert not child.tools().keys() & (BOTH | {"glob"})
    assert child.tools().keys() >= {"bash", "read"}
    assert told(live.rig, live.gateway)["state"] == "enforced"


@pytest.mark.parametrize(
    ("server", "offered", "state"),
    [("with_plugin", set(), "enforced"), ("opencode", {"skill"}, "partial")],
)
def test_up_applies_the_rule_by_default_as_far_as_status_says(
    request, rig, model, tmp_path, server, offered, state
):
    url = request.getfixturevalue(server).url
    rig.env = {"BRIDGE_STATE_DIR": tmp_path / "state", "OPENCODE_SERVER_PASSWORD": PASSWORD}
    rig.start("up", "--opencode", url, "--gateway-port", 0).wait_ready()
    child = model.script()
    parent = model.script([delegate(child.prompt)])
    assert rig.run("send", parent.prompt, "--directory", tmp_path).returncode == 0
    assert (parent.tools().keys() & BOTH, child.tools().keys() & BOTH) == (BOTH, offered)
    status = rig.run("status").stdout
    assert (state in status, "install-opencode-plugin" in status) == (True, bool(offered))


def test_with_the_policy_off_nothing_changes(bridged):
    live = bridged("--no-subagent-policy")
    parent, child = delegated(live)
    live.story()
    assert parent.tools().keys() & child.tools().keys() >= BOTH
    session = live.rig.statuses()[0]["statusUpdate"]["metadata"]["shared"]["session"]["id"]
    assert "permission" not in live.call("GET", f"/session/{session}")
    assert told(live.rig, live.gateway)["state"] == "off"


def test_the_parent_is_still_asked_and_still_denied_where_the_operator_said_so(bridged):
    live = bridged(permission={"task": "ask", "skill": "deny"})
    parent, child = delegated(live)
    assert live.asked()["details"]["permission"] == "task"
    assert child.requests == []
    approve(live.gateway, live.asked())
    live.story()
    assert parent.tools().keys() & BOTH == {"task"}
    assert not child.tools().keys() & BOTH


@pytest.mark.parametrize("where", ["agent", "configuration", "session"])
def test_a_later_denial_is_not_widened(bridged, where):
    live = bridged(agent={"careful": {"mode": "primary", "permission": {"task": "deny"}}})
    parent, _ = delegated(live, contextId="c")
    live.story()
    assert "task" in parent.tools()
    session = live.rig.statuses()[0]["statusUpdate"]["metadata"]["shared"]["session"]["id"]
    if where == "configuration":
        (live.directory / "opencode.json").write_text(json.dumps({"permission": {"task": "deny"}}))
        live.call("POST", "/instance/dispose")
    elif where == "session":
        denial = {"permission": "task", "pattern": "*", "action": "deny"}
        live.call("PATCH", f"/session/{session}", {"permission": [denial]})

    in_terminal = live.script()
    body = {"parts": [{"type": "text", "text": in_terminal.prompt}]}
    live.call(
        "POST",
        f"/session/{session}/message",
        body | {"agent": "careful" if where == "agent" else "build"},
    )
    until(lambda: live.rig.briefs().count("completed") == 2)
    parent, _ = delegated(live, contextId="c")
    until(lambda: parent.requests)
    assert "task" not in in_terminal.tools().keys() | parent.tools().keys()
    assert "skill" in parent.tools()


def test_the_parents_session_gets_no_rule_so_the_terminal_has_what_its_agent_allows(bridged):
    live = bridged(agent={"careful": {"mode": "primary", "permission": {"task": "deny"}}})
    send(live.gateway, live.script([bash("true")]).prompt)
    live.asked()
    session = live.rig.statuses()[0]["statusUpdate"]["metadata"]["shared"]["session"]["id"]
    assert "permission" not in live.call("GET", f"/session/{session}")
    joining = live.script()
    live.opencode.prompt(joining, session, live.directory, agent="careful")
    approve(live.gateway, live.asked())
    live.story()
    assert joining.tools().keys() & BOTH == {"skill"}

    later = live.script()
    body = {"parts": [{"type": "text", "text": later.prompt}], "agent": "build"}
    live.call("POST", f"/session/{session}/message", body)
    assert later.tools().keys() >= BOTH


def test_a_subagents_foreground_bash_works_and_its_background_call_is_refused(bridged):
    live = bridged()
    _, child = delegated(
        live, [bash("touch behind", run_in_background=True)], [bash("touch marker")]
    )
    asked = live.asked()
    assert (asked["details"]["command"], "subagent" in asked) == ("touch marker", True)
    approve(live.gateway, asked)
    assert live.story() == ["working", "asked", "resolved replied once", "completed"]
    assert "in the foreground, or have the parent agent start the job" in child.results()[0]
    assert (live.ran(), live.ran("behind")) == (True, False)

    live.begin([bash("touch parents", run_in_background=True)])
    assert live.asked(2)["details"]["command"] == "touch parents"


def test_the_documented_configuration_covers_sessions_begun_elsewhere(bridged):
    page = (ROOT / "docs/how-to/subagents.md").read_text()
    live = bridged(**json.loads(re.findall(r"```json\n(.*?)```", page, re.DOTALL)[0]))
    child = live.script()
    live.begin([delegate(child.prompt)])
    live.story()
    assert live.latest.tools().keys() >= BOTH
    assert not child.tools().keys() & BOTH


def test_gaps_are_told_and_a_patterned_denial_stands(rig, model, tmp_path):
    opencode = OpenCode(
        tmp_path, model, permission={"task": {"*": "allow", "explore": "deny"}}
    ).start()
    try:
        with Live(rig, opencode, opencode.directory) as live:
            live.gateway = start_gateway(rig)
            declared = told(rig, live.gateway)
            assert declared["state"] == "partial"
            assert ["see skill, task" in gap for gap in declared["gaps"]] == [True]
            assert "install-opencode-plugin" in rig.run("status").stdout
            parent, child = delegated(live, agent="explore")
            live.story()
            assert (child.requests, "task" in parent.tools()) == ([], True)
    finally:
        opencode.kill()


def test_the_operators_default_agent_runs_the_turn(bridged):
    agents = {"wary": {"mode": "primary", "permission": {"skill": "deny"}}}
    live = bridged(default_agent="wary", agent=agents)
    parent, _ = delegated(live)
    live.story()
    assert parent.tools().keys() & BOTH == {"task"}
