"""What only the real ACP agents can show. tests/conformance has the rest."""

import pytest

from interrupt_bridge.subagents import PROFILES, subagent_tools
from tests.support.a2a import CARD, file, message, rpc, shared, start_gateway
from tests.support.agents import real
from tests.support.agents.model import PIXEL, Model, call
from tests.support.waiting import until

pytestmark = pytest.mark.live


@pytest.fixture
def model():
    yield (model := Model())
    model.shutdown()


@pytest.fixture
def begin(rig, model, tmp_path):
    """Starts an agent, and gives it a script."""
    rig.worker()
    (work := tmp_path / "work/sub").mkdir(parents=True)
    (work.parent / "app.py").write_text('print("hello")\n')

    def begin(agent, *steps, **options):
        if not rig.processes[1:] or rig.processes[-1].process.poll() is not None:
            connector = rig.start("acp", "--", *agent.command(tmp_path / "home", model, **options))
            until(connector.ready, timeout=90)
        script = model.script(*steps)
        place = "--directory", work.parent, "--context", "talk"
        assert rig.run("send", script.prompt, "--no-wait", *place).returncode == 0
        return script

    return begin


def details(rig):
    def found():
        assert "failed" not in rig.briefs(), rig.statuses()[-1]
        return rig.interrupts("asked")

    return until(found, timeout=90)[-1]["details"]


PATCH = (
    '*** Begin Patch\n*** Update File: app.py\n@@\n-print("hello")\n+print("bye")\n*** End Patch'
)
CHANGE = {"old_string": 'print("hello")', "new_string": 'print("bye")'}
EDITS = {
    real.Reasonix: [
        [call("read_file", path="app.py")],
        [call("edit_file", path="app.py", **CHANGE)],
    ],
    real.Gemini: [[call("replace", file_path="app.py", instruction="Say bye", **CHANGE)]],
    real.Codex: [[call("exec_command", cmd=f"apply_patch <<'END'\n{PATCH}\nEND")]],
}


@pytest.mark.parametrize("agent", [*EDITS, real.Copilot])
def test_an_edit_shows_its_file_its_diff_and_what_always_means(rig, begin, agent, tmp_path):
    (app := tmp_path / "work/app.py").write_text('KEY = "secret"\nprint("hello")\n')
    change = {"old_str": CHANGE["old_string"], "new_str": CHANGE["new_string"]}
    begin(agent, *EDITS.get(agent, [[call("edit", path=str(app), **change)]]))
    shown = details(rig)
    assert "app.py" in shown["display_message"].splitlines()[0]
    assert [(file["path"], file["change"]) for file in shown["files"]] == [(str(app), "edit")]
    assert "secret" not in str(shown)
    assert '-print("hello")\n' in shown["diff"]
    assert '+print("bye")\n' in shown["diff"]
    assert "session" in shown["always_means"] or "these files" in shown["always_means"]

    app.write_text(work := app.read_text() + "# my work\n")
    assert rig.run("answer", rig.interrupts("asked")[0]["request_id"], "once").returncode == 1
    (again,) = until(lambda: rig.interrupts("asked")[1:], timeout=60)
    assert "may undo those changes" in again["details"]["files"][0]["note"]
    assert app.read_text() == work
    assert rig.run("answer", again["request_id"], "once").returncode == 0
    until(lambda: "completed" in rig.briefs(), timeout=90)
    assert ("# my work" in app.read_text()) == (agent is not real.Copilot)


def test_geminis_command_and_its_directory_are_shown(rig, begin, tmp_path):
    begin(real.Gemini, [real.Gemini.touch("marker", dir_path="sub")])
    shown = details(rig)
    assert (shown["command"], shown["directory"]) == ("touch marker", str(tmp_path / "work/sub"))


@pytest.mark.parametrize("agent", EDITS)
def test_a_context_is_resumed_after_a_restart_and_still_asks(rig, begin, agent):
    begin(agent, "I will remember the word quince.")
    until(lambda: "completed" in rig.briefs(), timeout=90)
    rig.processes[-1].stop()
    script = begin(agent, [agent.touch("marker")])
    assert "marker" in details(rig)["display_message"]
    assert "quince" in str(script.history)


@pytest.mark.parametrize("agent", EDITS)
def test_it_takes_files_a_model_and_a_session_and_still_asks(rig, model, agent, tmp_path):
    rig.worker()
    until(rig.start("acp", "--", *agent.command(tmp_path / "home", model)).ready, timeout=90)
    (work := tmp_path / "work").mkdir()
    gateway, script = start_gateway(rig, "--directory", work), model.script([agent.touch("marker")])
    refused = rpc(gateway, "SendMessage", {"message": message("hi", metadata=shared("no/such"))})
    offered = refused["task"]["status"]["message"]["parts"][0]["text"].partition("offers ")[2]
    chosen = offered.split(", ")[-1]
    parts = [file(b"quince,7", "text/csv", "fruit.csv")]
    if sees := "image/*" in gateway.get(CARD).json()["defaultInputModes"]:
        parts.append(file(PIXEL, "image/png"))
    choice = shared(chosen if "/" in chosen else f"any/{chosen}")
    said = message(script.prompt, *parts, metadata=choice)
    task = rpc(gateway, "SendMessage", {"message": said})["task"]
    assert task["status"]["state"] == "TASK_STATE_INPUT_REQUIRED", task["status"]
    assert "quince,7" in str(script.requests[0])
    assert ("image/png" in str(script.requests[0])) == sees
    assert script.requests[0].get("model", chosen) == chosen.rpartition("/")[2]
    done = rpc(gateway, "SendMessage", {"message": message({"reply": "once"}, taskId=task["id"])})[
        "task"
    ]
    assert (done["status"]["state"], (work / "marker").exists()) == ("TASK_STATE_COMPLETED", True)
    used = done["metadata"]["shared"].get("usage", {})
    assert used.get("total_tokens") == (None if agent is real.Reasonix else 220)
    later = model.script()  # A text file alone goes as a resource.
    named = shared(session=done["metadata"]["shared"]["session"]["id"])
    again = message(later.prompt, file(b"medlar", "text/plain"), contextId="new", metadata=named)
    assert "task" in rpc(gateway, "SendMessage", {"message": again})
    assert [word in str(later.requests[0]) for word in ("quince,7", "medlar")] == [True, True]


@pytest.mark.parametrize("depth", ["", "max_subagent_depth = 1"])
def test_the_reasonix_profile_against_the_tools_that_its_subagents_get(rig, begin, model, depth):
    child = model.script("Done.")
    task = {"description": "A subtask", "prompt": child.prompt}
    delegate = call("use_capability", action="call", capability_id="task:subagent", arguments=task)
    parent = begin(real.Reasonix, [delegate], agent_settings=depth)
    until(lambda: child.requests or "asked" in str(rig.briefs()), timeout=90)
    if not child.requests:
        rig.run("answer", stdin=b"y\n")
    offered = until(lambda: child.requests, timeout=90)[0]["tools"]
    surface, profile = subagent_tools(offered, profile="reasonix"), PROFILES["reasonix"]
    agents = {"task", "read_only_task", "run_skill", "read_only_skill"}
    agents |= {"explore", "research", "review", "security_review"}
    assert surface.removed.keys() & agents == (set() if depth else agents)
    assert not surface.removed.keys() & profile.jobs
    assert list(child.tools()["bash"]["parameters"]["properties"]) == ["command"]
    assert not depth or list(surface.removed) == ["read_skill"]
    assert profile.background <= parent.tools()["bash"]["parameters"]["properties"].keys()
