"""The commands of docs/how-to/teams.md, with each laptop in a network namespace of its own."""

import asyncio
import json
import re
import shlex

import pytest

from tests.agents.acp.support import scripted
from tests.link.front import Front
from tests.link.support import is_connected
from tests.support.paths import ROOT
from tests.support.processes import COMMAND
from tests.support.waiting import eventually

pytestmark = pytest.mark.live


def commands():
    page = (ROOT / "docs/how-to/teams.md").read_text()
    page = page.replace("https://bridge.example.com", Front.url)
    blocks = re.findall(r"^```sh\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    return [[shlex.split(line)[1:] for line in block.splitlines()] for block in blocks]


async def test_a_team_is_set_up_as_its_page_says(rig, gateway, tmp_path):
    adding, (connecting,), (send, pending, answer, history), (revoking,), *_ = commands()
    tokens = {words[2]: rig.run(*words).stdout.strip() for words in adding}
    async with Front(gateway, tmp_path) as front:

        def on_a_laptop(name):
            env = front.env | {"BRIDGE_TOKEN": tokens[name], "BRIDGE_REDIS_URL": ""}
            return {"env": env, "command": front.laptop(*COMMAND)}

        def run(name, *words):
            return asyncio.to_thread(rig.run, *words, **on_a_laptop(name))

        agent = shlex.join(map(str, scripted(tmp_path)))
        connecting = [word.replace("reasonix acp", agent) for word in connecting]
        laptop = rig.start(*connecting, **on_a_laptop("ada-laptop"))
        await eventually(lambda: is_connected(laptop))
        assert "Redis at" in (await run("ada", "status", "--redis-url", rig.url)).stderr

        send[1] = json.dumps([["touch", str(tmp_path / "marker")]])
        assert (await run("ada", *send)).returncode == 0
        request = (await eventually(lambda: rig.interrupts("asked")))[0]["request_id"]
        assert request in (await run("ada", *pending)).stdout
        answer[1] = request
        for outsider in ("grace", "ada-laptop"):
            assert request not in (await run(outsider, *pending)).stdout
            assert (await run(outsider, *answer)).returncode == 1
        assert (await run("ada", *answer)).returncode == 0
        await eventually((tmp_path / "marker").exists)
        record = json.loads((await run("ada", *history, "--json")).stdout)
        assert (record["runtime"], record["verified"]) == ("ada-reasonix", True)

        assert rig.run(*revoking).returncode == 0
        assert await asyncio.to_thread(laptop.process.wait, 30) == 1
        assert "refuses the token" in laptop.stderr.splitlines()[-1]
