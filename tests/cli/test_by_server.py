"""The commands with --server. Tests that use `either_way` hold them to what they do on Redis."""

import asyncio
import json
import signal
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from interrupt_bridge.local import agent_shells
from tests.agents.acp.conftest import Connected
from tests.cli.test_answer_command import heard  # noqa: F401
from tests.link.front import HOST, Front
from tests.link.support import NO_REDIS, add_token, machine_token
from tests.support import events as e
from tests.support.a2a import BEARER, TOKEN, by_server, start_gateway
from tests.support.ports import free_port
from tests.support.processes import COMMAND
from tests.support.proxy import Proxy
from tests.support.waiting import until

COMMANDS = ["pending"], ["answer", "p", "once"], ["history"], ["send", "hi"], ["dismiss", "x"]


def way(url, token=TOKEN):
    return {"BRIDGE_SERVER": url, "BRIDGE_TOKEN": token, "BRIDGE_REDIS_URL": NO_REDIS}


def outcome(done):
    return done.returncode, done.stdout, done.stderr


@contextmanager
def stand_in(reply):
    """A server whose `reply(path)` gives the status, headers and body. It lists the paths."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = reply(self.path)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", paths
        server.shutdown()


@pytest.mark.live
def test_both_ways_give_the_same_words_and_exit_codes(rig):
    rig.worker()
    gateway = start_gateway(rig)
    odd = {"command": "a\u2028b\x1b", "n": 2**70, "nothing": None}
    rig.send(e.asked("done", metadata=odd), e.replied("done"), e.asked("p", metadata=odd))
    rig.send(e.question("q"), e.asked("twice"))
    rig.send(e.asked("twice"), runtime="other")
    rig.settle()
    for code, line in (
        (0, "pending --json"),
        (0, "history"),
        (0, "history --json --since 0001-01-03"),
        (0, "history --csv"),
        (1, "answer nope once"),
        (1, "answer done reject"),
        (1, "answer twice once"),
        (1, "answer p once"),
        (1, "answer q once"),
        (2, "answer p once --answer x"),
        (1, "send hi"),
        (2, "dismiss nobody"),
    ):
        on_redis = outcome(rig.run(*line.split()))
        assert outcome(rig.run(*line.split(), env=way(gateway.url))) == on_redis, line
        assert on_redis[0] == code, line


@pytest.mark.usefixtures("either_way")
def test_send_follows_its_task_and_goes_on_with_a_conversation(rig, tmp_path):
    Connected(rig, tmp_path).start()
    for _ in range(2):
        done = rig.run("send", "hi", "--context", "talk")
        assert (done.returncode, done.stdout) == (0, "Hello.\n"), done.stderr
    assert (
        len(
            {each["statusUpdate"]["metadata"]["shared"]["session"]["id"] for each in rig.statuses()}
        )
        == 1
    )


@pytest.mark.usefixtures("either_way")
def test_dismiss_forgets_only_a_runtime_that_is_offline(rig):
    rig.connect_by_hand("here")
    rig.connect_by_hand("gone", until=1)
    assert [rig.run("dismiss", name).returncode for name in ("here", "gone")] == [1, 0]
    assert rig.redis.hkeys(rig.key("connectors")) == [b"here"]


def test_send_outlasts_a_cut_and_ctrl_c_cancels(rig, tmp_path):
    agent = Connected(rig, tmp_path).start()
    gateway = start_gateway(rig, "--directory", tmp_path)
    with Proxy(gateway.port) as proxy:
        steps = json.dumps([["touch", "first"], ["touch", "second"], ["until_canceled"]])
        send = rig.start("send", steps, env=way(f"http://127.0.0.1:{proxy.port}"))
        until(lambda: "Waiting for" in send.stderr)
        proxy.cut()
        rig.run("answer", agent.asked()["request_id"], "once")
        second = agent.asked(2)["request_id"]
        until(lambda: second in send.stderr)
        assert (send.stderr.count("Waiting for"), "reconnecting" in send.stderr) == (2, True)
        send.send(signal.SIGINT)
        assert send.process.wait(timeout=30) == 1
    assert agent.ended() == "canceled"


def test_an_answer_whose_reply_is_lost_is_unconfirmed(rig, heard):  # noqa: F811
    def answer(url):
        done = rig.run("answer", "p", "once", env=way(url))
        return done.returncode, "may still take effect" in done.stderr

    gateway = start_gateway(rig)
    rig.send(e.asked("p"))
    rig.settle()
    assert answer(f"http://127.0.0.1:{free_port()}") == (1, False)
    assert answer(f"{gateway.url}/wrong/prefix") == (1, False)
    for status in (502, 504, 200):
        with stand_in(lambda _, status=status: (status, {}, b"<html>")) as (url, _):
            assert answer(url) == (1, True)
    with Proxy(gateway.port) as proxy:
        proxy.lose_reply_to = lambda sent: b'"once"' in sent
        assert answer(f"http://127.0.0.1:{proxy.port}") == (1, True)
    until(lambda: heard == {"p": ["once"]})
    assert answer(gateway.url) == (0, False)


@pytest.mark.parametrize("line", ["pending", "history --csv"])
def test_a_list_that_breaks_off_fails_even_if_a_proxy_hides_the_cut(rig, line):
    rig.worker()
    gateway = start_gateway(rig)
    rig.send(e.asked("old"), e.replied("old"), e.asked("p"))
    rig.settle()
    error = b'{"error":"RedisUnavailable","text":"Redis has gone"}\n'
    for ending, said in ((b"", "broke off"), (error, "Redis has gone"), (b'{"end":true}\n', None)):

        def relay(path, ending=ending):
            reply = gateway.get(path, headers=BEARER)
            body = reply.content.replace(b'{"end":true}\n', ending)
            return 200, {"Content-Type": reply.headers["content-type"]}, body

        with stand_in(relay) as (url, _):
            done = rig.run(*line.split(), env=way(url))
        assert done.returncode == (1 if said else 0)
        assert (said or "") in done.stderr


def test_the_token_goes_to_no_redirect_and_no_proxy_of_plain_http(rig):
    gateway = start_gateway(rig)
    with stand_in(lambda _: (200, {}, b"")) as (elsewhere, reached):
        with stand_in(lambda path: (307, {"Location": elsewhere + path}, b"")) as (url, _):
            for command in COMMANDS:
                assert "redirect is not followed" in rig.run(*command, env=way(url)).stderr
        proxies = dict.fromkeys(("HTTP_PROXY", "http_proxy", "ALL_PROXY"), elsewhere)
        proxies |= {"NO_PROXY": "", "no_proxy": ""}
        assert rig.run("pending", env=way(gateway.url) | proxies).returncode == 0
    assert reached == []


def test_a_tokens_name_and_rights_hold(rig, heard):  # noqa: F811
    by_server(rig)
    rig.send(e.asked("p"))
    rig.settle()
    reader, ada = add_token(rig, "bob", "--can", "read"), add_token(rig, "ada")
    for token, said in (("ibt_wrong", "refuses the token"), (reader, "a token that can answer")):
        done = rig.run("answer", "p", "once", env={"BRIDGE_TOKEN": token})
        assert (done.returncode, said in done.stderr, heard) == (1, True, {})
    done = rig.run("answer", "p", "once", "--by", "eve", env={"BRIDGE_TOKEN": ada})
    assert (done.returncode, "names 'ada'" in done.stderr) == (0, True)
    assert [record["answered_by"] for record in rig.history()] == ["ada"]
    assert "no stream 'other'" in rig.run("pending", "--stream", "other").stderr
    assert rig.run("pending", "--server", "localhost", "--redis-url", rig.url).returncode == 2


def test_an_agents_shell_is_refused_a_persons_token(rig, tmp_path):
    by_server(rig)
    rig.worker()
    mine = {"BRIDGE_STATE_DIR": tmp_path}
    agents = mine | {agent_shells.STARTED_BY: tmp_path.resolve()}
    for command in (*COMMANDS, ["doctor"]):
        done = rig.run(*command, env=agents)
        assert done.returncode == (1 if command == ["doctor"] else 2)
        assert "belongs to an agent" in done.stderr + done.stdout
    assert rig.run("pending", env=mine).returncode == 0
    assert rig.run("doctor", env=agents | {"BRIDGE_TOKEN": machine_token(rig)}).returncode == 0


def test_doctor_checks_the_server_the_token_and_its_rights(rig):
    def doctor(token, *flags):
        done = rig.run("doctor", "--json", *flags, env={"BRIDGE_TOKEN": token})
        findings = [json.loads(line) for line in done.stdout.splitlines()]
        assert done.returncode == any(not each["ok"] for each in findings), done.stderr
        return {each["check"]: each for each in findings}

    gateway, ada = by_server(rig), add_token(rig, "ada", "--expires", "1d")
    assert not doctor(ada)["worker"]["ok"]
    rig.worker()
    rig.send(e.asked("p"))
    rig.connect_by_hand("laptop", problems=["is not signed in"])
    found = doctor(ada)
    assert [name for name, each in found.items() if not each["ok"]] == ["runtime"]
    assert "'ada' can answer" in found["token"]["text"]
    assert "expires within a week" in found["token"]["remedy"]
    assert "refuses the token" in doctor("ibt_wrong")["server"]["text"]

    machine = machine_token(rig)
    found = doctor(machine)
    assert {name: each["ok"] for name, each in found.items()} == dict.fromkeys(
        ("server", "token", "link"), True
    )
    assert "may not be the runtime 'desk'" in doctor(machine, "--acp=desk=true")["token"]["text"]
    gateway.stop()
    assert not doctor(ada)["server"]["ok"]


@pytest.mark.live
async def test_the_commands_work_through_a_proxy_tls_and_a_prefix(rig, tmp_path):
    agent = Connected(rig, tmp_path).start()
    gateway = start_gateway(rig, "--directory", tmp_path)
    async with Front(gateway, tmp_path) as front:

        async def run(*arguments, **env):
            env = way(front.url) | front.env | env
            return await asyncio.to_thread(
                rig.run, *arguments, env=env, command=front.laptop(*COMMAND)
            )

        sending = asyncio.create_task(run("send", json.dumps([["touch", "marker"]])))
        request = (await asyncio.to_thread(agent.asked))["request_id"]
        assert request in (await run("pending")).stdout
        assert (await run("answer", request, "once")).returncode == 0
        assert ((await sending).returncode, (tmp_path / "marker").exists()) == (0, True)
        assert request in (await run("history", "--csv")).stdout
        assert (await run("doctor", BRIDGE_TOKEN=machine_token(rig))).returncode == 0
        assert set(front.tunnels) == {f"{HOST}:443"}
        assert "CERTIFICATE_VERIFY_FAILED" in (await run("pending", SSL_CERT_FILE="")).stderr
