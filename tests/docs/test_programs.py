"""The calls and programs in the docs work as they are shown."""

import ast
import asyncio
import inspect
import json
import re
import shlex
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from time import time

import pytest
import standardwebhooks

from interrupt_bridge import Agent, Client
from interrupt_bridge.errors import ToolRefused
from interrupt_bridge.own_agent.agent import Turn
from tests.notify.receiver import SECRET
from tests.policy.support import set_policy
from tests.support import docs, processes
from tests.support import events as e
from tests.support.a2a import TOKEN, start_gateway
from tests.support.paths import ROOT
from tests.support.rig import brief
from tests.support.waiting import eventually, until

OWNERS = {"agent": Agent, "turn": Turn, "": Client}


def calls_in(page):
    """Each call that begins a row of one of the page's tables."""
    text = docs.page(page).read_text()
    rows = re.findall(r"^\| `((?:\w+\.)?\w+\(.*?\))` \|", text, re.MULTILINE)
    return [pytest.param(row, id=row) for row in rows if "…" not in row]


def shown_in(page, language="python"):
    return docs.blocks(docs.page(page), language)


async def run(program, names=None):
    """The program's variables stay in `names`."""
    code = compile(program, "docs", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    await eval(code, {} if names is None else names)


def in_redis(rig, line):
    """Run a raw Redis command of the docs on the test's own stream."""
    return rig.redis.execute_command(*shlex.split(line.replace("runtime-events", rig.stream)))


def in_shell(rig, script, **variables):
    env = processes.environment(rig.env | variables | {"no_proxy": "127.0.0.1"})
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    done = subprocess.run(["sh", "-ec", script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def environment(rig, monkeypatch):
    rig.worker()
    for name, value in rig.env.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    "shown",
    [
        *calls_in("own-agent.md"),
        *calls_in("client.md"),
        "Client(redis_url=None, streams=None)",
    ],
)
def test_a_call_takes_the_names_order_and_defaults_that_are_shown(shown):
    owner, _, name = shown.partition("(")[0].rpartition(".")
    function = {"Agent": Agent, "Client": Client}.get(name) or getattr(OWNERS[owner], name)
    documented = inspect.signature(eval(f"lambda {shown.partition('(')[2][:-1]}: None"))
    actual = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    described = [(p.name, p.kind, p.default) for p in documented.parameters.values()]
    assert [(p.name, p.kind, p.default) for p in actual[: len(described)]] == described
    assert all(p.default is not p.empty for p in actual[len(described) :])


@pytest.mark.usefixtures("environment")
async def test_the_program_that_asks_and_the_one_that_follows(rig, capsys):
    deployed = []
    (asking,) = shown_in("own-agent.md")
    following = asyncio.create_task(run(docs.blocks(ROOT / "README.md", "python")[0]))
    await asyncio.sleep(0)
    deploying = asyncio.create_task(run(asking, {"deploy": lambda: deployed.append(True)}))
    (prompt,) = await eventually(lambda: rig.interrupts("asked"))
    async with Client() as bridge:
        await bridge.answer(prompt["request_id"], "once")
    await deploying
    assert deployed
    await eventually(lambda: f"resolved {prompt['request_id']}" in capsys.readouterr().out)
    following.cancel()


@pytest.mark.usefixtures("environment")
async def test_the_clients_answers_with_a_connector_that_follows_its_page(rig):
    assert "answeredBy" in docs.page("own-connector.md").read_text()
    parts = [
        {"question": "Which?", "options": []},
        {"question": "And?", "options": [], "multiple": True},
    ]
    rig.connect_by_hand()
    rig.send(e.asked("per_1"), e.question("que_1", questions=parts), e.question("que_2"))
    rig.settle()
    answering = asyncio.create_task(run(shown_in("client.md")[0]))
    for number, kind in enumerate(("permission.replied", "question.replied", "question.rejected")):
        (command,) = await eventually(lambda: rig.commands()[number:])  # noqa: B023
        echo = {name: command.get(name) for name in ("reply", "answers")}
        echo |= {"requestID": command["request_id"], "answeredBy": command.get("answered_by")}
        rig.send(e.event(kind, **echo))
    await answering
    assert [record["delivery"] for record in rig.history()] == ["confirmed", "presumed", "presumed"]


async def test_the_list_of_waiting_prompts_follows_the_log(rig):
    rig.worker()
    rig.send(e.asked("first"), e.asked("stays"))
    rig.settle()
    async with rig.client() as bridge:
        names = {"bridge": bridge}
        following = asyncio.create_task(run(shown_in("client.md")[1], names))
        await eventually(lambda: set(names.get("shown", ())) == {"first", "stays"})
        rig.send(e.replied("first"), e.asked("later"))
        await eventually(lambda: set(names["shown"]) == {"stays", "later"})
        following.cancel()


def test_the_first_run_turns_three_events_into_two_updates(rig):
    rig.worker()
    *feeding, watching = shown_in("events.md", "sh")[1].splitlines()
    in_shell(rig, "\n".join(feeding))
    watch = rig.start(*shlex.split(watching)[1:])
    until(lambda: watch.stdout.count("\n") >= 2)
    expected = ["input-required asked per_1", "working resolved per_1 replied once"]
    assert [brief(json.loads(line)) for line in watch.stdout.splitlines()] == expected


def test_the_traced_prompt_gives_the_updates_that_are_shown(rig):
    rig.worker()
    for line in shown_in("one-prompt.md", "redis"):
        in_redis(rig, line)
    rig.settle()
    asked, _, resolved = map(json.loads, shown_in("one-prompt.md", "json"))
    assert rig.briefs() == [brief(asked), brief(resolved)]


def test_the_contracts_event_becomes_a_prompt(rig):
    rig.worker()
    (command,) = shown_in("contract.md", "sh")
    in_redis(rig, command.removeprefix("redis-cli ").replace("\\\n", ""))
    rig.settle()
    assert rig.briefs() == [brief(json.loads(shown_in("contract.md", "json")[0]))]


def test_the_declaration_of_ones_own_connector_gets_it_answers(rig):
    rig.worker()
    declaring, reading = shown_in("own-connector.md", "redis")[0].splitlines()
    in_redis(rig, re.sub(r'(?<="until":)\d+', str(int(time() + 600) * 1000), declaring))
    rig.send(e.asked("per_1"), runtime="mine")
    rig.settle()
    rig.start("answer", "per_1", "once")
    ((_, ((_, fields),)),) = until(lambda: in_redis(rig, reading))
    assert json.loads(fields[b"command"])["reply"] == "once"


@pytest.mark.live
async def test_the_curl_calls_send_a_message_list_a_prompt_and_answer_it(rig):
    rig.worker()
    rig.connect_by_hand()
    url = start_gateway(rig).url
    way = {"BRIDGE_SERVER": url, "BRIDGE_TOKEN": TOKEN, "BRIDGE_GATEWAY_TOKEN": TOKEN}

    def curl(line):
        line = line.replace("http://127.0.0.1:8000", url)
        return asyncio.create_task(asyncio.to_thread(in_shell, rig, line, **way))

    sending = curl(shown_in("gateway.md", "sh")[1])
    (message,) = await eventually(rig.commands)
    assert message["text"] == "Run the tests"
    rig.send(e.asked("per_k3vq7"), task_id=message["task_id"], context_id=message["context_id"])
    assert "TASK_STATE_INPUT_REQUIRED" in await sending

    listing, answering = shown_in("api.md", "sh")[1].splitlines()
    assert "per_k3vq7" in await curl(listing)
    answered = curl(answering)
    await eventually(lambda: rig.commands()[1:])
    rig.send(e.replied("per_k3vq7"))
    assert "error" not in json.loads(await answered)


def test_the_policy_file_is_accepted(rig):
    rig.worker()
    for approver in ("ada", "grace"):
        rig.run("tokens", "add", approver)
    assert set_policy(rig, shown_in("policy.md", "toml")[0]).returncode == 0
    assert "no-force-push" in rig.run("policy", "show").stdout


def test_the_webhook_receivers_line_returns_the_update():
    body, now = '{"test": true}', datetime.now(UTC)
    headers = {"webhook-id": "1", "webhook-timestamp": str(int(now.timestamp()))}
    headers["webhook-signature"] = standardwebhooks.Webhook(SECRET).sign("1", now, body)
    names = dict(standardwebhooks=standardwebhooks, secret=SECRET, body=body, headers=headers)  # noqa: C408
    exec(shown_in("notifications.md")[0], names)
    assert names["update"] == {"test": True}


def test_the_subagents_program_hides_tools_and_ends_with_the_refusal():
    schema = {"type": "object", "properties": {"command": {}, "run_in_background": {}}}
    tools = [{"name": name, "inputSchema": schema} for name in ("bash", "task", "deploy")]
    names = {"parent_tools": tools}
    with pytest.raises(ToolRefused):
        exec(shown_in("subagents.md")[0], names)
    assert [tool["name"] for tool in names["surface"].tools] == ["bash"]
