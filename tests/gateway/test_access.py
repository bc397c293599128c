import socket

import pytest

from tests.support import events as e
from tests.support.a2a import BEARER, CARD, TOKEN, rpc, send
from tests.support.waiting import until


def test_without_a_token_it_refuses_to_start(rig):
    done = rig.run("gateway", "--http-port", 0)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "BRIDGE_GATEWAY_TOKEN" in done.stderr
    rig.run("tokens", "add", "ada")
    assert rig.start("gateway").wait_ready().get(CARD).status_code == 200


def test_only_the_cards_and_health_are_open(gateway):
    for path in (CARD, "/hub" + CARD, "/healthz", "/readyz"):
        assert gateway.get(path).status_code == 200
    wrong = [{}, {"Authorization": TOKEN}, {"Authorization": f"Basic {TOKEN}"}]
    wrong += [{"Authorization": f"Bearer {TOKEN}x"}, {"Authorization": b"Bearer \xff"}]
    for headers in wrong:
        for path in ("/", "/hub", "/hub/", "/metrics", "/other"):
            assert gateway.post(path, json={}, headers=headers).status_code == 401
    for path in ("/", "/hub", "/hub/"):
        assert rpc(gateway, "ListTasks", {}, path=path)["totalSize"] == 0
    assert gateway.get("/metrics", headers=BEARER).status_code == 200
    assert TOKEN not in gateway.stderr


def test_a_large_body_is_refused_before_it_is_read(gateway):
    start = f"POST / HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n"
    chunk = f"100001\r\n{'x' * 0x100001}\r\n"
    for rest in ("Content-Length: 1048577\r\n\r\n", f"Transfer-Encoding: chunked\r\n\r\n{chunk}"):
        with socket.create_connection(("127.0.0.1", gateway.port), timeout=30) as connection:
            connection.sendall((start + rest).encode())
            assert connection.recv(12) == b"HTTP/1.1 413"
    largest = '{"jsonrpc": "2.0", "id": 1, "method": "a2a.interrupt.list"}'.ljust(1024 * 1024)
    assert "result" in gateway.post("/", content=largest, headers=BEARER).json()


def test_a_caller_works_only_in_the_configured_directories(rig, gateway):
    rig.connect_by_hand()
    for outside in (
        "/etc",
        "/srv/app/../secret",
        "/srv/application",
        "app",
        "/srv/app/%2e%2e",
        "//x",
    ):
        refusal = send(gateway, metadata={"opencode": {"directory": outside}})
        assert refusal["code"] == -32602, outside
    rig.send(e.created("theirs"), e.asked("p", "theirs"), e.idle("theirs"), directory="/etc")
    rig.send(e.created("ours"), directory="/srv/lib")
    rig.settle()
    assert send(gateway, contextId="theirs")["code"] == -32602
    assert rig.commands() == []

    send(gateway)
    send(gateway, metadata={"opencode": {"directory": "/srv/lib/sub/"}})
    send(gateway, contextId="ours")
    assert [command["directory"] for command in rig.commands()[:2]] == ["/srv/app", "/srv/lib/sub"]
    assert rig.commands()[2]["session_id"] == "ours"


def test_the_card_says_what_the_connected_runtime_can_do(rig, gateway):
    def offered():
        card = gateway.get(CARD).json()
        assert [each["protocolVersion"] for each in card["supportedInterfaces"]] == ["1.0"] * 2
        assert "url" not in card
        uris = [extension["uri"] for extension in card["capabilities"]["extensions"]]
        return "code" in [
            s["id"] for s in card["skills"]
        ], "urn:a2a:interactive-interrupt/v1" in uris

    assert offered() == (False, False)
    assert "no runtime" in send(gateway)["message"]
    rig.connect_by_hand(commands=["answer"])
    assert offered() == (False, True)
    rig.connect_by_hand()
    assert offered() == (True, True)
    rig.connect_by_hand(until=1)
    assert offered() == (False, False)
    (only,) = gateway.get("/hub" + CARD).json()["supportedInterfaces"]
    assert (only["url"], only["protocolBinding"]) == (gateway.url + "/hub", "JSONRPC")


@pytest.mark.parametrize(
    "method", ["CreateTaskPushNotificationConfig", "ListTaskPushNotificationConfigs"]
)
def test_push_notifications_are_not_supported(gateway, method):
    assert rpc(gateway, method, {"taskId": "t", "url": gateway.url})["code"] == -32003


def test_a_slow_reader_is_cut_off(rig, gateway):
    rig.send(e.busy(), task_id="t")
    rig.settle()
    call = '{"jsonrpc":"2.0","id":1,"method":"SubscribeToTask","params":{"id":"t"}}'
    head = f"POST / HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\nA2A-Version: 1.0\r\n"
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=30) as connection:
        connection.sendall(f"{head}Content-Length: {len(call)}\r\n\r\n{call}".encode())
        received = connection.recv(100)
        rig.send(*(e.part(f"p{n}", "text", "m", text="x" * 200_000) for n in range(150)))
        until(lambda: gateway.metric("bridge_gateway_slow_readers_total", headers=BEARER))
        while not received.endswith(b"\r\n0\r\n\r\n"):
            received += connection.recv(1 << 20)
    assert b"read too slowly" in received[-1000:]
    assert len(received) < 20_000_000


def test_up_makes_a_token_and_prints_it(rig, tmp_path):
    up = rig.start("up", "--gateway-port", 0, "--state-dir", tmp_path).wait_ready()
    printed = dict(
        line.split() for line in up.stdout.splitlines() if line.startswith(("  A2A", "  Token"))
    )
    up.url = printed["A2A"].removesuffix(CARD)
    assert up.get("/metrics").status_code == 401
    assert up.get("/metrics", headers={"Authorization": f"Bearer {printed['Token']}"}).is_success
    assert printed["Token"] not in up.stderr
