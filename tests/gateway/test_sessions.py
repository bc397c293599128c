"""Replies, steering, Stop and Away, from the API to a runtime: beside Redis, and over a link."""

import asyncio
import json
import re
from contextlib import asynccontextmanager

import httpx
import pytest

from interrupt_bridge.agents.kit.conversation import Conversation
from interrupt_bridge.agents.kit.held import HeldPrompts
from interrupt_bridge.agents.runtime import (
    Cancels,
    Declaration,
    KnowsAway,
    Rejected,
    Steers,
    TakesMessages,
)
from interrupt_bridge.connector.presence import WhenTaken
from interrupt_bridge.connector.runtime_connector import RuntimeConnector
from interrupt_bridge.events.builders import Permission
from interrupt_bridge.jobs import stop
from interrupt_bridge.link.machine import Link
from tests.gateway.test_tokens import add
from tests.support import events as e
from tests.support.a2a import CARD, LOCAL, TOKEN, message, rpc, send, shared, start_gateway
from tests.support.waiting import eventually, until

WHICH = {"runtime": "desk", "session_id": "s1"}


class Terminal(HeldPrompts, TakesMessages, Steers, Cancels, KnowsAway):
    """An agent with one session, which a person began in its own screen."""

    def __init__(self):
        super().__init__("test")
        self.talk = Conversation(self, "s1")
        self.talk.directory = "/home/ada/shop"
        self.got, self.away, self.refusals, self.changed = [], None, {}, asyncio.Event()

    async def declare(self):
        about = {"begins_sessions": False, "continues_anywhere": True, "refusals": self.refusals}
        return Declaration("test", prompt_fields=["same_session"], **about)

    async def until_declaration_changes(self):
        await self.changed.wait()
        self.changed.clear()

    async def session_for(self, message, session_id):
        assert (session_id, message.same_session) == ("s1", True)
        return session_id

    async def send(self, session_id, message):
        self.got.append(message)
        self.talk.begin(message.task_id)

    async def steer(self, message):
        if message.text == "too late":
            raise Rejected("no active turn")
        self.got.append(message)
        self.talk.delivered(message.message_id)

    async def cancel(self, session_id):
        self.talk.end("canceled")
        return True

    async def set_away(self, away):
        self.away = away

    def play(self, typed, said):
        self.talk.begin()
        self.talk.typed(typed)
        self.talk.output.text("text", said)


class Page:
    def __init__(self, gateway, token=TOKEN):
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.AsyncClient(base_url=f"{gateway.url}/api/v1/", headers=headers, **LOCAL)

    async def send(self, text, **more):
        return (await self.http.post("send", json={"text": text, **WHICH, **more})).json()

    async def view(self, **expected):
        """The session, once it has these values."""
        async with asyncio.timeout(30):
            while True:
                view = (await self.http.get("session", params=WHICH)).json()
                if "session" in view and expected.items() <= view["session"].items():
                    return view
                await asyncio.sleep(0.02)


async def linked(rig, gateway, agent):
    name = f"laptop-{len(rig.redis.hkeys(rig.key('tokens')))}"
    token = add(rig, name, "--can", "connect", "--runtime", "desk")["Authorization"].split()[1]
    link = Link(gateway.url, token)
    end = link.add(agent, "desk", WhenTaken.STAND_BY)
    try:
        await link.run()
    finally:
        await end.close()


def told(turn):
    return [(i["kind"], i["text"], i.get("delivery") or i.get("outcome")) for i in turn["items"]]


@pytest.fixture
def gateway(rig):
    rig.start("worker")
    return start_gateway(rig)


@pytest.fixture(params=["redis", pytest.param("link", marks=pytest.mark.live)])
def joined(request, rig, gateway, bridge):
    @asynccontextmanager
    async def join():
        agent = Terminal()
        if request.param == "redis":
            running = RuntimeConnector(agent, "desk", bridge.scope.stores[rig.stream]).run()
        else:
            running = linked(rig, gateway, agent)
        task = asyncio.create_task(running)
        try:
            await eventually(lambda: agent.name and agent.away is not None)
            await eventually(lambda: rig.redis.hexists(rig.key("away"), "desk"))
            yield agent
        finally:
            await stop(task)

    return join


