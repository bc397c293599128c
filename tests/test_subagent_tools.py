import json
from copy import deepcopy

import pytest

from interrupt_bridge.errors import MalformedTools, ToolRefused
from interrupt_bridge.subagents import subagent_tools
from tests.support.processes import run

DISPATCH = (
    "task run_skill read_skill install_skill install_source explore research review security_review"
)
HIDDEN = [*DISPATCH.split(), "wait", "bash_output", "kill_shell"]
FORMS = {
    "openai": lambda n, d, s: {
        "type": "function",
        "function": {"name": n, "description": d, "parameters": s},
    },
    "responses": lambda n, d, s: {"type": "function", "name": n, "description": d, "parameters": s},
    "anthropic": lambda n, d, s: {"name": n, "description": d, "input_schema": s},
    "mcp": lambda n, d, s: {"name": n, "description": d, "inputSchema": s, "annotations": {}},
}
ADVICE = "Runs a command. Set run_in_background=true for a server. Quote paths."


def schema(*names):
    return {"type": "object", "properties": {name: {} for name in names}, "required": list(names)}


def define(*names, form="mcp"):
    return [FORMS[form](name, ADVICE, schema("command", "run_in_background")) for name in names]


def kept(*names, **options):
    return [tool["name"] for tool in subagent_tools(define(*names), **options).tools]


@pytest.mark.parametrize("form", FORMS)
def test_hidden_tools_go_bash_is_foreground_only_and_the_form_stays(form):
    given = define("read", *HIDDEN, "bash", form=form)
    before = deepcopy(given)
    surface = subagent_tools(given)
    note = "Commands run in the foreground only: a subagent cannot start background jobs."
    bash = FORMS[form]("bash", f"Runs a command. Quote paths.\n\n{note}", schema("command"))
    assert surface.tools == [given[0], bash]
    assert list(surface.removed) == HIDDEN
    assert given == before
    assert subagent_tools(surface.tools).tools == surface.tools


def test_the_parent_gets_a_note_in_task_and_nothing_else():
    given = define("bash", "task", "wait")
    bash, task, wait = subagent_tools(given).parent_tools
    assert [bash, task | {"description": ADVICE}, wait] == given
    assert task["description"].startswith(ADVICE + "\n\nA subagent cannot")


def test_an_allow_list_narrows_and_the_exclusions_win():
    assert kept("read", "grep", "task", allow=[]) == ["read", "grep"]
    assert kept("read", "grep", "task", allow=["grep", "task"]) == ["grep"]
    assert kept("read", "task", allow=["task"]) == []
    assert kept("read", "grep", allow="read") == ["read"]


def test_profiles_differ_and_can_be_extended():
    names = "task", "skill", "review", "job_kill", "deploy"
    assert kept(*names) == ["skill", "job_kill", "deploy"]
    assert kept(*names, profile="opencode") == ["review", "job_kill", "deploy"]
    assert kept(*names, profile="reasonix", hide=["deploy"], allow=names) == ["skill"]


def test_a_providers_built_in_tools_are_left_alone():
    given = [{"type": "web_search"}, {"type": "bash_20250124", "name": "bash"}]
    assert subagent_tools(given).tools == given


def test_only_a_background_call_or_a_hidden_tool_is_refused():
    surface = subagent_tools(define("bash", "task"))
    surface.check_call("bash", {"command": "nohup sleep 9 & # run_in_background=true"})
    surface.check_call("bash", {"command": "ls", "run_in_background": False})
    with pytest.raises(ToolRefused, match="in the foreground, or have the parent agent start"):
        surface.check_call("bash", {"command": "ls", "run_in_background": True})
    with pytest.raises(ToolRefused, match="dispatches"):
        surface.check_call("task", {})


@pytest.mark.parametrize(
    ("tool", "place"),
    [
        ("bash", "tools[1]:"),
        ({"description": "x"}, "tools[1].name"),
        ({"type": "function", "function": {}}, "tools[1].function.name"),
        ({"type": "function", "function": None}, "tools[1].function:"),
        ({"name": "a", "description": 3}, "tools[1].description"),
        ({"name": "a", "input_schema": []}, "tools[1].input_schema:"),
        ({"name": "a", "inputSchema": {"required": "x"}}, "tools[1].inputSchema.required"),
    ],
)
def test_a_malformed_definition_is_named_by_its_place(tool, place):
    with pytest.raises(MalformedTools) as error:
        subagent_tools([*define("read"), tool])
    assert str(error.value).startswith(place)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda t: t,
        lambda t: {"model": "m", "tools": t},
        lambda t: {"id": 1, "result": {"tools": t}},
    ],
)
def test_the_command_prints_definitions_and_says_what_it_removed(wrap):
    given = define("read", "task", "bash", "grep")
    text = json.dumps(wrap(given)).encode("utf-16")
    done = run("subagent-tools", "-", "--allow", "read,bash", env={}, stdin=text)
    assert json.loads(done.stdout) == wrap(subagent_tools(given, allow=["read", "bash"]).tools)
    assert done.stderr.splitlines() == [
        "removed task: it dispatches agents or skills",
        "removed grep: it is not on the allow-list",
        "changed bash: it runs in the foreground only",
    ]


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (b'[\n {"name": }]', "line 2, column 11"),
        (b'{"a": 1}', "top level"),
        (b"[{}]", "tools[0].name"),
    ],
)
def test_the_command_names_the_place_in_a_malformed_file(tmp_path, text, place):
    (file := tmp_path / "tools.json").write_bytes(text)
    done = run("subagent-tools", file, env={})
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert f"{file}: {place}" in done.stderr


def test_claude_codes_names_have_a_profile_and_the_wrong_one_is_warned_of(tmp_path, caplog):
    names = "Task", "Agent", "Skill", "Bash", "BashOutput", "KillShell", "Read"
    surface = subagent_tools(define(*names), profile="claude-code")
    assert [tool["name"] for tool in surface.tools] == ["Bash", "Read"]
    assert "run_in_background" not in json.dumps(surface.tools[0])
    assert all("A subagent cannot" in tool["description"] for tool in surface.parent_tools[:2])
    assert not caplog.text
    done = run("subagent-tools", "-", env={}, stdin=json.dumps(define(*names)).encode())
    assert (done.returncode, done.stderr.startswith("warning: no tool has a name")) == (0, True)


def test_reasonix_cannot_keep_a_process_running_in_either_way():
    both = "run_in_background", "preserve_background_processes"
    surface = subagent_tools(
        [FORMS["mcp"]("bash", ADVICE, schema("command", *both))], profile="reasonix"
    )
    assert surface.tools[0]["inputSchema"] == schema("command")
    for parameter in both:
        with pytest.raises(ToolRefused, match=parameter):
            surface.check_call("bash", {parameter: True})


def test_geminis_declarations_and_an_empty_list_of_properties_are_read():
    bash = {"name": "bash", "parametersJsonSchema": schema("command", "run_in_background")}
    bare = {"name": "ping", "inputSchema": {"type": "object", "properties": []}}
    given = [{"functionDeclarations": [bash, {"name": "task"}]}, {"googleSearch": {}}, bare]
    group, *others = subagent_tools(given).tools
    assert [each["parametersJsonSchema"] for each in group["functionDeclarations"]] == [
        schema("command")
    ]
    assert others == given[1:]
    assert subagent_tools([{"functionDeclarations": [{"name": "task"}]}]).tools == []
