"""Recordings of the real Codex, played to the connector."""

import asyncio
import json
from contextlib import closing

import pytest
from websockets.frames import Frame, Opcode

from interrupt_bridge import errors
from interrupt_bridge.agents.codex import checks, long_frames
from interrupt_bridge.agents.codex.app_server import SOCKET
from tests.agents.codex.player import Player, is_request
from tests.support.output import text_of
from tests.support.promise import check_promise
from tests.support.waiting import eventually, until

ENDED = ("completed", "failed", "canceled")
SQLITE = {"answers": [["SQLite"]]}


@pytest.fixture
def connector(rig, tmp_path):
    return rig.start("codex", "--runtime", "codex", "--codex-home", tmp_path / "home")


@pytest.fixture
def codex(rig, tmp_path, request):
    with closing(Player(tmp_path / "home")) as player:
        connector = request.getfixturevalue("connector")
        rig.worker()
        connector.wait_ready()
        yield player


def asked(rig, number=0):
    return until(lambda: rig.interrupts("asked")[number:])[0]


def story(rig, tasks=1):
    """Once so many tasks have ended: how each prompt and each task did, in order."""
    until(lambda: sum(line in ENDED for line in rig.briefs()) >= tasks)
    check_promise(rig.log())
    assert rig.dead() == []
    return [line.split()[-1] for line in rig.briefs() if line in ENDED or " resolved " in line]


async def answer(rig, codex, number=0, **how):
    """Returns once the connector has written it. Await the result after playing on."""

    async def ask_the_bridge():
        async with rig.client() as bridge:
            await bridge.answer(request, **how, timeout=30)

    def written():
        return len(codex.replies) > replies or "question_reply" in str(codex.steers())

    request, replies = asked(rig, number)["request_id"], len(codex.replies)
    result = asyncio.create_task(ask_the_bridge())
    await eventually(written)
    return result


def is_async_question(message):
    return message["method"] == "item/completed" and message["params"]["item"].get("questions")


@pytest.mark.parametrize(
    ("name", "reply", "shown"),
    [
        ("command-accept", "once", ["touch marker", "/srv/demo", "Run a demo command"]),
        ("command-decline", "reject", ["touch marker"]),
        ("command-fails", "once", ["touch marker && false"]),
        ("accept-for-session", "always", ["exactly this command"]),
        ("file-change", "once", ["/srv/demo/notes.txt", "+hello"]),
        ("permissions", "once", ["write /srv/demo", "Write in the workspace"]),
    ],
)
async def test_the_bridge_answers_a_permission(rig, codex, name, reply, shown):
    codex.load(name).play(is_request)
    assert all(words in asked(rig)["details"]["display_message"] for words in shown)
    result = await answer(rig, codex, reply=reply)
    codex.play()
    await result
    assert codex.replies == codex.recorded_replies[:1]
    assert story(rig)[:2] == [reply, "completed"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("parallel", ["reject", "once", "completed"]),
        ("daemon-terminal-esc", ["reject", "canceled"]),
        ("daemon-error-response", ["replied", "completed"]),
        ("interrupt", ["canceled", "canceled"]),
        ("question-interrupt", ["canceled", "canceled"]),
        ("thread-deleted", ["canceled", "canceled"]),
        ("async-question-terminal-answers", ["replied", "completed"]),
        ("model-error", ["failed"]),
    ],
)
def test_a_prompt_ends_in_the_bridge_as_it_did_in_codex(rig, codex, name, expected):
    codex.load(name).play()
    assert story(rig) == expected
    assert text_of(rig).count("Done.") == (expected[-1] == "completed")
    assert codex.replies == []


async def test_a_prompt_ends_before_its_slow_command_does_and_takes_no_late_answer(rig, codex):
    codex.load("daemon-terminal-allows").play(lambda m: m["method"] == "serverRequest/resolved")
    async with rig.client() as bridge:
        with pytest.raises((errors.AlreadyAnswered, errors.RequestExpired)):
            await bridge.answer(asked(rig)["request_id"], "reject", timeout=30)
    resolved = until(lambda: rig.interrupts("resolved"))[0]
    assert (resolved["resolution"], resolved.get("reply"), codex.replies) == ("replied", None, [])


@pytest.mark.parametrize(
    ("name", "reply", "error", "expected"),
    [
        ("daemon-terminal-esc", "once", errors.AlreadyAnswered, "reject"),
        ("command-accept", "reject", errors.AlreadyAnswered, "once"),
        ("daemon-error-response", "once", errors.AnswerUnconfirmed, "replied"),
        ("interrupt", "once", (errors.AnswerUnconfirmed, errors.RequestExpired), "canceled"),
    ],
)
async def test_an_answer_that_loses_the_race_is_not_told_that_it_won(
    rig, codex, name, reply, error, expected
):
    codex.load(name).play(is_request)
    result = await answer(rig, codex, reply=reply, answered_by="ada")
    codex.play()
    with pytest.raises(error):
        await result
    assert story(rig)[0] == expected
    assert "answered_by" not in rig.interrupts("resolved")[0]