async def test_a_terminals_session_is_continued_steered_and_stopped(gateway, joined):
    page = Page(gateway)
    async with joined() as agent:
        agent.play("Fix item 1", "This loses your seed data.")
        prompt = agent.talk.ask(Permission("bash", "rm -rf db"))
        view = await page.view(state="waiting", takes_messages=False)
        assert view["turns"][0]["items"][2]["card"]["details"]["reason_given"].endswith("data.")
        assert "never answers" in (await page.send("yes"))["text"]
        assert not prompt.decision.done()
        await page.http.post("answer", json={"request_id": prompt.id, "reply": "once"})
        agent.talk.output.finish_text()
        agent.talk.output.text("text", "Shall I go on?")
        agent.talk.finish()
        view = await page.view(state="idle", last_message="Shall I go on?", takes_messages=True)

        first, again = [await page.send("Yes", message_id="a") for _ in range(2)]
        assert (again["task_id"], again["steered"]) == (first["task_id"], False)
        await eventually(lambda: agent.got)
        running = await page.view(state="working")
        assert told(running["turns"][1]) == [("message", "Yes", "sent")]
        agent.talk.delivered(agent.got[0].message_id)
        by_context = {"session_id": None, "context_id": view["session"]["context_id"]}
        for _ in range(2):
            assert (await page.send("Skip 3", message_id="b", **by_context))["steered"]
        assert "no active turn" in (await page.send("too late"))["text"]
        await page.http.post("cancel", json={"task_id": running["session"]["task_id"]})
        view = await page.view(state="idle")
    assert [each.text for each in agent.got] == ["Yes", "Skip 3"]
    assert list(map(told, view["turns"])) == [
        [
            ("message", "Fix item 1", "delivered"),
            ("text", "This loses your seed data.", None),
            ("prompt", "Allow bash: rm -rf db", "once"),
            ("text", "Shall I go on?", None),
        ],
        [
            ("message", "Yes", "delivered"),
            ("message", "Skip 3", "delivered"),
            ("message", "too late", "failed"),
        ],
    ]
    assert view["turns"][1]["state"] == "canceled"
    await page.view(state="offline", takes_messages=False)


async def test_a_session_says_why_it_takes_no_message_and_a_stream_follows_it(gateway, joined):
    page = Page(gateway)
    async with joined() as agent:
        agent.play("Hello", "Done.")
        agent.talk.finish()
        await page.view(state="idle")
        async with page.http.stream("GET", "session/events", params=WHICH) as stream:
            agent.refusals = {"s1": "Its terminal is closed."}
            agent.changed.set()
            async for line in stream.aiter_lines():
                if "Its terminal is closed." in line:
                    break
        assert json.loads(line.removeprefix("data: "))["session"]["takes_messages"] is False
        assert "terminal is closed" in (await page.send("Go on"))["text"]
        assert "only continues" in (await page.send("New work", session_id=None))["text"]
        assert agent.got == []


async def test_away_reaches_the_runtime_and_outlives_its_connector(gateway, joined):
    page = Page(gateway)
    async with joined() as agent:
        assert agent.away is False
        assert (await page.http.post("away", json={"on": True})).json() == {"runtimes": ["desk"]}
        await eventually(lambda: agent.away)
    async with joined() as agent:
        assert agent.away is True
        assert (await page.http.get("me")).json()["runtimes"][0]["away"] is True
        await page.http.post("away", json={"on": False, "runtime": "desk"})
        await eventually(lambda: not agent.away)


def rests(rig, runtime, session, directory="/home/ada/shop"):
    rig.connect_by_hand(runtime, prompt_fields=["same_session"], continues_anywhere=True)
    turn = e.busy(session), e.typed("Fix it", session), e.text(session, "Go on?", session)
    rig.send(*turn, e.idle(session), runtime=runtime, directory=directory)
    rig.settle()


def test_a_token_sees_its_own_sessions_and_replies_only_with_the_right_and_in_bounds(rig):
    rig.start("worker")
    gateway = start_gateway(rig, "--directory", "/home/ada")
    rests(rig, "desk", "s1")
    rests(rig, "desk", "outside", "/etc")
    rests(rig, "bobs", "s2")
    answerer, sender = (add(rig, c, "--can", c, "--runtime", "desk") for c in ("answer", "send"))

    def takes(who):
        listed = gateway.get("/api/v1/sessions", headers=who).json()["sessions"]
        return {each["session_id"]: each["takes_messages"] for each in listed}

    def reply(who, **which):
        body = {"text": "Yes", "sent_by": "mallory", **WHICH, **which}
        return gateway.post("/api/v1/send", json=body, headers=who).is_success

    assert takes(answerer) == {"s1": False, "outside": False}
    assert takes(sender) == {"s1": True, "outside": False}
    bobs = {"runtime": "bobs", "session_id": "s2"}
    assert gateway.get("/api/v1/session", params=bobs, headers=sender).status_code == 404
    assert not any([reply(answerer), reply(sender, **bobs), reply(sender, session_id="outside")])
    assert reply(sender)
    (command,) = rig.commands("desk")
    assert (command["session_id"], command["sent_by"]) == ("s1", "send")
    away = gateway.post("/api/v1/away", json={"on": True}, headers=sender)
    assert away.json() == {"runtimes": ["desk"]}


