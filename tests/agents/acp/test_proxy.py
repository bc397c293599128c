"""`interrupt-bridge acp-proxy`, between an editor and the scripted agent."""

import asyncio
import json
import signal
from contextlib import closing

import acp
import pytest

from interrupt_bridge.agents.acp.dialogs import Dialogs
from interrupt_bridge.agents.kit.json_rpc import Message
from tests.agents.acp.scripted_agent import OPTIONS
from tests.agents.acp.support import (
    FORM,
    PERMISSION,
    QUESTION,
    Editor,
    approve_after_a_change,
    is_running,
    received,
    scripted,
    writing,
)
from tests.support.ports import free_port
from tests.support.processes import COMMAND, environment
from tests.support.rig import Rig
from tests.support.sessions import transcript
from tests.support.waiting import eventually, until

TOUCH = json.dumps([["touch", "marker"]])
ASKING = {"tool_approval": "read-only"}


def asked(rig):
    return until(lambda: [b.split()[-1] for b in rig.briefs() if " asked " in b])[0]


@pytest.fixture
def editor(rig, tmp_path):
    rig.worker()
    with closing(Editor(rig.env, scripted(tmp_path), tmp_path)) as editor:
        yield editor.open(**ASKING)


def test_all_traffic_passes_unchanged(editor, tmp_path):
    odd = b'{ "id":1.50, "method" : "_echo", "params":{"a":"\\u00e9\xe2\x80\xa8","b":"%s"}}\r\n'
    editor.write(sent := odd % (b"x" * 20_000_000))
    editor.reply_to(1.5)
    assert sent in (tmp_path / "received").read_bytes()
    editor.reply_to(editor.prompt(json.dumps([["raw", 'not json\n{"method": 5,  "id": []}\n']])))
    assert editor.lines[-3:-1] == [b"not json\n", b'{"method": 5,  "id": []}\n']


async def test_what_is_typed_in_the_editor_is_in_the_sessions_turn(rig, editor, bridge):
    # What is typed before the proxy has joined is not kept. A prompt waits until then.
    first = editor.prompt(TOUCH)
    await bridge.answer(asked(rig), "once")
    editor.reply_to(first)
    editor.prompt(TOUCH)
    await eventually(lambda: rig.interrupts("asked")[1:])
    assert (await transcript(bridge, "message"))[1:] == [[(TOUCH, "terminal", "delivered")]]


def test_the_bridge_answers_first_and_the_editors_dialog_is_withdrawn(rig, editor, tmp_path):
    turn = editor.prompt(TOUCH)
    (request,) = editor.heard(PERMISSION)
    assert rig.run("answer", asked(rig), "reject").returncode == 0
    assert editor.heard("$/cancel_request")[0]["params"] == {"requestId": request["id"]}
    editor.choose(request, "allow_once")
    editor.reply_to(turn)
    editor.call("_echo")
    assert [m["result"]["outcome"]["optionId"] for m in received(tmp_path) if "result" in m] == [
        "c"
    ]


def test_a_file_that_appears_before_the_approval_is_asked_about_again(rig, editor, tmp_path):
    request = writing(path := tmp_path / "notes.txt")
    turn = editor.prompt(json.dumps([["request", PERMISSION, request]]))
    approve_after_a_change(rig, path)
    editor.reply_to(turn)
    replies = [m["result"]["outcome"]["optionId"] for m in received(tmp_path) if "result" in m]
    assert (replies, len(editor.heard(PERMISSION))) == (["a"], 1)


def test_the_editor_answers_a_question_first(rig, editor):
    editor.prompt(json.dumps([["request", FORM, QUESTION]]))
    request = asked(rig)
    editor.send(
        id=editor.heard(FORM)[0]["id"], result={"action": "accept", "content": {"db": "SQLite"}}
    )
    late = rig.run("answer", request, "--answer", "Postgres")
    assert (late.returncode, "has been answered" in late.stderr) == (1, True)


def test_a_request_that_cannot_be_shown_is_listed_until_the_editor_answers(rig, editor):
    link = {"mode": "url", "url": "https://example.com/in", "message": "Sign in"}
    turn = editor.prompt(json.dumps([["request", FORM, link]]))
    request = asked(rig)
    details = rig.interrupts("asked")[0]["details"]
    assert (details["answer_in"], details["input"]["url"]) == ("terminal", link["url"])
    assert rig.run("answer", request, "reject").returncode != 0
    editor.send(id=editor.heard(FORM)[0]["id"], result={"action": "accept"})
    editor.reply_to(turn)
    until(lambda: rig.briefs()[-2:] == [f"working resolved {request} replied", "completed"])


