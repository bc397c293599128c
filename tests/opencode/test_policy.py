"""Who withdraws a turn's copy of the rules, when replicas or turns overlap."""

import asyncio
from secrets import token_hex

import pytest

from interrupt_bridge.runtimes.opencode.api import Api
from interrupt_bridge.runtimes.opencode.policy import Policy
from tests.opencode.server import PASSWORD


@pytest.fixture
async def api(opencode, monkeypatch):
    monkeypatch.setenv("OPENCODE_SERVER_PASSWORD", PASSWORD)
    api = Api(opencode.url, heartbeat_timeout=30)
    yield api
    await api.close()


@pytest.fixture
async def session(api, opencode):
    return await api.post("session", body={}, directory=str(opencode.workspace(token_hex(4))))


async def rule_for_task(api, session):
    rules = (await api.get("session", session["id"]))["permission"]
    return [rule["action"] for rule in rules if rule["permission"] == "task"][-1]


async def test_a_replica_that_comes_back_withdraws_its_rivals_copy(api, session):
    first, second = Policy(api, ()), Policy(api, ())
    await first.before_turn(session, "older")
    await second.before_turn(session, "newer")
    assert await rule_for_task(api, session) == "allow"
    first.reconnected()
    await first.after_turn(session["id"], "newer")
    assert await rule_for_task(api, session) == "deny"


async def test_a_slow_withdrawal_does_not_take_the_next_turns_copy(api, session, monkeypatch):
    policy, patch = Policy(api, ()), api.patch
    await policy.before_turn(session, "older")
    agents = await api.get("agent", directory=session["directory"])
    withdrawing, next_turn_begun = asyncio.Event(), asyncio.Event()

    async def held_patch(*path, body):
        slow.setattr(api, "patch", patch)
        withdrawing.set()
        await next_turn_begun.wait()
        # A round trip, in which a change that did not wait would get there first.
        await patch(*path, body={})
        await patch(*path, body=body)

    async def get_agents(*_, **__):
        next_turn_begun.set()
        return agents

    with monkeypatch.context() as slow:
        slow.setattr(api, "patch", held_patch)
        slow.setattr(api, "get", get_agents)
        withdrawal = asyncio.create_task(policy.after_turn(session["id"], "older"))
        await withdrawing.wait()
        await policy.before_turn(session, "newer")
        await withdrawal
    assert await rule_for_task(api, session) == "allow"
