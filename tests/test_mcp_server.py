"""`mcp`, with the SDK's client and with the real Claude Code."""

import asyncio
import json
import sys
from functools import partial
from secrets import token_hex

import pytest
from mcp import Client, MCPError, StdioServerParameters

from interrupt_bridge import mcp_server, settings
from interrupt_bridge.cli.ask import asker_for
from tests.agents.claude_code.real import ClaudeCode
from tests.cli.test_ask import by_gateway
from tests.support.a2a import start_gateway
from tests.support.agents import offline
from tests.support.agents.model import call
from tests.support.agents.real import can_unshare
from tests.support.ports import NOWHERE
from tests.support.processes import COMMAND
from tests.support.waiting import eventually, until

DEPLOY = {"text": "Deploy 1.4?", "command": "make deploy"}


def in_process(rig, wait, url=None):
    where = settings.load(settings.McpSettings, redis_url=url or rig.url, stream=[rig.stream])
    return Client(mcp_server.server(partial(asker_for, where, "mcp"), None, wait))


async def answer(rig, bridge, number, *reply, **said):
    asked = await eventually(lambda: rig.interrupts("asked")[number - 1 :], timeout=90)
    await bridge.answer(asked[0]["request_id"], *reply, **said)


async def result(client, tool, arguments):
    reply = await client.call_tool(tool, arguments)
    return reply.content[0].text if reply.is_error else reply.structured_content


async def test_a_wait_is_taken_up_by_its_arguments_or_by_its_id(rig, bridge):
    async with in_process(rig, wait=0) as client, in_process(rig, wait=0) as restarted:
        ask = partial(result, client, "ask_permission")
        first = await ask(DEPLOY)
        assert (first["state"], await ask(DEPLOY)) == ("waiting", first)
        assert "worker is down" in first["next_step"]
        rig.worker()
        await answer(rig, bridge, 1, "once", answered_by="ada")
        assert "other content" in await ask({"text": "Deploy 2?", "id": first["id"]})
        assert (await ask({"text": "Deploy 2?"}))["state"] == "waiting"
        approved = await ask(DEPLOY)
        assert (approved["state"], approved["answered_by"]) == ("approved", "ada")
        assert await result(restarted, "ask_permission", DEPLOY | {"id": first["id"]}) == approved

        # The approval has been used, so the same words are a new prompt.
        assert (await ask(DEPLOY))["state"] == "waiting"
        await answer(rig, bridge, 3, "reject", message="Once is enough")
        assert (await ask(DEPLOY))["message"] == "Once is enough"


async def test_one_approval_lets_one_of_two_equal_calls_go_ahead(rig, bridge):
    rig.worker()
    async with in_process(rig, wait=60) as client:
        calls = asyncio.gather(*(result(client, "ask_permission", DEPLOY) for _ in range(2)))
        await answer(rig, bridge, 1, "once")
        refused, approved = sorted(await calls, key=lambda each: isinstance(each, dict))
    assert ("Do not go ahead" in refused, approved["state"]) == (True, "approved")


async def test_an_unknown_argument_is_refused_and_not_left_out_of_the_prompt(rig):
    async with in_process(rig, wait=0) as client:
        ask = partial(result, client, "ask_permission")
        assert "Unknown argument 'cmd'" in await ask({"text": "Tidy up?", "cmd": "rm -rf data"})
        assert not rig.redis.exists(rig.stream)
        assert (await ask({"text": "Tidy up?", "command": "rm -rf data"}))["state"] == "waiting"


async def test_what_cannot_be_asked_is_an_error_that_names_its_cause(rig):
    deep = json.loads('{"a":' * 100 + "1" + "}" * 100)
    async with in_process(rig, 0) as client, in_process(rig, 0, f"redis://{NOWHERE}") as cut_off:
        assert NOWHERE in await result(cut_off, "ask_permission", DEPLOY)
        assert "pattern" in await result(client, "ask_permission", DEPLOY | {"id": "deploy"})
        assert "text" in await result(client, "ask_question", {"text": " "})
        assert "deep" in await result(client, "ask_permission", DEPLOY | {"input": deep})
    assert not rig.redis.exists(rig.stream)


@pytest.mark.live
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_over_stdio_a_call_that_timed_out_is_taken_up_again(rig, bridge, mode):
    rig.worker()
    way = by_gateway(rig, start_gateway(rig))
    program = StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "mcp"], env=way)
    async with Client(program, mode=mode) as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert names == ["ask_permission", "ask_question"]
        with pytest.raises(MCPError):
            await client.call_tool("ask_permission", DEPLOY, read_timeout_seconds=2)
        again = asyncio.create_task(result(client, "ask_permission", DEPLOY))
        await answer(rig, bridge, 1, "once")
        assert (await again)["state"] == "approved"

        for number, options, words in ((2, ["eu", "us"], "us"), (3, None, "Wherever you like")):
            question = {"text": "Where?", "options": options}
            asking = asyncio.create_task(result(client, "ask_question", question))
            await answer(rig, bridge, number, answers=[[words]])
            assert (await asking)["answer"] == words
    assert len(rig.interrupts("asked")) == 3


@pytest.mark.live
async def test_claude_code_asks_times_out_and_goes_on_waiting(rig, bridge, tmp_path):
    rig.worker()
    way, door = by_gateway(rig, gateway := start_gateway(rig)), str(tmp_path / "gateway")

    async def join(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", gateway.port)
        await asyncio.gather(offline.pour(reader, far_writer), offline.pour(far_reader, writer))

    # The agent has a network of its own, in which the gateway's port leads to `door`.
    way_out = [sys.executable, offline.__file__, str(gateway.port), door] if can_unshare() else []
    command, *arguments = *way_out, *COMMAND, "mcp"
    (tmp_path / "project").mkdir()
    agent = ClaudeCode(tmp_path / "home", tmp_path / "project")
    agent.settings.write_text(json.dumps({"permissions": {"allow": ["mcp__bridge"]}}))
    asking = [call("mcp__bridge__ask_permission", **DEPLOY)]
    script = agent.model.script(asking, asking)
    servers = {"bridge": {"command": command, "args": arguments, "env": way}}

    def send(script):
        agent.terminal.type(script.prompt)
        agent.terminal.press("Enter")

    def has_the_tool():
        """It takes messages before its MCP servers have started."""
        send(probe := agent.model.script(done := f"Done {token_hex(4)}"))
        agent.terminal.sees(done)
        return "mcp__bridge__ask_permission" in json.dumps(probe.requests)

    async with await asyncio.start_unix_server(join, door):
        try:
            agent.start(servers, MCP_TOOL_TIMEOUT=5000, MCP_TIMEOUT=90_000)
            until(has_the_tool, timeout=90)
            send(script)
            await eventually(script.results, timeout=90)
            await answer(rig, bridge, 1, "once", answered_by="ada")
            await eventually(lambda: script.results()[1:])
        finally:
            agent.close()
    timed_out, approved = script.results()
    assert "timed out" in timed_out
    assert '"state":"approved"' in approved.replace(" ", "")
    (prompt,) = rig.interrupts("asked")
    assert prompt["details"]["command"] == "make deploy"
