"""Whatever is cut or killed, every prompt appears once and is resolved once."""

import asyncio
import signal
import threading

import pytest

from interrupt_bridge import errors
from interrupt_bridge.connector.reconcile.server import AT_ONCE
from tests.agents.opencode.live import Live
from tests.agents.opencode.server import OpenCode
from tests.support import events as e
from tests.support.agents.model import ask, bash, choice, delegate
from tests.support.proxy import Proxy
from tests.support.rig import Rig
from tests.support.waiting import eventually, until

TOUCH = [bash("touch marker")]
APPROVED = ["asked", "resolved replied once", "completed"]


def approve(live):
    done = live.rig.run("answer", live.asked()["request_id"], "once")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("asker", ["root", "subagent", "v2"])
def test_an_ask_made_while_the_stream_is_cut_is_published(live, asker):
    live.cut_events()
    if asker == "v2":
        live.begin_v2(TOUCH)
        until(lambda: live.call("GET", f"/api/session/{live.session}/permission")["data"])
    else:
        live.begin(TOUCH if asker == "root" else [delegate(live.script(TOUCH).prompt)])
        live.listed()
    live.mend_events()
    assert ("subagent" in live.asked()) == (asker == "subagent")
    assert live.rig.statuses()[0]["statusUpdate"]["contextId"] == live.session
    approve(live)
    assert live.story() == APPROVED
    assert live.ran()


@pytest.mark.parametrize(("last", "state"), [("All done.", "completed"), (400, "failed")])
def test_a_reply_and_an_idle_during_a_cut_end_the_prompt_and_the_task(live, last, state):
    live.begin(TOUCH, last)
    request = live.asked()["request_id"]
    live.cut_events()
    live.call("POST", f"/permission/{request}/reply", {"reply": "once"})
    until(lambda: not live.call("GET", "/session/status"))
    live.mend_events()
    assert live.story() == ["working", "asked", "resolved replied once", state]
    assert ("All done." if state == "completed" else "No credit") in str(live.rig.log()[-2:])


def test_each_prompt_of_a_gap_is_recorded_as_its_own_call_shows(live):
    steps = [bash("touch marker"), bash("touch slow; sleep 300"), bash("touch other")]
    live.begin([*steps, ask(choice("Database?", "Postgres", "SQLite"))])
    live.asked(4)
    ids = {i["details"].get("command"): i["request_id"] for i in live.rig.interrupts("asked")}
    live.cut_events()
    live.call("POST", f"/question/{ids[None]}/reply", {"answers": [["SQLite"]]})
    replies = {"touch marker": "once", "touch slow; sleep 300": "once", "touch other": "reject"}
    for command, reply in replies.items():
        live.call("POST", f"/permission/{ids[command]}/reply", {"reply": reply})
    until(lambda: live.ran() and live.ran("slow"))
    live.mend_events()
    until(lambda: len(live.rig.interrupts("resolved")) == 4)
    resolved = {i["request_id"]: i for i in live.rig.interrupts("resolved")}
    assert {command: resolved[ids[command]].get("reply") for command in replies} == replies
    assert resolved[ids[None]]["resolution"] == "replied"


def test_a_v2_prompt_that_is_approved_during_a_gap_is_recorded_so(live):
    live.begin_v2(TOUCH)
    request = live.asked()["request_id"]
    live.cut_events()
    live.call("POST", f"/api/session/{live.session}/permission/{request}/reply", {"reply": "once"})
    until(live.ran)
    live.mend_events()
    assert live.story() == APPROVED


@pytest.mark.parametrize("how", ["POST /session/{}/abort", "DELETE /session/{}"])
def test_what_opencode_still_lists_after_an_abort_is_never_opened(live, how):
    live.cut_events()
    live.begin(TOUCH)
    live.listed()
    live.call(*how.format(live.session).split())
    live.begin([bash("touch second")])
    live.listed(2)
    live.mend_events()
    assert live.asked()["details"]["command"] == "touch second"
    approve(live)
    assert live.story() == APPROVED


def test_a_standby_takes_over_from_a_killed_connector(live):
    standby = live.start_connector()
    assert standby.logged("standing by")
    live.begin(TOUCH)
    live.asked()
    assert standby.metric("bridge_connector_events_total") == 0
    live.connector.kill()
    until(lambda: standby.metric("bridge_connector_active"))
    approve(live)
    assert live.story() == ["working", *APPROVED]


def test_a_paused_connector_that_lost_its_lease_appends_nothing_more(live):
    standby = live.start_connector()
    live.connector.send(signal.SIGSTOP)
    until(lambda: standby.metric("bridge_connector_active"))
    live.begin(TOUCH)
    approve(live)
    live.story()
    live.connector.send(signal.SIGCONT)
    until(lambda: live.connector.logged("standing by"))
    events = [fields[b"event"] for _, fields in live.rig.redis.xrange(live.rig.stream)]
    assert sum(b'"type":"permission.asked"' in event for event in events) == 1


def test_a_killed_worker_loses_nothing(live):
    live.begin(TOUCH)
    live.asked()
    live.worker.kill()
    live.rig.worker()
    approve(live)
    assert live.story() == ["working", *APPROVED]


async def test_a_killed_opencode_expires_its_prompt_once_it_is_back(rig, model, tmp_path):
    opencode = OpenCode(tmp_path, model).start()
    try:
        with Live(rig, opencode, opencode.directory) as live:
            live.begin(TOUCH)
            request = live.asked()["request_id"]
            opencode.kill()
            until(lambda: "offline" in rig.run("status").stdout)
            async with rig.client() as bridge:
                with pytest.raises(errors.RuntimeOffline):
                    await bridge.answer(request, "once")
            opencode.start()
            assert live.story() == ["working", "asked", "resolved expired runtime_lost", "failed"]
    finally:
        opencode.kill()


