"""What every connector does: a prompt is shown once and resolved once, whatever happens, and only
an approval that won has an effect. `outcome()` checks the first, and returns the evidence of both.
"""

import pytest

from interrupt_bridge import errors
from tests.support.waiting import until

NOTHING = set()
PATIENT = {"timeout": 60}


@pytest.mark.parametrize("reply", ["once", "always", "reject"])
async def test_each_reply(subject, worker, bridge, reply):
    subject.want("marker")
    await bridge.answer(subject.asked("touch marker"), reply, answered_by="ada", **PATIENT)
    assert subject.outcome() == ([reply], NOTHING if reply == "reject" else {"marker"})
    assert subject.rig.interrupts("resolved")[0]["answered_by"] == "ada"


async def test_a_question(subject, worker, bridge):
    subject.wonder()
    await bridge.answer(subject.asked("Database?"), answers=[["SQLite"]], **PATIENT)
    assert subject.outcome() == (["replied"], NOTHING)
    assert "SQLite" in subject.heard()
    assert "Postgres" not in subject.heard()


async def test_a_rejected_question(subject, worker, bridge):
    subject.wonder()
    await bridge.answer(subject.asked("Database?"), "reject", **PATIENT)
    assert subject.outcome() == (["rejected"], NOTHING)


async def test_two_prompts_at_once_each_get_their_own_answer(subject, worker, bridge):
    subject.want("marker1", "marker2")
    if subject.asks_at_once:
        subject.asked("touch marker2")
    await bridge.answer(subject.asked("touch marker1"), "once", **PATIENT)
    until((subject.directory / "marker1").exists)
    await bridge.answer(subject.asked("touch marker2"), "reject", **PATIENT)
    said, effects = subject.outcome()
    assert (sorted(said), effects) == (["once", "reject"], {"marker1"})


async def test_an_answer_from_the_other_side_wins(subject, worker, bridge):
    subject.want("marker")
    subject.reject_elsewhere(request := subject.asked())
    with pytest.raises((errors.AlreadyAnswered, errors.RequestExpired)):
        await bridge.answer(request, "once", **PATIENT)
    assert subject.outcome() == (["reject"], NOTHING)


async def test_the_deadline_ends_the_wait_and_approves_nothing(subject, rig, bridge):
    rig.worker("--interrupt-ttl", 1)
    subject.want("marker")
    request = subject.asked()
    until(lambda: subject.rig.interrupts("resolved"))
    subject.after_deadline()
    assert subject.outcome() == (["deadline"], NOTHING)
    with pytest.raises(errors.RequestExpired):
        await bridge.answer(request, "once")


async def test_cancel_then_approve(subject, worker, bridge):
    subject.want("marker")
    request = subject.asked()
    subject.cancel()
    with pytest.raises(errors.AlreadyAnswered if subject.cancel_rejects else errors.RequestExpired):
        await bridge.answer(request, "once", **PATIENT)
    assert subject.outcome() == (["reject" if subject.cancel_rejects else "canceled"], NOTHING)
    assert subject.rig.briefs()[-1] == "canceled"


@pytest.mark.short_lease
async def test_the_agent_is_killed(subject, worker, bridge):
    subject.want("marker")
    request = subject.asked()
    subject.kill_agent()
    subject.start()
    assert subject.outcome() == (["runtime_lost"], NOTHING)
    assert subject.rig.briefs()[-1] == "failed"
    with pytest.raises(errors.RequestExpired):
        await bridge.answer(request, "once")


@pytest.mark.short_lease
async def test_the_connector_is_killed(subject, worker, bridge):
    subject.want("marker")
    request = subject.asked()
    subject.kill_connector()
    until(lambda: not subject.connected())
    with pytest.raises((errors.RuntimeOffline, errors.RequestExpired)):
        await bridge.answer(request, "once")
    subject.start()
    if subject.asks_again:
        again = until(lambda: subject.rig.interrupts("asked")[1:], timeout=90)[0]["request_id"]
        await bridge.answer(again, "once", **PATIENT)
        assert subject.outcome() == (["runtime_lost", "once"], {"marker"})
        assert subject.rig.briefs().count("failed") == 1
    elif subject.holds_prompts:
        assert subject.outcome() == (["runtime_lost"], NOTHING)
    else:
        until(subject.connected)
        await bridge.answer(request, "once", **PATIENT)
        assert subject.outcome() == (["once"], {"marker"})


async def test_the_worker_is_killed(subject, worker, rig, bridge):
    subject.want("marker")
    request = subject.asked()
    worker.kill()
    rig.worker()
    await bridge.answer(request, "once", **PATIENT)
    assert subject.outcome() == (["once"], {"marker"})


async def test_redis_is_killed(subject, worker, server, rig):
    subject.want("marker")
    request = subject.asked()
    server.kill()
    until(lambda: not worker.ready())
    server.start()
    rig.redis.connection_pool.disconnect()
    # The lease that Redis reads back from its disk may be about to run out.
    reloaded = rig.redis.hgetall(rig.key("connectors"))
    until(lambda: rig.redis.hgetall(rig.key("connectors")) != reloaded and subject.connected())
    async with rig.client() as bridge:
        await bridge.answer(request, "once", **PATIENT)
    assert subject.outcome() == (["once"], {"marker"})
