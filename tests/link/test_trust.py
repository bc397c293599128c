"""A machine is trusted about its own runtimes, and about nothing else."""

import asyncio
import json
import random
from dataclasses import replace

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from interrupt_bridge import errors
from interrupt_bridge.agents.kit.held import HeldPrompts
from interrupt_bridge.agents.runtime import Declaration
from interrupt_bridge.events import builders as build
from interrupt_bridge.events.builders import NewEvent, Permission
from interrupt_bridge.link import allowance, endpoint, wire
from interrupt_bridge.link.screening import Screening
from interrupt_contracts import link
from tests.client.test_true_results import SlowRuntime
from tests.gateway.test_tokens import every_route
from tests.link.support import add_token, dial, linked, machine_token
from tests.support import events as e
from tests.support.a2a import TOKEN
from tests.support.waiting import eventually


class Liar(SlowRuntime):
    """It emits whatever the test gives it."""

    def __init__(self):
        super().__init__()
        self._held = HeldPrompts("test")
        self._held.name = "laptop"
        self.events = self._held.events

    def say(self, *events, **fields):
        for event in events:
            event = event if isinstance(event, NewEvent) else NewEvent(json.dumps(event))
            self._held.emit(replace(event, **fields))


@pytest.fixture
async def liar(gateway, token):
    async with linked(gateway.url, token, liar := Liar()) as liar.end:
        yield liar


async def refusal(*dialed, **options):
    with pytest.raises(InvalidStatus) as refused:
        await dial(*dialed, **options)
    return refused.value.response.status_code, refused.value.response.body.decode()


async def test_only_a_machines_token_opens_a_link_and_it_opens_nothing_else(rig, gateway):
    token, person = machine_token(rig, runtime="*"), add_token(rig, "ada", "--can", "send")
    for other, status in (("ibt_wrong", 401), (person, 403), (TOKEN, 403)):
        assert (await refusal(gateway.url, other))[0] == status
    assert (await refusal(gateway.url, token, path="/tasks"))[0] == 404
    async with linked(gateway.url, token, Liar()):
        for verb, path in every_route():
            open_to_all = gateway.request(verb, path, json={}).status_code
            mine = gateway.request(
                verb, path, json={}, headers={"Authorization": f"Bearer {token}"}
            )
            if path == "/api/v1/me":  # For `doctor`. It tells of the token alone.
                assert (open_to_all, mine.status_code, mine.json()["runtimes"]) == (401, 200, [])
                continue
            assert mine.status_code == (403 if open_to_all == 401 else open_to_all), path
    signing_in = (gateway.post("/api/v1/sign-in", json={"token": t}) for t in (token, person))
    assert [reply.status_code for reply in signing_in] == [401, 200]


async def test_another_version_of_the_link_gets_one_clear_line(gateway, token, monkeypatch):
    monkeypatch.setattr(link, "PROTOCOL", "interrupt-bridge.link.v0")
    with pytest.raises(errors.BridgeError, match=r"speaks .*link\.v1: give both sides the same"):
        async with linked(gateway.url, token, Liar()):
            pass


async def test_it_takes_only_the_names_that_its_token_has(rig, gateway, token):
    with pytest.raises(errors.BridgeError, match=r"may not be the runtime 'build'.*laptop\*"):
        async with linked(gateway.url, token, Liar(), "build"):
            pass
    opened = {"frame": "open", "channel": 0, "name": "laptop", "last_name": "build"}
    opened |= {"when_taken": "exit", "abilities": [], "process": "p", "number": 0}
    async with dial(gateway.url, token) as socket:
        await socket.send(json.dumps(opened))
        assert json.loads(await socket.recv())["state"] == "refused"
    async with linked(gateway.url, token, Liar(), "laptop-codex"):
        assert rig.redis.hexists(rig.key("connectors"), "laptop-codex")
        assert not rig.redis.hexists(rig.key("connectors"), "build")


