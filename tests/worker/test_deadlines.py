"""Deadlines, with a connector that is played by hand, as docs/how-to/own-connector.md describes."""

import pytest

from interrupt_bridge import errors
from tests.support import events as e
from tests.support.waiting import until


async def test_an_asks_own_deadline_does_not_reorder_what_waits(rig):
    rig.worker()
    rig.connect_by_hand()
    for request, seconds in (("first", None), ("second", 600), ("brief", 0.1)):
        rig.send(e.asked(request, expiresIn=seconds))
    until(lambda: "working resolved brief expired deadline" in rig.briefs())
    async with rig.client() as bridge:
        assert [u.interrupt.request_id async for u in bridge.pending()] == ["first", "second"]
        with pytest.raises(errors.RequestExpired):
            await bridge.answer("brief", "once")
    rig.send(e.replied("second"))
    until(lambda: rig.redis.zcount(rig.key("deadlines"), 0, "+inf") == 0)


@pytest.mark.parametrize("on_deadline", ["stop", "continue"])
def test_a_connector_gets_a_rejection_at_the_deadline(rig, on_deadline):
    rig.worker("--on-deadline", on_deadline)
    rig.connect_by_hand()
    rig.send(e.asked("per", expiresIn=0.1), e.question("que", expiresIn=0.1), directory="/srv/app")
    until(lambda: len(rig.commands()) == 2)
    for command, kind in zip(rig.commands(), ("permission", "question"), strict=True):
        assert ("Carry on without" in command.pop("message", "")) == (on_deadline == "continue")
        assert command == {"version": 1, "kind": "answer", "request_id": kind[:3], "type": kind} | {
            "session_id": e.ROOT,
            "directory": "/srv/app",
            "reply": "reject",
        }
    rig.redis.xtrim(rig.key("commands:default"), 0, approximate=False)
    until(lambda: rig.redis.zcount(rig.key("owed"), 0, 0) == 0)
    assert rig.commands() == []


def test_a_connector_that_was_away_gets_it_on_its_return(rig):
    rig.worker()
    rig.send(e.asked("other", expiresIn=0.1), runtime="a-producer")
    rig.send(e.asked("per", expiresIn=0.1))
    until(lambda: "working resolved per expired deadline" in rig.briefs())
    for _ in range(2):
        rig.connect_by_hand()
        assert [command["request_id"] for command in until(rig.commands)] == ["per"]
        # It goes away again, without having read the command.
        rig.connect_by_hand(until=1)
        until(lambda: not rig.commands())
    assert rig.commands("a-producer") == []
