"""A store of an earlier format is brought up to date, whenever the migration is cut short."""

import json
from itertools import count
from pathlib import Path

import pytest

from interrupt_bridge import errors
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.keys import FORMAT
from interrupt_bridge.store.migrations import STEPS, migrate
from interrupt_bridge.store.reader import Reader
from tests.formats.record import TEN_YEARS, commands, restore
from tests.support import events as e
from tests.support.a2a import rpc, start_gateway
from tests.support.rig import Rig

MID_ANSWER = Path(__file__).parent / "mid_answer/1.jsonl"
"""Ada has rejected each prompt, and its name says how far her answer had got."""


@pytest.fixture
def rig(server):
    with Rig(server.url, stream="answers") as rig:
        restore(rig.redis, MID_ANSWER)
        yield rig


class Cut(Connection):
    """Fails from one of its commands on."""

    commands_left = float("inf")

    async def _execute(self, *command, **options):
        self.commands_left -= 1
        if self.commands_left < 0:
            raise OSError("cut")
        return await super()._execute(*command, **options)


def test_each_earlier_format_has_a_step():
    assert list(STEPS) == list(range(1, FORMAT))


async def test_a_migration_that_is_cut_short_at_any_command_loses_nothing(rig):
    store = Reader(connection := Cut(rig.url), rig.stream)
    before = list(commands(rig.redis))
    await migrate(store)
    migrated = list(commands(rig.redis))
    assert migrated != before
    for allowed in count():
        rig.redis.flushall()
        restore(rig.redis, MID_ANSWER)
        connection.commands_left = allowed
        try:
            await migrate(store)
            break
        except errors.RedisUnavailable:
            # The earlier release must refuse what has been changed in part.
            refused = rig.redis.hget(rig.key("meta"), "format") == str(FORMAT).encode()
            assert refused or list(commands(rig.redis)) == before
        connection.commands_left = float("inf")
        await migrate(store)
        assert list(commands(rig.redis)) == migrated
    assert allowed > 10
    await connection.close()


async def test_answers_that_were_under_way_keep_their_standing(rig):
    assert [record["delivery"] for record in rig.history()] == [None, "presumed", "unconfirmed"]
    rig.worker(*TEN_YEARS)
    rig.connect_by_hand()
    async with rig.client() as bridge:
        with pytest.raises(errors.AlreadyAnswered):
            await bridge.answer("sent", "once")
        with pytest.raises(errors.AnswerUnconfirmed):
            await bridge.answer("open", "once", timeout=0)
    assert rig.commands()[-1]["request_id"] == "open"
    echo = e.event("permission.replied", requestID="posted", reply="reject", answeredBy="ada")
    rig.send(echo, runtime="home-made")
    rig.send(*(e.expired(name, "runtime_lost") for name in ("sent", "refused", "queued")))
    rig.settle()
    names = "answered_by", "message", "verified", "delivery"
    assert {r["request_id"]: [r[name] for name in names] for r in rig.history()} == {
        **{name: ["ada", "No", True, "presumed"] for name in ("taken", "taken-recorded")},
        **{name: ["ada", "No", False, "unconfirmed"] for name in ("sent", "sent-recorded")},
        **{name: [None, None, False, None] for name in ("late", "refused", "queued")},
        "posted": ["ada", "No", True, "confirmed"],
    }


def test_a_persons_message_moves_out_of_a_subscribers_reach(rig):
    assert "My private message" in str(rig.redis.hgetall(rig.key("state")))
    rig.worker(*TEN_YEARS)
    assert "My private message" not in str(rig.redis.hgetall(rig.key("state")))
    listed = rpc(start_gateway(rig), "ListTasks", {"contextId": "c1", "historyLength": 1})
    assert "My private message" in json.dumps(listed)
