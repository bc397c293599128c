"""The command `connect`, as a person runs it."""

import asyncio
import json
import shlex
from pathlib import Path

import pytest

from interrupt_bridge import Agent, Decision, errors
from interrupt_bridge.settings.values import server_url
from tests.agents.acp.support import received, scripted
from tests.gateway.test_tokens import add
from tests.link.front import HOST, Front
from tests.link.support import NO_REDIS, is_connected
from tests.support.ports import NOWHERE
from tests.support.processes import COMMAND
from tests.support.waiting import eventually, until


@pytest.mark.parametrize(
    "typed",
    [
        "https://bridge.example.com/agents",
        "bridge.example.com/agents/",
        "HTTPS://bridge.example.com/agents/inbox#token=secret",
    ],
)
def test_a_servers_address_is_read_as_people_type_it(typed):
    assert server_url(typed) == "https://bridge.example.com/agents"


@pytest.mark.parametrize(
    ("flags", "env", "words"),
    [
        (["--server", "http://bridge.example.com", "--codex"], {"BRIDGE_TOKEN": "t"}, "use https"),
        (["--server", "https://ada:t@bridge.example.com", "--codex"], {}, "not in the URL"),
        (["--server", f"http://{NOWHERE}", "--codex"], {}, "needs BRIDGE_TOKEN"),
        (["--server", f"http://{NOWHERE}"], {"BRIDGE_TOKEN": "t"}, "at least one agent"),
        (["--codex"], {}, "--server"),
        (["--server", f"http://{NOWHERE}", "--acp", "no-such"], {"BRIDGE_TOKEN": "t"}, "no-such"),
    ],
)
def test_a_wrong_setting_gets_one_line(rig, flags, env, words):
    done = rig.run("connect", *flags, env=env)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert words in done.stderr


def test_opencode_is_named_after_its_machine_as_the_other_agents_are(rig):
    nowhere = f"http://{NOWHERE}"
    arguments = "connect", "--server", nowhere, "--opencode", nowhere
    laptop = rig.start(*arguments, env={"BRIDGE_TOKEN": "t"})
    assert until(lambda: laptop.logged("disconnected"))[0]["runtime"].endswith("-opencode")


async def test_a_proxys_password_is_not_logged(monkeypatch):
    monkeypatch.setenv("https_proxy", f"ftp://ada:secret@{NOWHERE}")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(errors.ServerUnavailable, match="HTTPS_PROXY") as raised:
        await Agent("laptop", server=f"https://{NOWHERE}", token="t").__aenter__()
    assert "secret" not in str(raised.value)


@pytest.mark.live
async def test_an_agent_joins_by_a_gateway_or_says_why_not(rig, gateway, token, bridge):
    with pytest.raises(errors.ServerUnavailable):
        await Agent("laptop", server=f"http://{NOWHERE}", token=token).__aenter__()
    with pytest.raises(errors.BridgeError, match="refuses the token"):
        await Agent("laptop", server=gateway.url, token="ibt_wrong").__aenter__()
    first, second = (Agent("laptop", server=gateway.url, token=token) for _ in range(2))
    async with first, second, second.turn() as turn:
        assert (first.name, second.name) == ("laptop", "laptop~2")
        asking = asyncio.create_task(turn.permission("write", input={"text": "é" * 2**20}))
        asked = await eventually(lambda: rig.interrupts("asked"))
        await bridge.answer(asked[0]["request_id"], "once", answered_by="ada")
        assert await asking == Decision("once", answered_by="ada", verified=False)
        asking = asyncio.create_task(turn.permission("deploy"))
        (asked,) = await eventually(lambda: rig.interrupts("asked")[1:])
        said = {"request_id": asked["request_id"], "reply": "once"}
        gateway.post("/api/v1/answer", json=said, headers=add(rig, "grace"))
        assert await asking == Decision("once", answered_by="grace", verified=True)
    await eventually(lambda: len(rig.interrupts("resolved")) == 2)
    assert [record["verified"] for record in rig.history()] == [False, True]
    await eventually(lambda: rig.run("pending").stdout == "Nothing is waiting.\n")


@pytest.mark.live
async def test_two_agents_share_one_link_through_a_proxy_tls_and_a_prefix(
    rig, gateway, token, bridge, tmp_path
):
    async with Front(gateway, tmp_path) as front:
        agents = [
            f"--acp=laptop-{name}={shlex.join(map(str, scripted(tmp_path)))}" for name in "ab"
        ]
        env = front.env | {"BRIDGE_TOKEN": token, "BRIDGE_REDIS_URL": NO_REDIS}
        arguments = "connect", "--server", front.url, "--log-level", "debug", *agents
        laptop = rig.start(*arguments, env=env, command=front.laptop(*COMMAND))
        await eventually(lambda: is_connected(laptop) and len(laptop.logged("connected")) == 2)

        steps = json.dumps([["touch", "marker"]])
        sending = "send", steps, "--no-wait", "--runtime", "laptop-b", "--directory", tmp_path
        assert rig.run(*sending).returncode == 0
        asked = await eventually(lambda: rig.interrupts("asked"))
        await bridge.answer(asked[0]["request_id"], "once")
        await eventually(lambda: rig.briefs()[-1] == "completed")

        assert (tmp_path / "marker").exists()
        assert front.tunnels == [f"{HOST}:443"]
        sockets = Path(f"/proc/{laptop.process.pid}/net/tcp").read_text().splitlines()[1:]
        assert [line.split()[3] for line in sockets].count("0A") == 1  # The way to the proxy.
        assert token not in laptop.stderr + gateway.stderr + str(received(tmp_path))
        assert await asyncio.to_thread(laptop.stop) == 0
        assert rig.run("pending").stdout == "Nothing is waiting.\n"
