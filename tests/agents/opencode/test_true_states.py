"""What the bridge says of an answer or a task is what happened in OpenCode."""

import asyncio
import threading
from contextlib import closing

import pytest

from interrupt_bridge import errors
from interrupt_bridge.connector.executor import AT_ONCE
from tests.agents.opencode.server import OpenCode
from tests.support.a2a import send, start_gateway
from tests.support.agents.model import ask, bash, call, choice
from tests.support.output import text_of
from tests.support.waiting import until

TOUCH = [bash("touch marker")]
GLOB = [call("glob", pattern="*.py")]


def list_fails(live):
    where = {"directory": str(live.directory)}
    return live.opencode.http.get("/permission", params=where).status_code == 400


@pytest.mark.parametrize("begin", ["begin", "begin_v2"])
async def test_prompts_are_answered_while_opencodes_list_fails(live, begin):
    live.configure(permission={"glob": "ask"})
    getattr(live, begin)(GLOB + TOUCH)
    live.asked(2)
    if begin == "begin":
        assert list_fails(live)
        until(lambda: "cannot reconcile" in live.rig.run("status").stdout)
        until(lambda: live.connector.metric("bridge_connector_problems"))
    live.connector.stop()
    live.start_connector()
    async with live.rig.client() as bridge:
        for asked in sorted(live.rig.interrupts("asked"), key=lambda i: i["details"]["permission"]):
            await bridge.answer(asked["request_id"], "once")
    assert live.story()[-1] == "completed"
    assert live.ran()


async def test_a_late_approval_is_refused_while_the_list_fails(live):
    live.configure(permission={"glob": "ask"})
    live.begin(GLOB + TOUCH)
    live.asked(2)
    live.connector.stop()
    live.call("POST", f"/session/{live.session}/abort")
    # The session is busy again, and the bridge has heard of neither.
    live.opencode.prompt(
        script := live.script(go := threading.Event()), live.session, live.directory
    )
    until(lambda: script.requests)
    assert list_fails(live)
    live.start_connector()
    async with live.rig.client() as bridge:
        for asked in live.rig.interrupts("asked"):
            with pytest.raises(errors.RequestExpired):
                await bridge.answer(asked["request_id"], "once")
    go.set()
    assert not live.ran()


@pytest.mark.usefixtures("waits_for_resolution")
async def test_of_two_answers_at_once_only_the_one_that_the_agent_got_succeeds(live):
    where = {"directory": str(live.directory)}
    async with live.rig.client() as bridge:
        for race, head_start in enumerate((0, 0.005, 0.01, 0.02, 0.04, 0.08), 1):
            live.begin([ask(choice("Database?", "Postgres", "SQLite"))])
            request = live.asked(race)["request_id"]
            ours = asyncio.create_task(bridge.answer(request, answers=[["SQLite"]]))
            await asyncio.sleep(head_start)
            path, body = f"/question/{request}/reply", {"answers": [["Postgres"]]}
            await asyncio.to_thread(live.opencode.http.post, path, json=body, params=where)
            (outcome,) = await asyncio.gather(ours, return_exceptions=True)
            won = "SQLite" in until(live.latest.results)[0]
            assert type(outcome) is (type(None) if won else errors.AlreadyAnswered)


async def test_an_answer_goes_ahead_of_queued_messages(live):
    gateway = start_gateway(live.rig, "--directory", live.directory)
    live.begin(TOUCH)
    request = live.asked()["request_id"]
    live.proxy.hold = b"/prompt_async"
    for _ in range(5 * AT_ONCE["prompt"]):
        send(gateway)
    until(lambda: live.proxy.held)
    async with live.rig.client() as bridge:
        await bridge.answer(request, "once", timeout=60)
    assert any(command["kind"] == "prompt" for command in live.rig.commands())
    live.connector.stop()


def test_a_second_server_under_the_same_name_is_refused_and_touches_nothing(live, model, tmp_path):
    live.begin(TOUCH)
    request = live.asked()["request_id"]
    with closing(OpenCode(tmp_path, model).start()) as other:
        for first_is_up in (True, False):
            if not first_is_up:
                live.connector.stop()
            second = live.rig.start("opencode", "--url", other.url)
            assert second.process.wait(timeout=60) == 1
            assert "'default' is taken" in second.stderr
    live.start_connector()
    assert live.rig.run("answer", request, "once").returncode == 0
    assert live.story() == ["working", "asked", "resolved replied once", "completed"]


def test_a_second_server_with_the_same_files_is_refused_too(live, model):
    live.begin(TOUCH)
    live.asked()
    live.connector.stop()
    with closing(OpenCode(live.opencode.home, model).start()) as twin:
        assert live.rig.start("opencode", "--url", twin.url).process.wait(timeout=60) == 1
    assert live.rig.interrupts("resolved") == []


def test_a_turn_that_crashes_has_failed(live):
    gateway = start_gateway(live.rig, "--directory", live.directory)
    send(gateway, metadata={"opencode": {"directory": str(live.directory / "missing")}})
    assert live.story() == ["working", "failed"]
    assert "missing" in live.last_message()


def test_a_retry_shows_its_reason_once(live):
    live.begin(429)
    until(lambda: len(live.latest.requests) > 2, timeout=90)
    assert live.rig.briefs() == ["working", "working"]
    assert live.last_message() == "Retrying: No credit"


def test_a_compactions_summary_is_not_the_agents_text(live):
    live.begin([call("glob", pattern="[fills the context]")])
    assert live.story()[-1] == "completed"
    messages = live.call("GET", f"/session/{live.session}/message")
    (summary,) = (message for message in messages if message["info"].get("summary") is True)
    assert summary["parts"]
    assert not any(part["id"] in live.output() for part in summary["parts"])
    assert "Hello." in live.output()


def test_a_long_turn_during_a_gap_is_recovered_whole(live):
    live.begin(TOUCH, *([call("glob", pattern=f"step{n}.py")] for n in range(26)))
    request = live.asked()["request_id"]
    live.cut_events()
    live.call("POST", f"/permission/{request}/reply", {"reply": "once"})
    until(lambda: not live.call("GET", "/session/status"), timeout=120)
    live.mend_events()
    assert live.story()[-1] == "completed"
    output = live.output()
    assert [n for n in range(26) if f"step{n}.py" not in output] == []


def test_a_background_subagents_prompt_outlasts_its_parents_turn(live):
    child = live.script(TOUCH)
    work = call(
        "task", description="A", prompt=child.prompt, subagent_type="general", background=True
    )
    live.begin([work], "Started.", "All finished.")
    request = live.asked()["request_id"]
    until(lambda: text_of(live.rig) and live.session not in live.call("GET", "/session/status"))
    assert live.rig.run("answer", request, "once").returncode == 0
    until(lambda: text_of(live.rig) == "Started.All finished.")
    assert (live.story()[-1], live.ran()) == ("completed", True)