def test_the_hubs_extension_lists_sessions_and_one_of_any_runtime_is_continued(rig, gateway):
    rests(rig, "desk", "s1")
    rests(rig, "laptop", "s2")
    offered = gateway.get(f"/hub{CARD}").json()["capabilities"]["extensions"]
    params = {each["uri"]: each.get("params") for each in offered}
    assert "urn:a2a:session-binding/v1" in params
    methods = params["urn:opencode-a2a:extension:private:session-management:v1"]["methods"]

    def items(name, **params):
        return rpc(gateway, methods[name], params, path="/hub")["items"]

    assert [each["id"] for each in items("list_sessions")] == ["s2", "s1"]
    assert [each["id"] for each in items("list_sessions", limit=1, offset=1)] == ["s1"]
    said = [(m["role"], m["parts"]) for m in items("get_session_messages", session_id="s2")]
    assert said == [("ROLE_USER", [{"text": "Fix it"}]), ("ROLE_AGENT", [{"text": "Go on?"}])]
    send(gateway, "Yes", contextId="the-hubs", metadata=shared(session="s2"))
    assert [each["session_id"] for each in rig.commands("laptop")] == ["s2"]


@pytest.mark.parametrize("path", ["/hub", "/"])
async def test_a_terminals_session_is_continued_twice_in_its_own_directory(
    rig, gateway, bridge, path
):
    agent = Terminal()
    running = RuntimeConnector(agent, "desk", bridge.scope.stores[rig.stream]).run()
    task, page = asyncio.create_task(running), Page(gateway)

    async def send_in(directory):
        metadata = shared(session="s1") | {"opencode": {"directory": directory}}
        words = f"Item {len(agent.got)}"  # The same words again would be the hub's retry.
        params = {"message": message(words, contextId="the-hubs", metadata=metadata)}
        params["configuration"] = {"returnImmediately": True}
        return await asyncio.to_thread(rpc, gateway, "SendMessage", params, path=path)

    try:
        await eventually(lambda: agent.name)
        agent.play("Fix it", "Go on?")
        for sent in (1, 2):
            agent.talk.finish()
            await page.view(state="idle")
            assert "task" in await send_in("/home/ada/shop")
            await eventually(lambda sent=sent: len(agent.got) == sent)
            await page.view(state="working")
        agent.talk.finish()
        await page.view(state="idle")
        assert "not among those allowed" in (await send_in("/etc"))["message"]
    finally:
        await stop(task)


@pytest.mark.live
def test_the_demo_finishes_asks_whether_to_go_on_and_takes_a_reply(rig, state):
    rig.start("up", "--demo").wait_ready()
    for number in range(3):
        waiting = until(lambda: rig.run("pending", "--json").stdout)
        asked = json.loads(waiting)["statusUpdate"]["metadata"]["shared"]["interrupt"]
        assert number or "run its tests" in asked["details"]["reason_given"]
        assert rig.run("answer", asked["request_id"], "reject").returncode == 0
    until(lambda: "idle" in rig.run("sessions").stdout)
    session = json.loads(rig.run("sessions", "--json").stdout)
    assert session["last_message"] == "Shall I go on with the discount codes?"
    assert "You wrote “Yes”" in rig.run("send", "Yes", "--context", session["context_id"]).stdout


@pytest.mark.live
def test_new_work_under_up_goes_to_the_agent_that_can_begin_it(rig, state):
    up = rig.start("up", "--claude-code", "--codex").wait_ready()
    url, token = re.search(r"Inbox +(\S+)/inbox#token=(\S+)", up.stdout).groups()
    sent = rig.run("send", "Hello", "--server", url, env={"BRIDGE_TOKEN": token})
    assert "Codex is not running" in sent.stderr
