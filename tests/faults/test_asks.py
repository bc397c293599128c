"""The caller, the gateway, the worker and Redis are each killed while an ask waits."""

import json

import pytest

from tests.cli.test_ask import answer, asked, by_gateway, ended, restart
from tests.support.a2a import start_gateway
from tests.support.promise import check_promise
from tests.support.rig import Rig
from tests.support.waiting import until

ASK = "ask", "Deploy 1.4?", "--id", "run-1", "--json"


@pytest.fixture
def server(start_redis):
    return start_redis("appendonly yes", "appendfsync always")


@pytest.fixture
def rig(server):
    with Rig(server.url) as rig:
        yield rig


def waiting(rig, *words, env):
    caller = rig.start(*words, env=env)
    until(lambda: "Waiting for an answer" in caller.stderr)
    return caller


def assert_approved_once(rig, caller):
    code, printed = ended(caller)
    decision = json.loads(printed)
    assert (code, decision["answered_by"]) == (0, "ada")
    until(lambda: "completed" in rig.briefs())
    check_promise(rig.log())
    assert rig.briefs() == [
        f"input-required asked {decision['request_id']}",
        f"working resolved {decision['request_id']} replied once",
        "completed",
    ]
    (record,) = rig.history()
    assert (record["reply"], record["answered_by"]) == ("once", "ada")


@pytest.mark.parametrize("killed", ["caller", "gateway", "worker", "redis"])
def test_an_ask_is_answered_while_one_part_is_dead_or_after(rig, server, killed):
    worker, gateway = rig.worker(), start_gateway(rig)
    way = by_gateway(rig, gateway)
    caller = waiting(rig, *ASK, env=way)
    {"caller": caller, "gateway": gateway, "worker": worker, "redis": server}[killed].kill()
    if killed in ("gateway", "redis"):
        until(lambda: "reconnecting" in caller.stderr)
    if killed == "redis":
        server.start()
    answer(rig, 1, "once", "--by", "ada")
    if killed == "caller":
        caller = rig.start(*ASK, env=way)
    elif killed == "gateway":
        restart(rig, gateway)
    elif killed == "worker":
        assert ended(caller)[0] == 0
        rig.worker()
    assert_approved_once(rig, caller)


@pytest.mark.live
def test_an_ask_outlives_all_of_them_at_once(rig, server):
    worker, gateway = rig.worker(), start_gateway(rig)
    way = by_gateway(rig, gateway)
    for each in (waiting(rig, *ASK, env=way), gateway, worker, server):
        each.kill()
    server.start()
    answer(rig, 1, "once", "--by", "ada")
    server.kill()
    server.start()
    rig.worker()
    restart(rig, gateway)
    assert_approved_once(rig, rig.start(*ASK, env=way))


@pytest.mark.live
def test_a_caller_on_redis_asks_again_if_redis_comes_back_empty(start_redis):
    with Rig((server := start_redis()).url) as rig:
        rig.worker()
        caller = waiting(rig, *ASK, env={})
        lost = asked(rig, 1)
        server.kill()
        server.start()
        assert asked(rig, 1) != lost
        answer(rig, 1, "once", "--by", "ada")
        assert_approved_once(rig, caller)


@pytest.mark.live
def test_an_outage_that_outlasts_the_deadline_exits_with_4(rig, server):
    rig.worker()
    caller = waiting(rig, *ASK, "--expires-in", 5, env={})
    server.kill()
    assert ended(caller) == (4, "")


@pytest.mark.live
def test_a_token_that_is_revoked_while_it_waits_exits_with_4(rig):
    rig.worker()
    caller = waiting(rig, *ASK, env=by_gateway(rig, start_gateway(rig)))
    rig.run("tokens", "revoke", "ci")
    assert ended(caller) == (4, "")
    assert "refuses the token" in caller.stderr
