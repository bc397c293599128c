"""Notices of tasks that have finished or failed, and of runtimes that have gone offline."""

import signal

import pytest

from interrupt_bridge.events.builders import LOST, OFFLINE, STOPPED
from interrupt_bridge.notify.inert import inert
from tests.agents.acp.support import scripted
from tests.conformance.own_agent import OwnAgent
from tests.conformance.subject import SHORT_LEASE, SOON_LOST
from tests.notify.conftest import place
from tests.support import events as e
from tests.support.waiting import until

INBOX = "https://inbox.example.com/inbox"


def told(rig, receiver):
    """The title of each notice, once the notifier has dealt with the whole log."""
    rig.settle()
    until(lambda: place(rig)["cursor"].encode() == rig.redis.hget(rig.key("meta"), "offset"))
    return [each.json["title"] for each in receiver.taken]


def lost(rig, runtime, message):
    ending = e.ended("t")
    ending["properties"]["message"] = message
    rig.send(e.busy(), ending, runtime=runtime, task_id="t")


def test_by_default_a_success_is_told_only_if_the_bridge_began_it(rig, receiver, start, tmp_path):
    start("--notify-after", "1h")
    until(rig.start("acp", "--runtime", "bot", "--", *scripted(tmp_path)).ready)
    rig.send(e.asked("holds nothing back", "waits"), e.busy("typed"), e.idle("typed"))
    rig.send(e.busy("canceled"), e.abort("canceled"))
    assert rig.run("send", "hi", "--runtime", "bot", "--directory", tmp_path).returncode == 0
    message = receiver.wait().json
    assert message["title"] == f"bot in {inert(tmp_path.name)} has finished"
    assert message["message"].startswith(f"Its task is done.\n{INBOX}#sessions?runtime=bot&")
    rig.send(e.busy(), e.error(message="s3cret"), e.idle(), directory="/srv/shop")
    message = receiver.wait(2).json
    assert (message["title"], message["message"]) == (
        "default in shop has failed",
        f"Its task failed.\n{INBOX}#sessions?runtime=default&session_id=ses_1&stream={rig.stream}",
    )


def test_while_away_is_on_a_turn_begun_in_a_terminal_is_told_too(rig, receiver, start):
    start()
    for name in ("left", "at-desk"):
        rig.connect_by_hand(name)
    assert rig.run("away", "on", "--runtime", "left").returncode == 0
    for name in ("left", "at-desk"):
        rig.send(e.busy(), e.idle(), runtime=name)
    assert receiver.wait().json["title"] == "left has finished"
    assert rig.run("away", "off").returncode == 0
    rig.send(e.busy(), e.idle(), runtime="left")
    assert told(rig, receiver) == ["left has finished"]


def test_named_kinds_alone_are_told_in_one_message_and_no_subagents_end(rig, receiver, start):
    start("--notify-after", 0, "--notify-details", env={"BRIDGE_NOTIFY_ON": "Finished, failed"})
    early = e.busy("child"), e.created("child", "root"), e.error("child"), e.idle("child")
    known = e.created("second", "root"), e.busy("second"), e.idle("second")
    words = [e.part(f"t{n}", "text", "m", "root", text=t) for n, t in enumerate(["A", "All\ndone"])]
    others = (event for n in range(6) for event in (e.busy(f"s{n}"), e.idle(f"s{n}")))
    failure = e.busy("bad"), e.error("bad"), e.idle("bad")
    rig.send(
        e.busy("root"), *early, *known, *words, e.idle("root"), *others, *failure, e.asked("p")
    )
    assert told(rig, receiver) == ["8 tasks have ended: 1 failed, 7 finished"]
    lines = receiver.taken[0].json["message"].splitlines()
    assert lines[:2] == ["default: Failed: Boom", "default: All done"]
    assert lines[-2:] == ["And 3 more.", INBOX]


