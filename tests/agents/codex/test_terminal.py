"""What is particular to Codex, with the real one in a terminal."""

import json
import os
import re
import signal
import threading

import pytest

from interrupt_bridge import errors
from tests.agents.codex.real import patch
from tests.support.agents.model import Introduced, call
from tests.support.agents.real import Codex
from tests.support.output import text_of
from tests.support.waiting import until

pytestmark = pytest.mark.live

PATIENT = {"timeout": 60}
PATCH = """apply_patch <<'END'
*** Begin Patch
*** Add File: marker
+fresh
*** Update File: old.txt
*** Move to: new.txt
@@
-before
+after
*** Delete File: gone.txt
*** End Patch
END"""
PAINT = call("paint", wall="north") | {"namespace": "mcp__shop"}
NAP = [call("sleep", duration_ms=90_000) | {"namespace": "clock"}]


def spawn(subject, *steps):
    child = subject.agent.model.script(*steps)
    return call("spawn_agent", message=child.prompt) | {"namespace": "multi_agent_v1"}


def nap_until_told(words):
    """Keeps the turn open. Steps cannot be counted: an answer drops a reply that is under way."""
    return lambda request: "Done." if words in str(request) else NAP


def cancel_from_the_bridge(rig):
    command = {
        "version": 1,
        "kind": "cancel",
        "task_id": rig.statuses()[-1]["statusUpdate"]["taskId"],
    }
    rig.redis.xadd(rig.key("commands:codex"), {"command": json.dumps(command)})


def test_the_terminal_approves_and_the_task_has_the_final_text(subject, rig):
    subject.say([Codex.touch("marker")], "It is there now.")
    shown = subject.details()
    assert (shown["directory"], shown["input"]) == (str(subject.directory), {"reason": "A test"})
    subject.choose("y")
    assert subject.outcome() in ((["once"], {"marker"}), (["replied"], {"marker"}))
    assert text_of(rig) == "It is there now."


def test_a_first_turn_without_a_prompt_is_a_task_and_so_is_a_failed_one(subject, rig):
    subject.say("Nothing to do.")
    until(lambda: rig.briefs() == ["working", "completed"])
    assert text_of(rig) == "Nothing to do."
    subject.say(400)
    until(lambda: rig.briefs()[2:] == ["working", "failed"])
    assert "No credit" in str(rig.statuses()[-1])


async def test_a_late_connector_shows_the_diff_and_its_answer_closes_the_dialog(idle, bridge):
    (idle.directory / "old.txt").write_text("before\n")
    (idle.directory / "gone.txt").write_text("stale\n")
    idle.agent.start()
    idle.say([call("exec_command", cmd=PATCH)])
    idle.terminal.sees("Would you like to")
    idle.connect()
    shown = idle.details()
    assert sorted(file["change"] for file in shown["files"]) == ["add", "delete", "move"]
    assert {"+fresh", "-before", "+after"} <= set(shown["diff"].splitlines())
    assert "Deletes a file of 1 line" in shown["display_message"]
    await bridge.answer(idle.asked(), "once", **PATIENT)
    assert idle.outcome() == (["once"], {"marker"})
    assert (idle.directory / "new.txt").read_text() == "after\n"
    until(lambda: "Would you like to" not in idle.terminal.screen())


async def test_a_late_approval_undoes_nothing_that_was_written_meanwhile(subject, bridge):
    (file := subject.directory / "notes").write_text("one\n")
    subject.say(patch("*** Update File: notes", "@@", "-one", "+two"))
    request = subject.asked()
    file.write_text("one\nmy work\n")
    await bridge.answer(request, "once", **PATIENT)
    assert subject.outcome()[0] == ["once"]
    assert file.read_text() == "two\nmy work\n"


async def test_each_change_says_what_it_would_lose_and_shows_no_secret(subject, rig, bridge):
    (subject.directory / ".env").write_text("KEY=hunter2\nDEBUG=0\n")
    (subject.directory / "other").write_text("a\n")
    subject.say(
        patch("*** Add File: .env", "+new"),
        patch("*** Delete File: .env"),
        patch("*** Update File: other", "*** Move to: .env", "@@", "-a", "+b"),
        patch("*** Update File: .env", "@@", "-DEBUG=0", "+DEBUG=1"),
    )
    for words in ("Note: Replaces a file of 2", "Deletes a file of 2", "exists. Repl", "+DEBUG=1"):
        await bridge.answer(subject.asked(words), "reject", **PATIENT)
    assert subject.outcome()[0] == ["reject"] * 4
    assert subject.details()["files"][0]["change"] == "edit"
    assert "hunter2" not in json.dumps(rig.log())