@pytest.mark.parametrize("fault", ["down", "hung", "bad setting", "version 2"])
def test_the_editor_works_as_if_the_proxy_were_not_there(fault, start_redis, tmp_path):
    server = start_redis()
    urls = {"down": f"redis://127.0.0.1:{free_port()}", "bad setting": "nonsense"}
    agent = scripted(tmp_path, "reasonix", "2" if fault == "version 2" else "1")
    with Rig(server.url) as rig:
        if fault == "hung":
            server.process.send_signal(signal.SIGSTOP)
        env = rig.env | {"BRIDGE_REDIS_URL": urls.get(fault, server.url)}
        with closing(Editor(env, agent, tmp_path).open(**ASKING)) as editor:
            turn = editor.prompt(TOUCH)
            editor.choose(editor.heard(PERMISSION)[0], "allow_once")
            assert editor.reply_to(turn) == {"stopReason": "end_turn"}
            editor.process.stdin.close()
            assert editor.process.wait(timeout=30) == 0
        server.process.send_signal(signal.SIGCONT)
        assert rig.redis.keys() == []
    assert all(json.loads(line)["jsonrpc"] for line in editor.lines)
    assert (tmp_path / "marker").exists()
    assert not is_running(int((tmp_path / "pid").read_text()))


def test_a_prompt_from_before_redis_was_up_is_shown_once_it_is(start_redis, tmp_path):
    server = start_redis()
    with Rig(server.url) as rig:
        server.kill()
        with closing(Editor(rig.env, scripted(tmp_path), tmp_path).open(**ASKING)) as editor:
            editor.prompt(TOUCH)
            editor.heard(PERMISSION)
            server.start()
            rig.worker()
            assert rig.run("answer", asked(rig), "once").returncode == 0
            until((tmp_path / "marker").exists)


def test_two_editors_at_once_get_a_name_each(rig, editor, tmp_path):
    with closing(Editor(rig.env, scripted(tmp_path), tmp_path).open()):
        until(lambda: "-scripted_agent~2 " in rig.run("status").stdout)


async def test_the_protocols_own_client_has_its_dialog_cancelled(rig, tmp_path):
    class Client:
        dialog = None

        async def request_permission(self, **_):
            self.dialog = asyncio.current_task()
            await asyncio.Future()

        async def session_update(self, **_):
            pass

    rig.worker()
    command, client = [*COMMAND, "acp-proxy", "--", *scripted(tmp_path, "asking")], Client()
    async with acp.spawn_agent_process(client, *command, env=environment(rig.env)) as (agent, _):
        await agent.initialize(protocol_version=1)
        session = (await agent.new_session(cwd=str(tmp_path), mcp_servers=[])).session_id
        text = acp.schema.TextContentBlock(type="text", text=TOUCH)
        turn = asyncio.create_task(agent.prompt(session_id=session, prompt=[text]))
        await eventually(lambda: client.dialog is not None)
        async with rig.client() as bridge:
            await bridge.answer(await asyncio.to_thread(asked, rig), "once")
        assert (await turn).stop_reason == "end_turn"
        await eventually(client.dialog.done)
    assert (tmp_path / "marker").exists()


def test_allow_on_a_dead_dialog_never_approves_a_request_that_reuses_its_id(rig, editor, tmp_path):
    def ask(command):
        call = {"toolCallId": command, "rawInput": {"command": command}}
        steps = [["start", PERMISSION, {"toolCall": call, "options": OPTIONS}, 1]]
        editor.reply_to(editor.prompt(json.dumps(steps)))
        return editor.heard(PERMISSION)[-1]

    def chosen():
        editor.call("_echo")
        replies = [m for m in received(tmp_path) if "result" in m]
        return [(m["id"], m["result"]["outcome"]["optionId"]) for m in replies]

    dead = ask("ls")
    assert rig.run("answer", asked(rig), "reject").returncode == 0
    editor.send(id=dead["id"], error={"code": -32800, "message": "Cancelled"})
    alive = ask("rm -rf .")
    editor.choose(dead, "allow_once")
    assert chosen() == [(1, "c")]
    editor.choose(alive, "allow_always")
    assert chosen() == [(1, "c"), (1, "b")]
    until(lambda: len(rig.interrupts("resolved")) == 2)


@pytest.mark.parametrize("ending", ["bridge", "withdrawn", "canceled", "still open"])
def test_a_dialog_is_dead_however_its_request_ended(ending):
    dialogs, request = Dialogs(), Message({"method": PERMISSION, "params": {"sessionId": "s"}})
    old = dialogs.open("1", request)
    if ending == "bridge":
        dialogs.take("1", request)
    elif ending == "withdrawn":
        dialogs.withdraw("1")
    elif ending == "canceled":
        dialogs.leave_to_editor("s")
    new = dialogs.open("1", request)
    assert [dialogs.replied(each) for each in (old, new, new, old)] == [None, "1", None, None]