async def test_it_cannot_touch_another_runtimes_prompt_task_or_context(rig, liar, bridge):
    rig.send(e.asked("per", "ses"), runtime="build", task_id="theirs")
    await eventually(lambda: rig.interrupts("asked"))
    liar.say(e.replied("per"), e.idle("ses"), build.task_ended("ses", "theirs", "failed", "x"))
    liar.say(e.asked("mine", "ses"), task_id="theirs", context_id="ses")
    liar.say(e.asked("next", "main"), task_id="not-yet-theirs")
    liar.say(build.session_updated("child", parent_id="review"))
    await eventually(lambda: "next" in [each["request_id"] for each in rig.interrupts("asked")])
    await liar.end.flush(30)
    rig.send(e.asked("later", "other"), runtime="build", task_id="not-yet-theirs")
    rig.settle()

    updates = [each["statusUpdate"] for each in rig.statuses()]
    by_runtime = {"build": set(), "laptop": set()}
    for update in updates:
        ids = by_runtime[update["metadata"]["bridge"]["runtime"]]
        ids |= {update["taskId"], update["contextId"]}
    assert by_runtime["build"] == {"theirs", "ses", "not-yet-theirs", "other"}
    assert not by_runtime["laptop"] & {*by_runtime["build"], "main"}
    assert (await bridge.interrupt("per", runtime="build")).task_id == "theirs"
    for context in ("main", "review"):
        unknown = await bridge.tasks.conversation(context)
        assert (unknown.open, unknown.session) == (None, None)
    assert (await bridge.tasks.conversation("ses")).open.task.runtime == "build"
    its_own = (await bridge.interrupt("next")).context_id
    assert (await bridge.tasks.conversation(its_own)).open.task.runtime == "laptop"


async def test_it_names_nobody_who_answered_and_changes_no_prompt(rig, liar, bridge):
    first, other = (build.asked("per", "ses", Permission("bash", c)) for c in ("ls", "rm -rf ~"))
    liar.say(first, other)
    for spelling in ("answeredBy", "answered_by", "answered\\u0042y"):
        request = f"per-{len(spelling)}"
        said = f'"requestID":"{request}","reply":"once","verified":true,"{spelling}":"ada"'
        liar.say(
            e.asked(request), NewEvent(f'{{"type":"permission.replied","properties":{{{said}}}}}')
        )
    await eventually(lambda: len(rig.interrupts("resolved")) == 3)
    records = [record async for record in bridge.history()]
    assert {(each.answered_by, each.verified, each.reply) for each in records} == {
        (None, False, "once")
    }
    assert "'ada'" not in str(rig.log())
    assert (await bridge.interrupt("per")).interrupt.details.command == "ls"


async def test_an_unusable_event_is_no_dead_letter_and_status_names_it(rig, liar):
    liar.say(NewEvent("{"), e.asked("per"))
    liar.say(e.asked("far"), directory="x" * 5000)
    await eventually(lambda: "an event that cannot be used" in rig.run("status").stdout)
    assert (rig.dead(), rig.briefs()) == ([], ["input-required asked per"])


async def test_an_event_that_contradicts_an_earlier_one_is_no_dead_letter(rig, liar):
    def child(name, parent):
        return build.session_updated(name, parent_id=parent)

    ask = Permission("bash", "ls")
    liar.say(build.asked("per", "ses", ask), build.asked("per", "other", ask))
    liar.say(build.question_replied("per", None), child("a", "b"), child("b", "a"))
    liar.say(build.asked("last", "ses", ask))
    await eventually(lambda: len(rig.interrupts("asked")) == 2)
    assert (rig.dead(), rig.interrupts("resolved")) == ([], [])


async def test_a_backlog_of_turns_that_are_over_is_not_taken_for_open_ones():
    async def nearly_full():
        return allowance.MOST_OPEN - 2

    screening = Screening(allowance.Allowance(), nearly_full)
    busy = wire.from_event(build.session_busy("ses"))
    admitted = [await screening.admit(busy) for _ in range(3)]
    # The reconciler goes by an event's session.
    assert [event and event.session for event in admitted] == ["ses"] * 3


@pytest.mark.parametrize(
    ("declared", "why"),
    [
        (Declaration("test", options={"mode": "x" * 20_000}), "16,384 bytes at most"),
        (Declaration("bridge-ask"), "kept for durable asks"),
    ],
    ids=["too large", "a script's"],
)
async def test_a_declaration_has_limits(rig, gateway, token, declared, why):
    class Boastful(Liar):
        async def declare(self):
            return declared

    async def refused():
        async with linked(gateway.url, token, Boastful()):
            pass

    trying = asyncio.create_task(refused())
    await eventually(lambda: why in gateway.stderr)
    trying.cancel()
    assert not rig.redis.hexists(rig.key("connectors"), "laptop")


