import pytest

from interrupt_bridge import errors
from tests.agents.opencode.server import PASSWORD
from tests.support.agents.model import ask, bash, call, choice, delegate
from tests.support.output import text_of
from tests.support.processes import run
from tests.support.waiting import until

TOUCH = [bash("touch marker")]
QUESTIONS = [
    ask(choice("Database?", "Postgres", "SQLite"), choice("Checks?", "A", "B", "C", multiple=True))
]


@pytest.mark.parametrize("reply", ["once", "always", "reject"])
async def test_a_permission(live, reply):
    live.begin(TOUCH, [bash("touch second")])
    async with live.rig.client() as bridge:
        for _ in range(2):
            await bridge.answer(live.asked()["request_id"], reply, answered_by="ada")
        if reply == "once":
            await bridge.answer(live.asked(2)["request_id"], "once")
    again = ["asked", "resolved replied once"] if reply == "once" else []
    assert live.story() == ["working", "asked", f"resolved replied {reply}", *again, "completed"]
    assert live.rig.interrupts("resolved")[0]["answered_by"] == "ada"
    assert live.ran() == live.ran("second") == (reply != "reject")


def test_a_rejection_with_a_message_lets_the_agent_go_on(live):
    live.begin(TOUCH, "Understood.")
    done = live.rig.run("answer", live.asked()["request_id"], "reject", "--message", "Not today")
    assert done.returncode == 0
    assert live.story()[-2:] == ["resolved replied reject", "completed"]
    assert "Not today" in live.latest.results()[0]


def test_an_edit_shows_its_diff_and_is_answered_at_a_prompt(live):
    file = live.directory / "app.py"
    file.write_text("hello\n")
    edit = call("edit", filePath=str(file), oldString="hello", newString="goodbye")
    live.begin([call("read", filePath=str(file))], [edit])
    asked = live.asked()
    assert "-hello\n+goodbye" in asked["details"]["diff"]
    assert live.rig.run("answer", asked["request_id"]).returncode == 2
    done = live.rig.run("answer", asked["request_id"], stdin=b"\nok\ny\n")
    assert "+goodbye" in done.stdout
    assert live.story()[-1] == "completed"
    assert file.read_text() == "goodbye\n"


@pytest.mark.parametrize(
    ("flags", "typed"),
    [(["--answer", "1=SQLite", "--answer", "2=A", "--answer", "2=C"], b""), ([], b"2\n1, 3\n")],
)
def test_questions_with_a_multiple_choice(live, flags, typed):
    live.begin(QUESTIONS)
    assert live.rig.run("answer", live.asked()["request_id"], *flags, stdin=typed).returncode == 0
    assert live.story() == ["working", "asked", "resolved replied", "completed"]
    assert '"Database?"="SQLite", "Checks?"="A, C"' in live.latest.results()[0]


async def test_a_rejected_question(live):
    live.begin(QUESTIONS)
    async with live.rig.client() as bridge:
        await bridge.answer(live.asked()["request_id"], "reject")
    assert live.story() == ["working", "asked", "resolved rejected", "completed"]


async def test_two_prompts_at_once(live):
    live.begin([bash("touch marker"), bash("mkdir second")])
    async with live.rig.client() as bridge:
        await bridge.answer(live.asked(2)["request_id"], "once")
        await bridge.answer(live.asked(1)["request_id"], "once")
    replied = "resolved replied once"
    assert live.story() == [
        "working",
        "asked",
        "asked",
        replied,
        "input-required",
        replied,
        "completed",
    ]
    assert live.ran()
    assert live.ran("second")


async def test_a_subagents_prompt_with_a_line_separator_in_its_command(live):
    command = "echo 'é \u2028 世界' > marker"
    live.begin([delegate(live.script([bash(command)]).prompt)])
    asked = live.asked()
    assert asked["details"]["command"] == command
    assert asked["subagent"]["title"].startswith("A subtask")
    async with live.rig.client() as bridge:
        await bridge.answer(asked["request_id"], "once")
    assert live.story() == ["working", "asked", "resolved replied once", "completed"]
    assert {update["statusUpdate"]["contextId"] for update in live.rig.statuses()} == {live.session}
    assert (live.directory / "marker").read_text() == "é \u2028 世界\n"


@pytest.mark.parametrize(
    ("step", "answer", "resolved"),
    [
        (TOUCH, {"reply": "once"}, "resolved replied once"),
        (QUESTIONS, {"answers": [["SQLite"], ["A", "B"]]}, "resolved replied"),
        (QUESTIONS, {"reply": "reject"}, "resolved rejected"),
    ],
)
async def test_v2_prompts_are_answered_and_their_turns_end(live, step, answer, resolved):
    live.begin_v2(step)
    async with live.rig.client() as bridge:
        await bridge.answer(live.asked()["request_id"], **answer)
    assert live.story() == ["asked", resolved, "completed"]
    assert live.ran() == (step is TOUCH)
    assert text_of(live.rig) == ("" if "rejected" in resolved else "Done.")


async def test_an_answer_from_the_terminal_comes_first(live):
    live.begin(TOUCH)
    request = live.asked()["request_id"]
    live.call("POST", f"/permission/{request}/reply", {"reply": "reject"})
    live.story()
    async with live.rig.client() as bridge:
        with pytest.raises(errors.AlreadyAnswered):
            await bridge.answer(request, "once")
    assert "answered_by" not in live.rig.interrupts("resolved")[0]


def test_up_with_opencode_is_a_whole_set_up(rig, opencode, tmp_path):
    rig.env = {"BRIDGE_STATE_DIR": tmp_path / "state", "OPENCODE_SERVER_PASSWORD": PASSWORD}
    up = rig.start("up", "--opencode", opencode.url).wait_ready()
    opencode.prompt(opencode.model.script(TOUCH), directory=tmp_path)
    until(lambda: "asked per_" in up.stdout, timeout=60)
    request = run("pending", env=rig.env).stdout.split()[0]
    assert run("answer", request, "once", "--by", "ada", env=rig.env).returncode == 0
    until(lambda: "completed" in up.stdout)
    assert "replied once by ada" in up.stdout
    assert (tmp_path / "marker").exists()
    assert up.stop() == 0


def test_a_wrong_password_is_named_and_not_logged(rig, opencode):
    env = {"OPENCODE_SERVER_PASSWORD": "hunter2"}
    connector = rig.start("opencode", "--url", opencode.url, env=env)
    until(lambda: "refuses the password" in connector.stderr)
    assert not connector.ready()
    assert "hunter2" not in connector.stderr
