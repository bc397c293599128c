import asyncio
from contextlib import aclosing

import pytest

from interrupt_bridge import Client
from interrupt_bridge.errors import SettingError
from interrupt_contracts.updates import ArtifactUpdate, StatusUpdate
from tests.support import events as e
from tests.support.paths import ROOT
from tests.support.rig import Rig
from tests.support.waiting import take, until


async def test_subscribe_resumes_after_an_offset_and_goes_on_live(rig):
    rig.worker()
    rig.send(e.asked("p1"), e.asked("p2"))
    async with rig.client() as bridge:
        first, _ = await take(bridge.subscribe("0"), 2)
        async with aclosing(bridge.subscribe({first.stream: first.offset})) as resumed:
            assert (await anext(resumed)).interrupt.request_id == "p2"
            rig.send(e.replied("p2", reply="reject"))
            live = (await anext(resumed)).interrupt
    assert (live.request_id, live.resolution, live.reply) == ("p2", "replied", "reject")


async def test_subscribe_begins_at_the_end_by_default(rig):
    rig.worker()
    rig.send(e.asked("old"))
    rig.settle()
    async with rig.client() as bridge:
        waiting = asyncio.create_task(take(bridge.subscribe(), 1))
        while not waiting.done():
            rig.send(e.asked(f"new-{rig.redis.xlen(rig.stream)}"))
            await asyncio.wait([waiting], timeout=0.05)
    assert waiting.result()[0].interrupt.request_id.startswith("new")


async def test_artifacts_and_unknown_kinds_are_left_out_unless_asked_for(rig):
    worker = rig.worker()
    rig.send(e.busy(), e.part("prt", "text", "msg", text="Hi"), e.idle())
    rig.settle()
    worker.stop()
    last = rig.redis.xrevrange(rig.key("updates"), count=1)[0][0].decode()
    for number, update in (
        (4, '{"future": {}}'),
        (5, rig.redis.xrange(rig.key("updates"))[0][1][b"update"]),
    ):
        rig.redis.xadd(rig.key("updates"), {"update": update}, f"{last.split('-')[0]}-{number}")
    async with rig.client() as bridge:
        assert {type(u) for u in await take(bridge.subscribe("0"), 3)} == {StatusUpdate}
        everything = await take(bridge.subscribe("0", artifacts=True), 4)
    assert [type(u) for u in everything] == [StatusUpdate, ArtifactUpdate, *[StatusUpdate] * 2]


async def test_one_subscription_follows_several_streams(rig, redis_url):
    other = Rig(redis_url)
    rig.worker("--stream", rig.stream, "--stream", other.stream)
    rig.send(e.asked("p1"))
    other.send(e.asked("p2"))
    async with Client(redis_url, streams=[rig.stream, other.stream]) as bridge:
        seen = {(u.stream, u.interrupt.request_id) for u in await take(bridge.subscribe("0"), 2)}
        assert seen == {(rig.stream, "p1"), (other.stream, "p2")}
        with pytest.raises(SettingError, match="needs its stream"):
            await take(bridge.subscribe("1-1"), 1)


@pytest.mark.parametrize("after", ["yesterday", "1-", {"elsewhere": "1-1"}])
async def test_a_wrong_offset_is_refused(rig, after):
    async with rig.client() as bridge:
        with pytest.raises(SettingError):
            await take(bridge.subscribe(after), 1)


async def test_pending_pages_through_all_that_waits_oldest_first(rig):
    rig.worker()
    rig.send(*(e.asked(f"p{n:04}", f"s{n % 7}") for n in range(1500)))
    rig.send(*(e.replied(f"p{n:04}") for n in range(0, 1500, 3)))
    rig.settle()
    async with rig.client() as bridge:
        found = [update.interrupt async for update in bridge.pending()]
    assert [i.request_id for i in found] == [f"p{n:04}" for n in range(1500) if n % 3]
    assert found[0].details.patterns == ["ls"]


def test_the_example_shows_and_removes_a_prompt(rig):
    rig.worker()
    rig.send(e.asked("p1"), e.asked("p1"), e.idle())
    example = rig.start(command=ROOT / "examples/follow.py")
    until(lambda: example.stdout == "show 'p1'\nremove 'p1'\n")
