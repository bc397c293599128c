"""Sessions as they are listed: their order, their state, and how long they are kept."""

import json

import pytest

from interrupt_bridge.client.sessions import Sessions
from interrupt_bridge.errors import SettingError
from interrupt_bridge.store.keys import Keys
from tests.support import events as e
from tests.support.waiting import until


async def states(bridge):
    return {each.session_id: each.state async for each in bridge.sessions()}


async def test_each_root_session_has_its_true_state(rig, bridge):
    rig.worker()
    rig.send(e.busy("works"), e.created("child", "works"), e.asked("p0", "child"), e.replied("p0"))
    rig.send(e.asked("p1", "waits"), e.busy("late child"), e.created("late child", "waits"))
    rig.send(e.busy("rests"), e.text("a", "Go on?", "rests"), e.idle("rests"))
    rig.send(e.busy("fails"), e.error("fails"), e.idle("fails"))
    rig.send(e.busy("deleted"), e.deleted("deleted"), e.asked("p2", "deleted"))
    rig.send(e.started("t"), e.ended("t", "t", reason="undelivered"), task_id="t")
    rig.connect_by_hand("laptop", until=1)
    rig.send(e.asked("p3", "asleep"), runtime="laptop")
    rig.settle()
    assert await states(bridge) == {
        "works": "working",
        "waits": "waiting",
        "rests": "idle",
        "fails": "failed",
        "asleep": "offline",
    }
    listed = {each.session_id: each async for each in bridge.sessions("default")}
    assert (listed["rests"].last_message, listed["fails"].error) == ("Go on?", "Boom")
    assert "asleep" not in listed


async def test_pages_hold_each_visible_session_once_and_newest_first(rig, bridge):
    # Entries with one time, so that pages end among sessions that only their ids set in order.
    now = rig.redis.time()[0] * 1000 - 5000
    made = [(now + number // 8, f"r{number % 5}", f"é{number}") for number in range(30)]
    for number, (at, runtime, session) in enumerate(made):
        rig.redis.xadd(rig.stream, e.entry(e.busy(session), runtime=runtime), f"{at}-{number}")
    rig.worker()
    rig.settle()
    sessions = Sessions(bridge.scope.within(lambda _, runtime: runtime != "r2"))
    for limit in (1, 2, 7, 24):
        seen, after = [], None
        while (page := await sessions.page(None, after, limit)).sessions:
            seen += [each.session_id for each in page.sessions]
            if not (after := page.next):
                break
        assert seen == [name for _, runtime, name in sorted(made, reverse=True) if runtime != "r2"]
    with pytest.raises(SettingError, match="after"):
        await sessions.page(None, "é", 5)


async def test_a_typed_message_is_out_of_a_subscribers_reach_and_is_forgotten_in_time(rig, bridge):
    rig.worker("--dedup-window", "1s")
    rig.send(e.busy(), e.typed("hunter2"))
    rig.settle()
    stored = rig.redis.hgetall(rig.key("messages")), rig.redis.hgetall(rig.key("state")), rig.log()
    assert ["hunter2" in repr(each) for each in stored] == [True, False, False]
    rig.send(e.idle())
    until(lambda: rig.redis.hlen(rig.key("messages")) == rig.redis.zcard(rig.key("sessions")) == 1)
    assert await states(bridge) == {}


def test_a_reply_goes_to_the_terminals_session_or_nowhere(rig):
    rig.worker()
    rig.connect_by_hand("other")
    rig.connect_by_hand("desk", until=1)
    rig.send(e.busy(), e.idle(), runtime="desk")
    rig.settle()
    reply = "send", "Yes", "--no-wait", "--context", e.ROOT
    assert "not connected" in rig.run(*reply).stderr
    assert "is a session of 'desk'" in rig.run(*reply, "--runtime", "other").stderr
    rig.connect_by_hand("desk", prompt_fields=["same_session"])
    assert rig.run(*reply).returncode == 0
    (command,) = rig.commands("desk")
    assert (command["session_id"], command["same_session"]) == (e.ROOT, True)
    assert rig.commands("other") == []


def test_the_variable_names_the_runtime_only_of_a_new_context(rig):
    rig.worker()
    for name in ("desk", "other"):
        rig.connect_by_hand(name)
    send = "send", "Go", "--no-wait", "--context", "cart"
    task = rig.run(*send, env={"BRIDGE_RUNTIME": "desk"}).stdout.strip()
    rig.redis.set(Keys(rig.stream).context("desk", "cart"), e.ROOT)  # As a connector does.
    rig.send(e.started(), e.busy(), e.idle(), runtime="desk", task_id=task, context_id="cart")
    rig.settle()
    assert rig.run(*send, env={"BRIDGE_RUNTIME": "other"}).returncode == 0
    assert [len(rig.commands(name)) for name in ("desk", "other")] == [2, 0]


def test_the_commands_list_sessions_and_set_away(rig, either_way):
    rig.worker()
    rig.connect_by_hand()
    rig.send(e.created(e.ROOT, title="Cart\x1b[2J"), e.busy(), e.text("a", "Go on?"), e.idle())
    rig.settle()
    table = rig.run("sessions").stdout
    assert all(word in table for word in ("idle", e.ROOT, "Go on?"))
    assert "\x1b" not in table
    assert json.loads(rig.run("sessions", "--json").stdout)["context_id"] == e.ROOT
    assert rig.run("away", "on", "--runtime", "nobody").returncode == 2
    assert rig.run("away", "on").stdout == "Away is on for default.\n"
    assert json.loads(rig.run("status", "--json").stdout)["runtimes"]["default"]["away"] is True
