"""A call's round trips to Redis do not grow with the streams or the runtimes."""

import asyncio
from contextlib import suppress

import pytest

from interrupt_bridge import Agent, Client, errors
from interrupt_bridge.client import overview, runtimes
from interrupt_bridge.client.devices import Devices
from interrupt_bridge.client.operations.on_redis import OnRedis
from interrupt_bridge.jobs import stop
from interrupt_bridge.store.connection import Connection, RedisRefused
from interrupt_bridge.store.pipelining import together
from interrupt_contracts import api
from tests.link.support import add_token
from tests.support import events as e
from tests.support.a2a import start_gateway
from tests.support.pages import Page
from tests.support.proxy import Proxy
from tests.support.rig import Rig
from tests.support.waiting import eventually


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as proxy:
        proxy.url = f"redis://127.0.0.1:{proxy.port}"
        yield proxy


@pytest.fixture
def rig(server):
    with Rig(server.url, server.client) as rig:
        yield rig


def fill(rig, name, size):
    """So many streams, each with as many runtimes. Returns the streams' names."""
    streams = [Rig(rig.url, rig.redis, f"{name}-{n}") for n in range(size)]
    names = [each.stream for each in streams]
    for stream in streams:
        for runtime in (f"r{n}" for n in range(size)):
            stream.connect_by_hand(runtime, commands=["away"])
            asked = e.asked(f"{stream.stream}-{runtime}")
            stream.send(e.asked("old"), e.replied("old"), asked, runtime=runtime)
    rig.worker(env={"BRIDGE_STREAM": ",".join(names)})
    for stream in streams:
        stream.settle()
    return names


async def listed(items):
    return [each async for each in items]


async def round_trips(proxy, streams):
    async def answer():
        with suppress(errors.RuntimeOffline):
            await bridge.answer(f"{streams[-1]}-r1", "once")

    async def sign_in():
        made = await devices.sign_in(token, "a browser")
        await devices.renew(made.digest)
        assert all(await keyring.of_sign_ins([made] * len(streams)))
        await devices.end(made.digest)

    async with Client(proxy.url, streams) as bridge:
        scope, keyring = bridge.scope, bridge.scope.keyring()
        token, devices = await keyring.add("ada", "send", ("*",)), Devices(keyring)
        calls = {
            "pending": lambda: listed(OnRedis(bridge).pending(api.Where())),
            "history": lambda: listed(bridge.history()),
            "sessions": lambda: listed(bridge.sessions("r1")),
            "offsets": bridge.offsets,
            "answer": answer,
            "doubts": lambda: overview.about_streams(scope),
            "runtimes": lambda: runtimes.listed(scope),
            "away": lambda: runtimes.set_away(scope, None, on=True),
            "context": lambda: bridge.tasks.conversation("unknown"),
            "task": lambda: bridge.tasks.read("unknown"),
            "sign-in": sign_in,
        }
        counted = {}
        for name, call in calls.items():
            await call()  # It loads its scripts.
            before = proxy.round_trips
            await call()
            counted[name] = proxy.round_trips - before
        assert len(await calls["pending"]()) == len(streams) ** 2
        return counted


@pytest.mark.live
async def test_more_streams_and_runtimes_take_no_more_round_trips(rig, proxy):
    few = await round_trips(proxy, fill(rig, "few", 2))
    many = await round_trips(proxy, fill(rig, "many", 8))
    assert {name: trips for name, trips in many.items() if trips > few[name]} == {}


@pytest.mark.live
async def test_an_agent_finds_a_free_name_without_trying_each(rig, proxy):
    rig.worker()
    for name in ("bot", *(f"bot~{n}" for n in range(2, 201) if n != 150)):
        rig.connect_by_hand(name, provider="agent", holds_prompts=True)
    async with Agent("bot", proxy.url, rig.stream) as agent:
        assert (agent.name, proxy.round_trips < 50) == ("bot~150", True)


@pytest.mark.live
async def test_pages_on_many_streams_stay_while_redis_is_far_and_end_with_their_token(rig, proxy):
    rig.env["BRIDGE_STREAM"] = ",".join(fill(rig, "far", 10))
    tokens = [add_token(rig, name) for name in ("ada", "bob")]
    gateway = start_gateway(rig, "--redis-url", proxy.url)
    ada, bob = (Page(gateway, token) for token in tokens)
    proxy.delay = 0.2
    listening = [asyncio.create_task(page.listen()) for page in (ada, bob)]
    await eventually(lambda: min(ada.heartbeats, bob.heartbeats) > 1)
    await asyncio.to_thread(rig.run, "tokens", "revoke", "bob")
    await eventually(listening[1].done)
    assert not listening[0].done()
    await stop(*listening)


async def test_a_call_that_fails_or_is_cancelled_in_a_pipeline_costs_only_itself(rig):
    async def refused():
        with pytest.raises(RedisRefused, match="WRONGTYPE"):
            await connection.call("HGET", "text", "field")

    async def given_up():
        call = asyncio.create_task(connection.call("SET", "text", "changed"))
        await asyncio.sleep(0)
        call.cancel()

    rig.redis.set("text", "kept")
    async with Connection(rig.url) as connection:
        results = await together([refused(), given_up(), connection.call("GET", "text")])
    assert (results, rig.redis.get("text")) == ([None, None, b"kept"], b"kept")