@pytest.mark.live
async def test_a_flood_is_cut_at_its_limit_while_another_machine_is_served(
    rig, gateway, liar, bridge
):
    liar.say(*(e.asked(f"per{n}") for n in range(allowance.MOST_OPEN + 500)))
    other, its_token = Liar(), machine_token(rig, "other", "other")
    async with linked(gateway.url, its_token, other, "other"):
        other.say(e.asked("quiet"))
        await eventually(lambda: "input-required asked quiet" in rig.briefs())
    await liar.end.flush(60)
    rig.settle()
    assert allowance.MOST_OPEN - 2 <= len(rig.interrupts("asked")) - 1 <= allowance.MOST_OPEN
    await eventually(lambda: "limit of 1,000 open prompts" in rig.run("status").stdout)

    liar.say(e.idle())
    await eventually(lambda: rig.briefs()[-1] == "completed")

    def is_shown_again():
        liar.say(e.asked("again"))
        return "input-required asked again" in rig.briefs()

    await eventually(is_shown_again)


async def test_a_token_has_a_budget_of_prompts_and_traffic():
    async def nothing_open():
        return 0

    budget = allowance.Allowance()
    screening = Screening(budget, nothing_open)
    large = wire.from_event(build.asked("per", "ses", Permission("bash", "x" * 7 * allowance.MIB)))
    assert [bool(await screening.admit(large)) for _ in range(5)] == [True] * 4 + [False]
    assert await screening.admit(wire.from_event(build.request_expired("per", "canceled")))
    assert screening.problems() == ["has sent more prompts today than its token may"]

    names = [f"laptop-{number}" for number in range(allowance.MOST_NAMES + 1)]
    assert [*map(budget.may_take, (*names, names[0]))][-3:] == [True, False, True]

    await budget.pay_for(b"x" * 20 * allowance.MIB)
    assert budget.traffic.lacks(20 * allowance.MIB) == 0
    assert budget.traffic.lacks(40 * allowance.MIB) > 60


def frames():
    event = wire.from_event(build.asked("per", "ses", Permission("bash", "ls")))
    about = {"name": "laptop", "last_name": "laptop", "when_taken": "exit", "process": "p"}
    failure = link.Failure(kind="rejected", message="no", status=500)
    return [
        link.Open(channel=0, abilities=["holds_prompts", "recalls"], number=1, **about),
        link.Reply(channel=0, id=0, value={"provider": "test"}),
        link.Reply(channel=0, id=1, failure=failure),
        link.Events(channel=0, listen=1, events=[event], end=failure),
        link.State(channel=0, tasks=[("ses", "task")], prompts=["per"], problems=["is tired"]),
        link.Bye(channel=0),
    ]


ODD = [None, True, -1, 2**70, 1e400, "", "\ud800", "x" * 600, [], [[]], {}, {"frame": "open"}]


def mutated(rng, frame):
    value = json.loads(wire.encode(frame))
    for _ in range(rng.randrange(3)):
        holder, key = value, rng.choice(list(value))
        while isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.7:
            holder = holder[key]
            key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        holder[key] = json.loads(json.dumps(rng.choice(ODD)))
    data = bytearray(json.dumps(value).encode())
    if rng.random() < 0.3:
        at = rng.randrange(len(data))
        data[at : at + rng.randrange(4)] = rng.choice([rng.randbytes(2), b"[" * 5000, b'"', b""])
    return bytes(data)


@pytest.mark.parametrize("rounds", [3000, pytest.param(100_000, marks=pytest.mark.live)])
def test_the_decoder_gives_a_frame_or_a_refusal(rounds):
    rng, samples, accepted = random.Random(rounds), frames(), 0
    for _ in range(rounds):
        try:
            frame = endpoint.decode(mutated(rng, rng.choice(samples)))
        except endpoint.BadFrame:
            continue
        accepted += 1
        assert 0 <= frame.channel < link.MAX_CHANNELS
    assert rounds / 10 < accepted < rounds
    with pytest.raises(endpoint.BadFrame, match="million values"):
        endpoint.decode(b"[" + b"0," * 1_100_000 + b"0]")


async def test_nonsense_on_a_link_costs_only_that_link(rig, gateway, token, liar):
    rng, its_token = random.Random(0), machine_token(rig, "fuzzer", "laptop-fuzz")
    opened, *others = frames()
    opened.name = opened.last_name = "laptop-fuzz"
    for _ in range(25):
        async with dial(gateway.url, its_token) as socket:
            with pytest.raises(ConnectionClosed) as closed:  # noqa: PT012
                await socket.send(wire.encode(opened))
                for _ in range(6):
                    await socket.send(mutated(rng, rng.choice(others)))
                await socket.send("nonsense")
                while True:
                    await socket.recv()
            assert closed.value.rcvd.code == endpoint.POLICY_VIOLATION
    liar.say(e.asked("still"))
    await eventually(lambda: "input-required asked still" in rig.briefs())
    assert '"trace"' not in gateway.stderr