async def test_a_file_that_appears_while_its_prompt_waits_is_asked_about_again(subject, bridge):
    subject.say(patch("*** Add File: marker", "+new"))
    request = subject.asked()
    (file := subject.directory / "marker").write_text("mine\n")
    with pytest.raises(errors.RequestExpired, match="changed"):
        await bridge.answer(request, "once", **PATIENT)
    assert file.read_text() == "mine\n"
    await bridge.answer(subject.asked("Replaces a file of 1 line"), "once", **PATIENT)
    assert (subject.outcome()[0], file.read_text()) == (["changed", "once"], "new\n")


@pytest.mark.parametrize("late", [False, True])
async def test_a_huge_patch_is_left_to_the_terminal_and_the_connection_lasts(idle, bridge, late):
    subject = idle
    subject.agent.start() if late else subject.start()
    subject.say(patch("*** Add File: big", *["+" + "x" * 9999] * 900), [Codex.touch("marker")])
    subject.terminal.sees("Would you like to")
    subject.connect()
    until(lambda: subject.connector.logged("a request of the agent's cannot"), timeout=90)
    assert subject.details()["answer_in"] == "terminal"
    subject.choose("y")
    await bridge.answer(subject.asked("touch marker"), "once", **PATIENT)
    assert subject.outcome() == (["replied", "once"], {"marker"})


async def test_input_to_an_allowed_shell_is_asked_for_each_time(subject, bridge):
    why = {"sandbox_permissions": "require_escalated", "justification": "A test"}

    def feed(request):
        session = int(re.findall(r"session ID (\d+)", json.dumps(request))[-1])
        return [call("write_stdin", session_id=session, chars="touch marker\n", yield_time_ms=500)]

    subject.say([call("exec_command", cmd="bash", tty=True, yield_time_ms=300, **why)], feed)
    await bridge.answer(subject.asked(), "always", **PATIENT)
    assert subject.details(1)["replies"] == ["once", "reject"]
    await bridge.answer(subject.asked("touch marker"), "once", **PATIENT)
    assert subject.outcome()[0] == ["always", "once"]


async def test_always_covers_the_same_command_in_the_same_place_and_no_more(subject, bridge):
    (elsewhere := subject.directory / "elsewhere").mkdir()
    same = Codex.touch("marker")
    moved = call("exec_command", **json.loads(same["arguments"]), workdir=str(elsewhere))
    subject.say([same], [same], [Codex.touch("marker marker2")], [moved])
    await bridge.answer(subject.asked(), "always", **PATIENT)
    await bridge.answer(subject.asked("marker2"), "reject", **PATIENT)
    await bridge.answer(subject.asked(str(elsewhere)), "reject", **PATIENT)
    assert subject.outcome() == (["always", "reject", "reject"], {"marker"})
    assert not list(subject.agent.config.glob("rules/*"))


@pytest.mark.parametrize("begin", ["want", "wonder"])
async def test_a_rejections_message_reaches_the_model(subject, bridge, begin):
    subject.want("marker") if begin == "want" else subject.wonder()
    await bridge.answer(subject.asked(), "reject", message="Try the other way", **PATIENT)
    assert subject.outcome()[1] == set()
    assert "Try the other way" in str(subject.script.history)


@pytest.mark.parametrize("reply", ["once", "reject"])
async def test_wider_permissions(subject, bridge, reply):
    wanted = {"file_system": {"write": [str(subject.directory)]}}
    subject.say([call("request_permissions", reason="To save", permissions=wanted)])
    assert subject.details()["replies"] == ["once", "reject"]
    await bridge.answer(subject.asked(f"write {subject.directory}"), reply, **PATIENT)
    assert subject.outcome()[0] == [reply]
    assert (str(subject.directory) in subject.heard()) == (reply == "once")


@pytest.mark.parametrize(
    ("keys", "said"), [(["Down", "Enter"], "replied"), (["Escape"], "canceled")]
)
def test_a_question_ends_in_the_terminal(subject, keys, said):
    subject.wonder()
    subject.asked()
    subject.choose(*keys, dialog="Question 1/1")
    assert subject.outcome()[0] == [said]
    answers = subject.rig.history()[0].get("answers")
    assert answers == ([["SQLite"]] if said == "replied" else None)


async def test_an_mcp_tool_shows_its_arguments_and_its_form(idle, bridge):
    idle.agent.add_mcp_server()
    idle.start()
    idle.say([PAINT], [PAINT], [PAINT])
    assert idle.details()["input"]["arguments"] == {"wall": "north"}

    async def answer(number, *reply, **how):
        idle.details(number)
        request = idle.rig.interrupts("asked")[number]["request_id"]
        await bridge.answer(request, *reply, **how, **PATIENT)

    await answer(0, "reject")
    await answer(1, "always")
    await answer(2, answers=[["blue"]])
    # Nothing of Codex's shows that a form was declined.
    with pytest.raises(errors.AnswerUnconfirmed):
        await answer(3, "reject")
    assert idle.outcome()[0] == ["reject", "always", "replied", "replied"]
    assert "blue" in idle.script.results()[1]
    assert "decline" in idle.script.results()[2]


