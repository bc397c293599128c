"""OpenCode would still run the command of an aborted turn, if it were approved."""

import signal

import pytest

from interrupt_bridge import errors
from tests.support.agents.model import bash
from tests.support.waiting import until

TOUCH = [bash("touch marker")]
CANCELED = ["working", "asked", "resolved expired canceled", "canceled"]


def watch_approvals(live):
    approvals = []
    approving = b'"reply":"once"', b'"reply":"always"'
    live.proxy.lose_reply_to = lambda sent: (
        any(a in sent for a in approving) and approvals.append(sent)
    )
    return approvals


@pytest.mark.parametrize("worker_stopped", [False, True])
@pytest.mark.parametrize("how", ["POST /session/{}/abort", "DELETE /session/{}"])
async def test_abort_then_approve_is_refused(live, how, worker_stopped):
    approvals = watch_approvals(live)
    live.begin(TOUCH)
    request = live.asked()["request_id"]
    if worker_stopped:
        live.worker.stop()
    live.call(*how.format(live.session).split())
    async with live.rig.client() as bridge:
        with pytest.raises(errors.RequestExpired):
            await bridge.answer(request, "once")
    if worker_stopped:
        live.rig.worker()
    assert live.story() == CANCELED
    # An aborted turn's request is cleared away. A deleted session's is best left asleep.
    live.listed(0 if "abort" in how else 1)
    assert (approvals, live.ran()) == ([], False)


@pytest.mark.parametrize("stopped", ["worker", "connector"])
async def test_an_approval_queued_before_the_abort_is_dropped(live, stopped):
    approvals = watch_approvals(live)
    live.begin(TOUCH)
    request = live.asked()["request_id"]
    process = getattr(live, stopped)
    process.send(signal.SIGSTOP)
    if stopped == "worker":
        # With nothing left to apply, the connector would have no reason to wait for the worker.
        length = live.rig.redis.xlen(live.rig.stream)
        live.call("POST", "/session", {})
        until(lambda: live.rig.redis.xlen(live.rig.stream) > length)
    async with live.rig.client() as bridge:
        with pytest.raises(errors.AnswerUnconfirmed):
            await bridge.answer(request, "once", timeout=0.5)
    live.call("POST", f"/session/{live.session}/abort")
    process.send(signal.SIGCONT)
    assert live.story() == CANCELED
    until(lambda: live.connector.metric("bridge_connector_commands_total", outcome="refused"))
    assert (approvals, live.ran()) == ([], False)


async def test_always_does_not_reach_back_to_an_aborted_turn(live):
    live.begin(TOUCH)
    live.asked()
    live.connector.stop()
    live.call("POST", f"/session/{live.session}/abort")
    live.opencode.prompt(live.script([bash("touch second")]), live.session, live.directory)
    stale, fresh = live.listed(2)
    live.start_connector()
    assert live.asked(2)["request_id"] == fresh
    until(lambda: live.rig.interrupts("resolved"))
    async with live.rig.client() as bridge:
        await bridge.answer(fresh, "always")
    live.story()
    resolved = {
        i["request_id"]: i.get("reply") or i["reason"] for i in live.rig.interrupts("resolved")
    }
    assert resolved == {stale: "canceled", fresh: "once"}
    assert (live.ran(), live.ran("second")) == (False, True)


def test_a_prompt_past_its_deadline_is_rejected_in_opencode(live):
    live.worker.stop()
    live.rig.worker("--interrupt-ttl", 1)
    live.begin(TOUCH)
    assert live.story() == ["working", "asked", "resolved expired deadline", "completed"]
    assert (live.call("GET", "/permission"), live.ran()) == ([], False)
    assert "went unanswered" in live.last_message()
    assert len(live.latest.requests) == 1


@pytest.mark.parametrize("restart", [False, True])
def test_a_deadline_leaves_the_sessions_other_prompt_waiting(live, restart):
    live.begin([bash("touch late"), bash("touch marker")])
    live.asked(2)
    ids = {i["details"]["command"]: i["request_id"] for i in live.rig.interrupts("asked")}
    assert "any other permission that waits" in live.asked()["details"]["reject_means"]
    pending = live.rig.key("pending")
    (late,) = (k for k in live.rig.redis.zrange(pending, 0, -1) if ids["touch late"] in str(k))
    live.rig.redis.zadd(pending, {late: 1})
    until(lambda: live.connector.logged("command"))
    assert len(live.call("GET", "/permission")) == 2
    if restart:
        live.connector.stop()
        live.start_connector()
    assert live.rig.run("answer", ids["touch marker"], "once").returncode == 0
    ends = ["resolved expired deadline", "input-required", "resolved replied once", "completed"]
    assert live.story()[3:] == ends
    assert (live.ran(), live.ran("late"), live.call("GET", "/permission")) == (True, False, [])


def test_with_continue_the_agent_is_told_to_carry_on(live):
    live.worker.stop()
    live.rig.worker("--interrupt-ttl", 1, "--on-deadline", "continue")
    live.begin(TOUCH, "I did the rest.")
    assert live.story() == ["working", "asked", "resolved expired deadline", "completed"]
    assert "Nobody answered" in live.latest.results()[0]
    assert not live.ran()