def test_silence_and_a_clean_end_of_the_stream_both_reconnect(live):
    live.begin(TOUCH)
    live.asked()
    live.connector.stop()
    connector = live.start_connector("--heartbeat-timeout", 0.5)
    connects = connector.metric("bridge_connector_connects_total")
    until(lambda: connector.metric("bridge_connector_connects_total") > connects + 1)
    connector.stop()

    with Proxy(live.opencode.port) as ending:
        connector = live.rig.start("opencode", "--url", f"http://127.0.0.1:{ending.port}")
        # One that stands by is ready too, and has no stream to end.
        until(lambda: connector.logged("connected"))
        ending.inject(b"/global/event", b"0\r\n\r\n")
        until(lambda: connector.metric("bridge_connector_connects_total") == 2)
        assert "ended its event stream" in connector.stderr
        approve(live)
        assert live.story() == ["working", *APPROVED]


def test_events_are_buffered_while_redis_is_down(start_redis, opencode, tmp_path):
    server = start_redis("appendonly yes", "appendfsync always")
    with Rig(server.url) as rig, Live(rig, opencode, tmp_path) as live:
        live.begin(go := threading.Event())
        until(lambda: rig.briefs() == ["working"], timeout=60)
        server.kill()
        go.set()
        until(lambda: not live.call("GET", "/session/status"))
        live.begin(TOUCH)
        live.call("POST", f"/permission/{live.listed()[0]}/reply", {"reply": "once"})
        until(lambda: not live.call("GET", "/session/status"))
        assert live.connector.metric("bridge_connector_buffered") > 0
        assert not live.connector.ready()
        server.start()
        rig.redis.connection_pool.disconnect()
        until(lambda: rig.briefs().count("completed") == 2, timeout=60)
        story = live.story()
        story.remove("completed")  # The first session's idle may be held past the second's start.
        assert story == ["working", "working", *APPROVED]


def test_other_runtimes_prompts_are_left_alone(live):
    live.connector.stop()
    live.rig.send(e.asked("theirs"), runtime="other")
    live.rig.send(e.asked("vanished"))
    live.start_connector()
    until(lambda: live.rig.interrupts("resolved"))
    assert [i["request_id"] for i in live.rig.interrupts("resolved")] == ["vanished"]


def test_a_project_with_a_broken_configuration_stops_no_other(live, tmp_path):
    live.cut_events()
    live.opencode.request("POST", "/session", {}, tmp_path)
    (tmp_path / "opencode.json").write_text('{"permission": {"bash": "aks"}}')
    live.opencode.request("POST", "/instance/dispose", directory=tmp_path)
    live.begin(TOUCH)
    live.listed()
    live.mend_events()
    approve(live)
    assert live.story() == APPROVED
    until(
        lambda: (
            str(tmp_path) in [each["directory"] for each in live.connector.logged("a directory")]
        )
    )
    (tmp_path / "opencode.json").unlink()


async def test_an_answer_whose_receipt_is_lost_is_confirmed_by_its_stored_call(live):
    live.begin(TOUCH)
    request = live.asked()["request_id"]

    def break_everything(sent):
        if b'"reply":"once"' not in sent:
            return False
        live.proxy.refuse = b"/global/event"
        live.proxy.cut(b"/global/event")
        return True

    live.proxy.lose_reply_to = break_everything
    async with live.rig.client() as bridge:
        answering = asyncio.create_task(bridge.answer(request, "once", timeout=60))
        await eventually(live.ran)
        live.mend_events()
        await answering
    assert live.story() == ["working", "asked", "resolved replied once", "completed"]


def test_an_open_tasks_ask_does_not_wait_for_slow_projects(live, tmp_path):
    live.begin([bash("touch first")], TOUCH)
    first = live.asked()["request_id"]
    live.cut_events()
    live.call("POST", f"/permission/{first}/reply", {"reply": "once"})
    until(lambda: [r for r in live.call("GET", "/permission") if r["id"] != first], timeout=60)
    for number in range(14):
        (project := tmp_path / f"slow-project-{number}").mkdir()
        live.opencode.request("POST", "/session", {}, project)
    held, go = [], threading.Event()

    def hold(sent):
        if b"slow-project" in sent:
            held.append(sent)
            go.wait(60)

    live.proxy.lose_reply_to = hold
    live.mend_events()
    try:
        assert live.asked(2)["details"]["command"] == "touch marker"
        until(lambda: live.rig.interrupts("resolved"))
        until(lambda: len(held) == AT_ONCE)
        assert "slow-project" not in str(live.connector.logged("a directory"))
    finally:
        go.set()


def test_a_directory_whose_requests_break_off_stops_no_other(live, tmp_path):
    live.cut_events()
    live.begin(TOUCH)
    live.listed()
    (project := tmp_path / "breaks-off").mkdir()
    live.opencode.prompt(live.script([bash("touch other")]), directory=project)
    until(lambda: live.opencode.request("GET", "/permission", directory=project), timeout=60)
    live.proxy.refuse = b"breaks-off"
    assert live.asked()["details"]["command"] == "touch marker"
    until(lambda: "breaks-off" in str(live.connector.logged("a directory")))
    live.proxy.refuse = None
    assert live.asked(2)["details"]["command"] == "touch other"
    live.opencode.request("POST", "/instance/dispose", directory=project)