@pytest.mark.parametrize("idle", [{"model_name": "gpt-6-sol"}], indirect=True)
async def test_async_questions_are_answered_one_by_one(subject, bridge):
    questions = [{"title": "Database?", "options": ["Postgres", "SQLite"]}, {"title": "Name?"}]
    nap = nap_until_told("The user declined to answer.")
    asking = [call("request_user_input_async", questions=questions)]
    subject.say(Introduced("Two things are open.", asking), nap, nap)
    subject.terminal.sees("2 questions")
    await bridge.answer(subject.asked("Database?"), answers=[["SQLite"]], **PATIENT)
    subject.terminal.sees("1 question")
    await bridge.answer(subject.asked("Name?"), "reject", **PATIENT)
    assert subject.outcome()[0] == ["replied", "rejected"]
    assert subject.details(1)["reason_given"] == "Two things are open."
    told = [text for role, text in subject.script.history if role == "user"]
    assert ("SQLite" in told[-2], "declined" in told[-1]) == (True, True)


@pytest.mark.parametrize("idle", [{"model_name": "gpt-6-sol"}], indirect=True)
@pytest.mark.parametrize("rejects", [False, True])
async def test_what_is_said_to_a_busy_model_reaches_it_once(subject, bridge, rejects):
    question = call("request_user_input_async", questions=[{"title": "Name?"}])
    subject.say([question], release := threading.Event())
    until(lambda: len(subject.script.requests) == 2, timeout=60)
    request = subject.asked("Name?")
    if rejects:
        # Codex shows the rejection only once the model has replied.
        with pytest.raises(errors.AnswerUnconfirmed):
            await bridge.answer(request, "reject", message="Quince", **PATIENT)
    else:
        await bridge.answer(request, answers=[["Quince"]], **PATIENT)
    release.set()
    assert subject.outcome()[0] == ["replied"]
    assert str(subject.script.history).count("Quince") == 1


@pytest.mark.parametrize("late", [False, True])
async def test_a_subagent_asks_after_its_parents_turn(idle, rig, bridge, late):
    idle.agent.start() if late else idle.start()
    its_step = Introduced("Its own words.", [Codex.touch("marker")])
    idle.say([spawn(idle, its_step)], "It is on its way.")
    idle.terminal.sees("Would you like to")
    idle.connect()
    await bridge.answer(idle.asked("touch marker"), "once", **PATIENT)
    until((idle.directory / "marker").exists)
    assert idle.outcome() == (["once"], {"marker"})
    assert idle.details()["session_title"] == idle.script.prompt
    assert idle.details()["reason_given"] == "Its own words."


async def test_a_cancel_from_the_bridge_stops_the_turn_and_its_subagent(subject, rig, bridge):
    subject.say([spawn(subject, [Codex.touch("marker")])], release := threading.Event())
    request = subject.asked()
    subject.terminal.sees("Would you like to")
    cancel_from_the_bridge(rig)
    assert subject.outcome() == (["canceled"], set())
    assert rig.briefs()[-1] == "canceled"
    subject.terminal.sees("interrupted")
    release.set()
    with pytest.raises(errors.RequestExpired):
        await bridge.answer(request, "once")


async def test_a_thread_is_left_when_idle_and_joined_again_and_no_log_has_its_words(idle, bridge):
    idle.connect("--log-level", "debug")
    idle.start()
    idle.say("Nothing to do.")
    until(lambda: idle.connector.logged("left an idle thread"))
    idle.want("marker")
    await bridge.answer(idle.asked(), "once", **PATIENT)
    assert idle.outcome() == (["once"], {"marker"})
    assert text_of(idle.rig) == "Nothing to do.Done."
    assert "touch marker" not in idle.connector.stderr


async def test_a_prompt_outlives_its_terminal(subject, bridge):
    subject.want("marker")
    request = subject.asked()
    subject.terminal.kill()
    await bridge.answer(request, "once", **PATIENT)
    assert subject.outcome() == (["once"], {"marker"})


async def test_a_hung_server_is_not_said_to_have_taken_an_approval(subject, bridge):
    subject.want("marker")
    request = subject.asked()
    os.kill(subject.agent.server.pid, signal.SIGSTOP)
    with pytest.raises(errors.AnswerUnconfirmed):
        await bridge.answer(request, "once", timeout=3)
    subject.kill_agent()
    assert subject.outcome() == (["runtime_lost"], set())


async def test_it_joins_a_restarted_server(subject, bridge):
    subject.want("marker1")
    subject.asked()
    subject.kill_agent()
    subject.start()
    subject.want("marker2")
    await bridge.answer(subject.asked("marker2"), "once", **PATIENT)
    assert subject.outcome() == (["runtime_lost", "once"], {"marker2"})
