"""`up` with several agents, each of which the gateway serves as an agent of its own."""

import json
import shlex

from tests.agents.acp.support import scripted
from tests.support.a2a import BEARER, CARD, PERMISSION, TOKEN, message, rpc
from tests.support.ports import free_port
from tests.support.processes import Process
from tests.support.waiting import until


def test_each_runtime_has_a_card_an_endpoint_and_its_own_tasks(rig, tmp_path):
    agents = "\r\n".join(f"{name}={shlex.join(scripted(tmp_path))}" for name in ("one", "two"))
    env = {"BRIDGE_ACP": agents, "BRIDGE_GATEWAY_TOKEN": TOKEN, "BRIDGE_DIRECTORY": tmp_path}
    up = rig.start("up", "--gateway-port", port := free_port(), env=env).wait_ready()
    assert up.metric("bridge_connector_active", runtime="two") == 1
    gateway = object.__new__(Process)
    gateway.url = f"http://127.0.0.1:{port}"

    assert gateway.get(f"/runtimes/two{CARD}").status_code == 401
    assert gateway.get(f"/runtimes/three{CARD}", headers=BEARER).status_code == 404
    for path in ("/runtimes/two", "/runtimes/two/hub"):
        card = gateway.get(path + CARD, headers=BEARER).json()
        assert (card["name"], card["supportedInterfaces"][0]["url"]) == ("two", gateway.url + path)

    # The very same message, in the same context, is a new one for another runtime.
    same = {"message": message(json.dumps([["touch", "marker"]]), contextId="shared")}
    one, two = (
        rpc(gateway, "SendMessage", same, path=f"/runtimes/{n}")["task"] for n in ("one", "two")
    )
    assert [task["metadata"]["bridge"]["runtime"] for task in (one, two)] == ["one", "two"]
    assert rpc(gateway, "SendMessage", same, path="/runtimes/two")["task"]["id"] == two["id"]
    assert rpc(gateway, "GetTask", {"id": one["id"]}, path="/runtimes/two")["code"] == -32001
    assert rpc(gateway, "ListTasks", {}, path="/runtimes/two")["totalSize"] == 1
    assert rpc(gateway, "ListTasks", {})["totalSize"] == 2
    reply = {"request_id": one["metadata"]["shared"]["interrupt"]["request_id"], "reply": "once"}
    assert rpc(gateway, PERMISSION, reply, path="/runtimes/two/hub")["code"] == -32044
    assert rpc(gateway, PERMISSION, reply, path="/runtimes/one/hub")["ok"]
    until((tmp_path / "marker").exists)

    assert "one of 'one', 'two'" in rig.run("send", "hi").stderr.replace(
        "'two', 'one'", "'one', 'two'"
    )
    assert rig.run("send", "hi", "--runtime", "two").stdout == "Hello.\n"


def test_a_second_opencode_is_not_dropped_and_names_must_differ(rig):
    first, second = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    up = rig.start("up", "--gateway-port", 0, "--opencode", first, "--opencode", second)
    until(
        lambda: f"{first}, as runtime default\n" in up.stdout and "runtime default-2" in up.stdout
    )
    twice = rig.run("up", "--opencode", f"a={first}", "--opencode", f"a={second}")
    assert (twice.returncode, "a name of its own" in twice.stderr) == (2, True)
