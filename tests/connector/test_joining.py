"""What a connector's events go through on their way to Redis."""

import json

import pytest

from interrupt_bridge.agents.kit.held import HeldPrompts
from interrupt_bridge.agents.opencode.slimming import Slimmer
from interrupt_bridge.connector import joiner
from interrupt_bridge.connector.appender import BATCH_BYTES
from interrupt_bridge.connector.joiner import Joiner
from interrupt_bridge.connector.runtime_connector import RuntimeConnector
from interrupt_bridge.events import builders as build
from interrupt_bridge.jobs import run_together
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.stream import Store
from tests.support.output import appended
from tests.support.rig import Rig
from tests.support.waiting import eventually


def told(raw):
    whole = json.loads(raw)
    return whole["properties"].get("delta") or whole["type"]


def joining(*events):
    """A list of what has gone, which grows."""
    gone = []
    put = Joiner(lambda event: gone.append(told(event.json))).put
    for event in events:
        put(event)
    return gone


def deltas(texts, session="s", part="p"):
    return [build.text_delta(session, part, text) for text in texts]


async def test_the_first_delta_goes_at_once_and_the_rest_together():
    gone = joining(*deltas("abc"))
    assert gone == ["a"]
    await eventually(lambda: gone == ["a", "bc"])


@pytest.mark.parametrize(
    "later",
    [
        build.session_busy("s"),
        build.text_delta("s", "another part", "x"),
        build.request_expired("names no session", "deadline"),
        build.asked("p1", "a subagent", build.Permission("bash")),
    ],
)
async def test_held_deltas_go_before_a_later_event(later):
    assert joining(*deltas("abc"), later) == ["a", "bc", told(later.json)]


async def test_sessions_are_joined_apart():
    turns = zip(deltas("abc"), deltas("xyz", "other", "q"), strict=True)
    gone = joining(*(event for pair in turns for event in pair), build.session_busy("other"))
    assert gone == ["a", "x", "yz", "session.status"]


async def test_a_joined_delta_stays_small():
    gone = joining(*deltas(["x" * 1000] * 1000), build.session_busy("s"))[:-1]
    assert "".join(gone) == "x" * 10**6
    assert max(map(len, gone)) < joiner.MOST_CHARACTERS + 1000


async def test_a_character_that_was_cut_in_two_is_whole_again():
    assert joining(*deltas(["a", "\ud83d", "\ude00"]), build.session_busy("s"))[1] == "😀"


async def connected_while(rig, emitted, condition):
    """Run a connector whose agent emits these events, and stop it once the condition holds."""
    agent = HeldPrompts("test")

    async def act():
        await eventually(lambda: agent.name)
        for event in emitted:
            agent.emit(event)
        await eventually(condition)

    async with Connection(rig.url) as connection:
        connector = RuntimeConnector(agent, "agent", Store(connection, rig.stream))
        await run_together(connector.run(), act())


async def test_held_deltas_go_when_the_connector_stops(rig, monkeypatch):
    monkeypatch.setattr(joiner, "WINDOW_SECONDS", 600)
    await connected_while(rig, deltas("abc"), lambda: appended(rig))
    assert list(map(told, appended(rig))) == ["a", "bc"]


async def test_a_batch_is_bounded_in_bytes(start_redis):
    server = start_redis(f"client-query-buffer-limit {2 * BATCH_BYTES}")
    events = [build.text_part("s", f"p{n}", "text", "x" * 300_000, done=True) for n in range(20)]
    with Rig(server.url) as rig:
        await connected_while(rig, events, lambda: rig.redis.xlen(rig.stream) == 20)


@pytest.mark.parametrize(
    ("kind", "kept"),
    [
        ("elicitation.asked", True),
        ("permission.v3.updated", True),
        ("question.withdrawn", True),
        ("session.diff", False),
        ("session.next.text.delta", False),
        ("message.part.updated", True),  # Malformed, which is for the worker to say.
    ],
)
def test_of_opencodes_unknown_events_only_prompts_are_kept(kind, kept):
    assert (Slimmer().slim(kind, {"sessionID": "s"}, of_subagent=False) is not None) == kept