def test_an_ending_is_told_once_across_replicas_though_an_earlier_prompt_is_not_due(
    rig, receiver, start
):
    first, standby = (start("--notify-after", "1h", "--notify-private") for _ in range(2))
    rig.send(e.asked("p1", "waits"), e.busy(), e.error(), e.idle(), directory="/srv/shop")
    assert receiver.wait().json["title"] == "An agent has failed"
    until(lambda: place(rig)["told"])
    standby.stop()
    first.stop()
    start("--notify-after", 0)
    assert told(rig, receiver) == ["An agent has failed", "default in shop is waiting"]
    assert b"shop" not in receiver.taken[0].body


def test_what_comes_due_while_the_service_is_down_joins_one_message(rig, receiver, start):
    receiver.down = 503, {}
    start("--notify-after", 0)
    for number in (1, 2):
        rig.send(e.busy(), e.error(), e.idle())
        until(
            lambda n=number: receiver.attempts and n - 1 <= receiver.attempts[-1].body.count(b"2 t")
        )
    receiver.down = None
    assert told(rig, receiver) == ["2 tasks have failed"]


def test_lost_work_is_a_failure_if_no_offline_notice_covers_it(rig, receiver, start):
    start()
    lost(rig, "crashed", LOST)
    lost(rig, "back-already", OFFLINE)
    assert told(rig, receiver) == ["2 tasks have failed"]


def test_a_stop_with_open_work_is_a_failure_for_one_who_hears_of_nothing_else(rig, receiver, start):
    start("--notify-on", "failed")
    lost(rig, "laptop", STOPPED)
    assert told(rig, receiver) == ["laptop has failed"]


class TestOffline:
    @pytest.fixture
    def rig(self, rig):
        rig.env |= SHORT_LEASE | SOON_LOST
        return rig

    @pytest.mark.live
    def test_a_vanished_runtime_is_told_once_and_its_failure_is_not(
        self, rig, receiver, start, tmp_path
    ):
        first, _ = (start("--notify-on", "offline,failed") for _ in range(2))
        (agent := OwnAgent(rig, tmp_path)).want("marker")
        agent.asked()
        agent.process.send(signal.SIGKILL)
        title = "own is offline, and was waiting for permission to use shell"
        assert receiver.wait().json["title"] == title
        assert (told(rig, receiver), rig.briefs()[-1]) == ([title], "failed")
        assert b"marker" not in receiver.taken[0].body
        first.stop()
        lost(rig, "later", LOST)
        assert told(rig, receiver) == [title, "later has failed"]

    @pytest.mark.live
    def test_one_outage_is_one_message_and_idle_or_restarted_runtimes_are_not_in_it(
        self, rig, receiver, start
    ):
        start("--notify-after", "1h", "--notify-details")
        rig.send(e.asked("p1", patterns=["make deploy"]), runtime="ada")
        for name in ("grace", "restarts"):
            rig.send(e.busy(), runtime=name)
        rig.settle()
        now = rig.redis.time()[0] * 1000
        for name in ("ada", "grace", "idle"):
            rig.connect_by_hand(name, until=now, holds_prompts=name != "ada")
        rig.connect_by_hand("stopped-idle", until=now, stopped=True)
        rig.connect_by_hand("restarts", until=now, stopped=True, holds_prompts=True)
        until(lambda: rig.briefs().count("failed") == 2)
        rig.connect_by_hand("restarts")
        message = receiver.wait().json
        assert message["title"] == "2 agents are offline"
        assert message["message"].splitlines()[:2] == [
            "ada: It was waiting for permission to use bash. Allow bash: make deploy",
            "grace: It was working.",
        ]
        until(lambda: place(rig)["told"])
        assert len(receiver.attempts) == 1

    @pytest.mark.live
    def test_a_runtime_that_is_shut_down_with_work_open_and_stays_away_is_told(
        self, rig, receiver, start
    ):
        start()
        left = {"tasks": 2, "prompts": 0, "first_prompts": []}
        now = rig.redis.time()[0] * 1000
        rig.connect_by_hand("laptop", until=now, stopped=True, left_open=left)
        message = receiver.wait().json
        assert message["title"] == "laptop is offline, and was working"
        assert message["message"] == f"It had 2 tasks open.\n{INBOX}"
