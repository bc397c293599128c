"""Single stories of an answer's claim. test_model.py mixes them at random."""

import asyncio
import json
from dataclasses import replace

import pytest

from interrupt_bridge import errors
from interrupt_bridge.agents.runtime import Receipt
from interrupt_bridge.connector import delivery
from interrupt_bridge.events import builders as build
from interrupt_bridge.lifecycle.sessions import ABORT
from tests.support import events as e
from tests.support.waiting import eventually


@pytest.fixture
async def world(world):
    world.ask("per")
    await world.shown("per")
    return world


def said(record):
    return record.reply, record.message, record.answered_by, record.verified, record.delivery


async def queued(world, name, *reply, **more):
    error = await world.answer(name, "per", *reply, timeout=0, **more)
    assert isinstance(error, errors.AnswerUnconfirmed)


async def test_a_command_without_the_claim_is_void(world):
    world.link.open_for_use.clear()
    world.forge("per")
    await queued(world, "ada", "reject")
    world.link.open_for_use.set()
    assert await world.answer("ada", "per", "reject") is None
    assert [answer.reply for answer in world.agent.handed["per"]] == ["reject"]
    assert said(await world.record("per")) == ("reject", None, "ada", True, "confirmed")


async def test_an_answer_that_lost_its_claim_stays_void_when_the_clock_steps_back(world):
    world.link.open_for_use.clear()
    await queued(world, "grace", "once")
    world.step_clock(61)
    declared = json.loads(world.rig.redis.hget(world.rig.key("connectors"), "default"))
    world.rig.connect_by_hand(**declared | {"until": 2**42})
    await queued(world, "ada", "reject")
    world.step_clock(-61)
    world.link.open_for_use.set()
    assert said(await world.record("per")) == ("reject", None, "ada", True, "confirmed")
    assert [answer.reply for answer in world.agent.handed["per"]] == ["reject"]


async def test_a_claim_that_was_taken_is_final(world):
    await world.pause_worker()
    await world.answer("ada", "per", "reject", message="No", timeout=0)
    await eventually(lambda: world.agent.got and not world.rig.commands())
    world.step_clock(61)
    assert isinstance(await world.answer("grace", "per", "once"), errors.AlreadyAnswered)
    world.worker_paused = False
    assert said(await world.record("per")) == ("reject", "No", "ada", True, "confirmed")
    assert await world.answer("ada", "per", "reject", message="No") is None


async def test_so_is_one_that_a_home_made_connector_has_reported(world):
    await world.kill(world.link)
    await world.pause_worker()
    world.rig.connect_by_hand()
    await queued(world, "ada", "reject", message="No")
    (command,) = world.rig.commands()
    echo = {"reply": command["reply"], "answeredBy": command["answered_by"]}
    world.rig.send(e.event("permission.replied", requestID="per", **echo))
    world.step_clock(61)
    assert isinstance(await world.answer("grace", "per", "once"), errors.AlreadyAnswered)
    world.worker_paused = False
    assert said(await world.record("per")) == ("reject", "No", "ada", True, "confirmed")


async def test_an_answer_that_never_left_gives_way_after_a_minute(world):
    await world.kill(world.link)
    world.rig.connect_by_hand()
    await queued(world, "ada", "once")
    assert isinstance(await world.answer("grace", "per", "reject"), errors.AlreadyAnswered)
    world.step_clock(61)
    await queued(world, "grace", "reject")
    assert [command["reply"] for command in world.rig.commands()] == ["reject"]


async def test_a_presumed_answer_is_recorded_as_presumed(world):
    world.agent.receipt = lambda: Receipt.PRESUMED
    assert await world.answer("ada", "per", "once") is None
    assert said(await world.record("per")) == ("once", None, "ada", True, "presumed")
    assert "once (delivery presumed)" in (await asyncio.to_thread(world.rig.run, "history")).stdout


def end_as_an_answer_is_marked_sent(world, session):
    """It comes after the last look at the prompt, and before the answer leaves."""
    abort = build.event("session.error", sessionID=session, error={"name": ABORT})

    def end(command):
        if "send" in command:
            world.agent.emit(replace(abort, closes=True))

    world.link.freeze_at = end


async def test_an_answer_arrives_though_other_sessions_keep_ending(world):
    end_as_an_answer_is_marked_sent(world, "ses_other")
    assert await world.answer("ada", "per", "once") is None
    assert world.agent.got["per"].reply == "once"


@pytest.mark.parametrize("session", [e.ROOT, "ses_child", "ses_grandchild"])
async def test_the_end_of_its_session_or_one_above_stops_an_answer_at_the_last_moment(
    world, session
):
    world.rig.send(e.created("ses_child", e.ROOT), e.created("ses_grandchild", "ses_child"))
    world.ask("per_below", session="ses_grandchild")
    await world.shown("per_below")
    end_as_an_answer_is_marked_sent(world, session)
    assert isinstance(await world.answer("ada", "per_below", "once"), errors.RequestExpired)
    assert not world.agent.handed


async def test_an_answer_whose_connector_died_as_it_left_is_on_record_as_unconfirmed(world):
    world.link.freeze_at = lambda command: "confirm" in command
    answering = asyncio.create_task(world.answer("ada", "per", "once"))
    await eventually(lambda: world.agent.got)
    await world.kill(world.link)
    world.rig.send(e.expired("per", "runtime_lost"))
    assert isinstance(await answering, errors.AnswerUnconfirmed)
    record = await world.record("per")
    assert said(record) == ("once", None, "ada", False, "unconfirmed")
    assert (record.resolution, record.reason) == ("expired", "runtime_lost")


async def test_an_agent_that_has_stopped_reading_is_handed_no_second_answer(world, monkeypatch):
    monkeypatch.setattr(delivery, "MARGIN_MS", 58_000)
    world.agent.stop_reading()
    await queued(world, "ada", "once")
    await eventually(lambda: world.agent.handed["per"])
    world.step_clock(61)
    refused = await world.answer("grace", "per", "reject")
    assert isinstance(refused, errors.AlreadyAnswered | errors.RequestExpired)
    record = await world.record("per")
    assert said(record) == ("once", None, "ada", False, "unconfirmed")
    assert (record.resolution, record.reason) == ("expired", "unconfirmed")
    assert len(world.agent.handed["per"]) == 1


@pytest.mark.parametrize(
    "too_much",
    [
        {"reply": "reject", "message": "x" * 16_385},
        {"answers": [["x" * 65_537]]},
        {"answers": [["x"] * 600] * 2},
        {"reply": "reject", "answered_by": "x" * 513},
    ],
)
async def test_each_part_of_an_answer_has_a_limit(world, too_much):
    world.ask("que")
    await world.shown("que")
    with pytest.raises(errors.SettingError, match="at most"):
        await world.client.answer("que", **too_much)
    await world.client.answer("que", "reject", message="x" * 16_384, answered_by="x" * 512)
    assert len(world.agent.handed["que"]) == 1