async def test_an_answer_to_a_question_loses_to_the_one_in_the_record(rig, codex, tmp_path):
    codex.load("question")
    for thread in codex.threads.values():
        thread["path"] = str(record := tmp_path / "rollout.jsonl")
    call = codex.play(is_request)["params"]["itemId"]
    result = await answer(rig, codex, **SQLITE)
    assert codex.replies == codex.recorded_replies
    theirs = json.dumps({"answers": {"database": {"answers": ["PostgreSQL"]}}})
    line = {"payload": {"type": "function_call_output", "call_id": call, "output": theirs}}
    record.write_text(json.dumps(line) + "\n")
    codex.play()
    with pytest.raises(errors.AlreadyAnswered):
        await result
    assert rig.history()[0]["answers"] == [["PostgreSQL"]]


async def test_nothing_is_written_until_the_server_repeats_the_request(rig, codex):
    codex.load("daemon-terminal-esc").play(is_request)
    request, calls, codex.repeats = asked(rig)["request_id"], len(codex.calls), False
    async with rig.client() as bridge:
        result = asyncio.create_task(bridge.answer(request, "once", timeout=30))
        await eventually(lambda: codex.calls[calls:])
        codex.play()
        with pytest.raises(errors.AlreadyAnswered):
            await result
    assert (story(rig), codex.replies) == (["reject", "canceled"], [])


async def test_a_rejections_message_goes_before_it_though_codex_is_busy_at_first(rig, codex):
    codex.load("decline-with-steer").play(is_request)
    codex.overloads.update({"thread/resume": 1, "turn/steer": 2})
    result = await answer(rig, codex, reply="reject", message="Use another name [text]")
    assert (codex.steers(), codex.replies) == (codex.recorded_steers, codex.recorded_replies)
    codex.play()
    await result
    assert story(rig) == ["reject", "completed"]


async def test_an_mcp_tool_and_its_form(rig, codex):
    codex.load("elicitation").play(is_request)
    tool = await answer(rig, codex, reply="once")
    codex.play(is_request)
    await tool
    form = await answer(rig, codex, 1, answers=[["blue"]])
    codex.play()
    await form
    assert codex.replies == codex.recorded_replies
    assert story(rig) == ["once", "replied", "completed"]


@pytest.mark.parametrize("overloads", [0, 2])
async def test_an_async_question_is_answered_in_the_terminals_words(rig, codex, overloads):
    codex.load("async-question-bridge-answers").play(is_async_question)
    codex.overloads["turn/steer"] = overloads
    result = await answer(rig, codex, **SQLITE)
    codex.play()
    await result
    assert (story(rig), codex.steers()) == (["replied", "completed"], codex.recorded_steers)


@pytest.mark.parametrize("name", ["subagent", "subagent-v2"])
async def test_a_subagent_asks_after_its_parents_turn(rig, codex, name):
    codex.load(name).play(lambda message: message["method"] == "turn/completed")
    assert story(rig) == ["completed"]
    codex.play(is_request)
    result = await answer(rig, codex, reply="once")
    codex.play()
    await result
    assert story(rig, tasks=2) == ["completed", "once", "completed"]
    assert len({update["statusUpdate"]["contextId"] for update in rig.statuses()}) == 1


async def test_an_id_means_nothing_on_the_next_connection(rig, codex):
    first = codex.load("command-accept").play(is_request)
    old = asked(rig)["request_id"]
    codex.restart()
    assert story(rig) == ["runtime_lost", "failed"]
    assert codex.load("command-fails").play(is_request)["id"] == first["id"]
    assert asked(rig, 1)["request_id"] != old
    async with rig.client() as bridge:
        with pytest.raises(errors.RequestExpired):
            await bridge.answer(old, "once")
    assert codex.replies == []


async def test_an_approval_is_unconfirmed_if_the_server_dies_on_it(rig, codex):
    codex.load("command-accept").play(is_request)
    result = await answer(rig, codex, reply="once")
    codex.restart()
    with pytest.raises(errors.AnswerUnconfirmed):
        await result
    assert story(rig) == ["replied", "failed"]


async def test_a_message_over_the_limit_costs_only_itself(rig, codex, connector):
    request = codex.load("command-accept").play(is_request)
    params = request["params"] | {"itemId": "another", "command": "x" * 9_000_000}
    codex.send(request | {"id": 100, "params": params})
    until(lambda: connector.metric("bridge_connector_not_shown_total") == 1)
    result = await answer(rig, codex, reply="once")
    codex.play()
    await result
    assert sorted(story(rig)) == ["canceled", "completed", "once"]
    assert asked(rig, 1)["details"]["answer_in"] == "terminal"


