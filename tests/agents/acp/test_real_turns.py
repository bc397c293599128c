"""On the real agents: each wait shows, and a task ends as its turn did, with its last message."""

import threading

import pytest

from interrupt_bridge.agents.acp import checks
from tests.support.agents import real
from tests.support.agents.model import call, choice
from tests.support.output import text_of
from tests.support.waiting import until

pytestmark = pytest.mark.live
AGENTS = [real.Reasonix, real.Gemini, real.Qwen, real.Copilot, real.Codex, real.Claude]


@pytest.mark.parametrize("agent", AGENTS)
def test_a_task_has_the_last_message_and_fails_if_the_model_does(talk, agent):
    talk.start(agent)
    talk.say("All is well.")
    talk.ends_unasked()
    assert talk.last_text() == "All is well."
    talk.say(400)
    until(lambda: "failed" in talk.rig.briefs(), timeout=90)
    assert "No credit" in str(talk.rig.statuses()[-1])


@pytest.mark.parametrize("agent", [real.Claude, real.Qwen])
def test_a_turn_that_the_agent_begins_after_background_work_is_a_task(talk, agent):
    talk.start(agent)
    child = talk.model.script(go := threading.Event())
    waits = "until [ -e gate ]; do sleep 0.1; done; touch d"
    background = call("Bash", command=waits, run_in_background=True)
    if agent is real.Qwen:
        about = {"description": "A subtask", "subagent_type": "general-purpose"}
        background = call("agent", prompt=child.prompt, run_in_background=True, **about)
    talk.say(background, "Started.", "All finished.")
    talk.answer("once")
    until(lambda: "completed" in talk.rig.briefs(), timeout=90)
    go.set()
    (talk.work / "gate").touch()
    until(lambda: talk.rig.briefs().count("completed") == 2, timeout=90)
    assert talk.last_text() == "All finished."


@pytest.mark.parametrize("agent", [real.Qwen, real.Copilot])
def test_a_subagents_prompt_is_shown_as_one(talk, agent):
    talk.start(agent)
    about = {"description": "A subtask", "prompt": talk.model.script([agent.touch("d")]).prompt}
    if agent is real.Qwen:
        talk.say(call("agent", subagent_type="general-purpose", run_in_background=False, **about))
        talk.answer("once")
    else:
        talk.say(call("task", name="sub", agent_type="general-purpose", mode="background", **about))
    assert talk.answer("once")["command"] == "touch d"
    assert "subagent" in talk.rig.interrupts("asked")[-1]
    talk.ends_unasked()
    assert talk.files() == "abcd"


async def test_qwens_questions_take_several_choices_and_a_persons_own_words(talk, bridge):
    talk.start(real.Qwen)
    questions = [choice("Checks?", "Lint", "Tests"), choice("Database?", "Postgres", "SQLite")]
    for each, several in zip(questions, (True, False), strict=True):
        each["multiSelect"] = several
        del each["multiple"]
    script = talk.say(call("ask_user_question", questions=questions))
    (asked,) = until(lambda: talk.rig.interrupts("asked"), timeout=90)
    assert asked["details"]["display_message"].startswith("Checks? Database?\n")
    await bridge.answer(asked["request_id"], answers=[["Lint", "Tests"], ["Redis"]], timeout=60)
    (told,) = until(script.results, timeout=90)
    assert ("Lint, Tests" in told, "Redis" in told) == (True, True)


def test_codexs_offer_to_implement_its_plan_waits_in_the_task(talk):
    talk.start(real.Codex)
    place = "--directory", talk.work, "--context", "talk"
    assert talk.rig.run("send", "/plan", *place).returncode == 0
    talk.turns += 1
    talk.say("<proposed_plan>\n# Drop it\n</proposed_plan>")
    assert talk.answer("reject")["input"]["plan"] == "# Drop it\n"
    talk.ends_unasked()


def test_copilots_command_to_allow_all_is_undone(talk):
    talk.start(real.Copilot)
    place = "--directory", talk.work, "--context", "talk"
    assert talk.rig.run("send", "/allow-all", *place).returncode == 0
    until(lambda: "sets that back" in text_of(talk.rig))
    talk.say(real.Copilot.touch("d"))
    assert talk.answer("reject")["command"] == "touch d"


def test_codex_is_signed_in_with_the_key_in_its_environment(talk):
    command = real.Codex.command(talk.home, talk.model, CODEX_API_KEY="dummy")
    real.Codex.require_sign_in(talk.home, talk.model)
    talk.run(command)
    talk.say("Signed in.")
    talk.ends_unasked()
    assert talk.last_text() == "Signed in."


@pytest.mark.parametrize("agent", [real.Gemini, real.Qwen, real.Copilot, real.Codex, real.Claude])
async def test_a_check_tells_whether_it_is_signed_in(talk, agent, monkeypatch):
    monkeypatch.chdir(talk.work)
    command = agent.command(talk.home, talk.model)
    assert [each for each in await checks.check(command, {}) if not each.ok] == []
    keys = ("GEMINI_API", "GOOGLE_GEMINI", "OPENAI_", "ANTHROPIC_API", "COPILOT_OFF", "COPILOT_PRO")
    real.Codex.require_sign_in(talk.home, talk.model)
    findings = await checks.check([word for word in command if not word.startswith(keys)], {})
    assert [each.text for each in findings if not each.ok] == ["it is not signed in"]