@pytest.mark.parametrize("piece", [1, 7, 10**8])
def test_frames_are_cut_alike_however_the_bytes_arrive(monkeypatch, piece):
    def frames(opcode, *payloads):
        return b"".join(Frame(opcode, each).serialize(mask=False) for each in payloads)

    monkeypatch.setattr(long_frames, "MAX_MESSAGE_BYTES", 2000)
    fitting = frames(Opcode.TEXT, b"", b"a", b"b" * 2000)
    sent, cutter = fitting + frames(Opcode.TEXT, b"c" * 70_000) + fitting, long_frames.FrameCutter()
    passed = b"".join(cutter.feed(sent[at : at + piece]) for at in range(0, len(sent), piece))
    assert passed == fitting + frames(Opcode.BINARY, b"\0" + b"c" * 1024) + fitting


def test_what_cannot_be_shown_whole_or_is_secret_is_terminal_only(rig, codex, connector):
    params = codex.load("question").play(is_request)["params"]
    secret = [params["questions"][0] | {"isSecret": True}]
    unfit = {
        "item/tool/requestUserInput": {"questions": secret},
        "item/fileChange/requestApproval": {"itemId": "never started"},
        "item/commandExecution/requestApproval": {"kind": "new", "command": "ls"},
        "item/permissions/requestApproval": {"permissions": 5},
        "mcpServer/elicitation/request": {"mode": "url", "url": "https://example.com"},
        "item/new/requestApproval": {},
    }
    for number, (method, more) in enumerate(unfit.items(), 100):
        codex.send({"id": number, "method": method, "params": params | more})
        assert asked(rig, number - 99)["details"]["answer_in"] == "terminal"
        codex.send({"method": "serverRequest/resolved", "params": params | {"requestId": number}})
    codex.play()
    assert story(rig) == [*["replied"] * (len(unfit) + 1), "completed"]
    assert asked(rig, 1)["details"]["display_message"].startswith("Which database")
    until(lambda: connector.metric("bridge_connector_not_shown_total") == len(unfit))
    assert codex.replies == []


@pytest.mark.parametrize(
    ("call", "warning"),
    [("resume", "cannot join"), pytest.param("read", "cannot read", marks=pytest.mark.live)],
)
def test_a_thread_that_cannot_be_followed_is_reported_and_tried_again(
    rig, codex, connector, call, warning
):
    codex.refuses.add(f"thread/{call}")
    codex.load("command-accept").play(lambda message: message["method"] == "turn/started")
    until(lambda: connector.logged(f"{warning} a thread"), timeout=90)
    assert connector.metric("bridge_connector_problems") == 1
    codex.refuses.clear()
    codex.play()
    assert story(rig) == ["once", "completed"]
    assert connector.metric("bridge_connector_problems") == 0


@pytest.mark.parametrize("ephemeral", [True, False])
def test_a_wait_in_a_thread_that_cannot_be_joined_is_terminal_only(rig, codex, ephemeral):
    def status(**fields):
        codex.send(
            {"method": "thread/status/changed", "params": {"threadId": "t", "status": fields}}
        )

    codex.threads["t"] = {"id": "t", "ephemeral": ephemeral}
    codex.ignores.add("thread/resume")
    status(type="active")
    until(lambda: ephemeral or "thread/resume" in str(codex.calls))
    status(type="active", activeFlags=["waitingOnApproval"])
    assert asked(rig)["details"]["answer_in"] == "terminal"
    status(type="idle")
    assert story(rig) == ["replied", "completed"]


@pytest.mark.live
def test_a_closed_codex_is_no_problem_and_one_that_cannot_be_joined_is(rig, connector, tmp_path):
    rig.worker()
    connector.wait_ready()
    assert "Codex" not in rig.run("status").stdout
    (socket := tmp_path / "home" / SOCKET).parent.mkdir(parents=True)
    socket.symlink_to(socket)
    until(lambda: "cannot join Codex" in rig.run("status").stdout)
    socket.unlink()
    until(lambda: "Codex" not in rig.run("status").stdout)


async def test_the_check_names_a_wrong_home_and_a_missing_sign_in(tmp_path):
    assert "--codex-home" in (await checks.check(tmp_path / "home")).remedy
    with closing(Player(tmp_path / "home")) as player:
        assert (await checks.check(tmp_path / "home")).ok
        player.account = {"requiresOpenaiAuth": True}
        assert (await checks.check(tmp_path / "home")).remedy == "Run `codex login`."
        await asyncio.sleep(0)  # The connection closes in the loop's next round.
